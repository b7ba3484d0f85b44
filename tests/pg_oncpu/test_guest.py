# SPDX-License-Identifier: MIT
"""PostgreSQL with the real module."""

import shutil

import pytest

from tests.guest import Guest
from tests.harness import BUILD, Cluster

from .hinted import build_libraries


@pytest.mark.all_guests
def test_module_gives_both_decisions(each_major):
    # That leaves a data directory in the cache, which the guest would be slow to make.
    Cluster(each_major, start=False).close()
    built = BUILD / "tests/pg_oncpu" / each_major.name
    built.mkdir(parents=True, exist_ok=True)
    for library in build_libraries(each_major):
        shutil.copy(library, built)
    with Guest("6.12") as guest:
        guest.run(["/usr/bin/python3", "-m", "tests.pg_oncpu.in_guest", each_major.pg_config,
                   built, guest.module])
