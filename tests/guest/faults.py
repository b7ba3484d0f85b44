# SPDX-License-Identifier: MIT
"""The lines of a guest kernel's log that fail a test."""

import re

TROUBLE = re.compile(r"\bBUG\b|\bWARNING: |\bOops\b|\bint3: |Kernel panic|Call Trace:"
                     r"|detected stall|blocked for more than")
