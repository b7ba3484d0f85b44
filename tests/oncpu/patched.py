# SPDX-License-Identifier: MIT
"""The server that build-patched-server makes: PostgreSQL 18, the example patch, and assertions."""

import functools

import pytest

from tests.harness import CACHE, Build


@functools.cache
def patched_build() -> Build:
    pg_config = CACHE / "patched-18/prefix/bin/pg_config"
    if not pg_config.exists():
        pytest.skip(f"no {pg_config}: run `sudo make test-slow`")
    return Build("patched-18", pg_config)
