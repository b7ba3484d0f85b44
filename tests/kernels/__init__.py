# SPDX-License-Identifier: MIT
"""Kernels that lack features: old ones in guests, and the host's when it is told to lack them."""
