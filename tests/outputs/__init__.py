# SPDX-License-Identifier: MIT
"""Tests of the brief report and of the alert rules, which need no server."""
