# SPDX-License-Identifier: MIT
"""Which group a test lands in, and how tests/run adds up its lanes."""

import os

import pytest

from tests.harness import TOP, run

from .tiers import group_of


@pytest.mark.parametrize("name, fixtures, markers, group", [
    ("trace/test_new.py::test_it", {"tmp_path"}, ["parametrize"], "check"),
    ("new/test_new.py::test_it", {"build"}, [], "live"),
    ("new/test_new.py::test_it", {"build"}, ["timed", "live"], "timed"),
    ("trace/test_new.py::test_it", {"root"}, [], "timed"),
    ("trace/test_command.py::test_it", {"root"}, [], "live"),
    ("trace/test_command.py::test_it", {"root"}, ["timed"], "timed"),
    ("trace/test_new.py::test_it", {"root", "sanitized"}, [], "sanitizers"),
    ("guest/test_new.py::test_it", {"guest"}, [], "all_guests"),
])
def test_group(name, fixtures, markers, group):
    assert group_of(f"tests/{name}", fixtures, markers) == group


# Stands in for pytest. Its lane is "PASSED-FAILED-SKIPPED-STATUS", or "crash".
LANE = """[ "$2" != crash ] || exit 3
          echo "${2%-*}" | tr - ' ' >>"$PGSTALL_TALLY"; exit "${2##*-}" """


@pytest.mark.parametrize("stages, tally, status", [
    (["2-0-1-0 3-0-0-0", "0-0-0-5"], "5 passed, 0 failed, 1 skipped", 0),
    (["2-2-0-1 3-0-0-0", "1-0-0-0"], "6 passed, 2 failed, 0 skipped", 1),
    (["3-0-0-0 crash"], "3 passed, 1 failed, 0 skipped", 1),
    (["0-0-0-5"], "0 passed, 1 failed, 0 skipped", 1),
])
def test_tally(tmp_path, stages, tally, status):
    result = run([TOP / "tests/run", *stages, "--", "sh", "-c", LANE, "sh"], check=False,
                 env=os.environ | {"PGSTALL_TALLY": str(tmp_path / "tally")})
    assert (result.stdout.splitlines()[-1], result.returncode) == (tally, status)
    assert (tmp_path / "tally").read_text().split() == tally.split()[::2]
