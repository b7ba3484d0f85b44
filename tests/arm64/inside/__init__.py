# SPDX-License-Identifier: MIT
"""Tests that only an arm64 guest can run."""
