# SPDX-License-Identifier: MIT
"""Every output, pinned for recordings that released versions made."""
