# SPDX-License-Identifier: MIT
"""PostgreSQL with the real module."""

import shutil

import pytest

from tests.guest import Guest
from tests.harness import BUILD

from .hinted import build_libraries


@pytest.mark.all_guests
def test_module_gives_both_decisions(build):
    built = BUILD / "tests/pg_oncpu"
    built.mkdir(parents=True, exist_ok=True)
    for library in build_libraries(build):
        shutil.copy(library, built)
    with Guest("6.12") as guest:
        guest.run(["/usr/bin/python3", "-m", "tests.pg_oncpu.in_guest", built, guest.module])
