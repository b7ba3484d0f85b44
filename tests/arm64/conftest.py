# SPDX-License-Identifier: MIT
"""Leaves the tests in inside/ to the guest."""

from tests.binary.processor import IS_ARM64

collect_ignore = [] if IS_ARM64 else ["inside"]
