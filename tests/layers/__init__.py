# SPDX-License-Identifier: MIT
"""Keeps the includes of the product pointing one way."""
