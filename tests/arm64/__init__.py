# SPDX-License-Identifier: MIT
"""The port to arm64: its cross build and its analysis here, and the other tests in a guest."""
