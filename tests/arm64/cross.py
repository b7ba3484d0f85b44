# SPDX-License-Identifier: MIT
"""What the quick cross build has made, and Debian's server to try it on."""

import pytest

from tests.binary.tools import ARM64_QUICK, ARM64_SYSROOT

SERVER = ARM64_SYSROOT / "usr/lib/postgresql/15"
POSTGRES = SERVER / "bin/postgres"
LIBC = ARM64_SYSROOT / "lib/aarch64-linux-gnu/libc.so.6"

needs_cross_build = pytest.mark.skipif(
    not (ARM64_QUICK / "pgstall").exists(), reason="no cross build: run `sudo make test`")
