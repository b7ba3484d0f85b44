# SPDX-License-Identifier: MIT
"""Runs each case of each cmocka program as a test of its own, plain and sanitized."""

import os
import re
from pathlib import Path

import pytest

from tests.harness import BUILD, SANITIZED, TOP, run

SOURCES = sorted(Path(__file__).parent.glob("*_test.c"))


def cases(source):
    return re.findall(r"cmocka_unit_test\w*\(\s*(\w+)", source.read_text())


@pytest.fixture(scope="module")
def results():
    """Each program runs once, when its first case is asked for."""
    return {}


@pytest.mark.parametrize("program, case", [
    (source.stem, case) for source in SOURCES for case in dict.fromkeys(cases(source)) or [None]])
@pytest.mark.parametrize("folder", [
    pytest.param(folder, id="sanitized", marks=pytest.mark.sanitizers) if folder == SANITIZED
    else pytest.param(folder, id="plain") for folder in dict.fromkeys([BUILD, SANITIZED])])
def test_case(request, results, folder, program, case):
    path = folder / "tests/unit" / program
    if folder == SANITIZED:
        request.getfixturevalue("sanitized")
    if path not in results:
        results[path] = run([path], check=False, cwd=TOP,
                            env=os.environ | {"CMOCKA_MESSAGE_OUTPUT": "STDOUT"})
    result = results[path]
    output = result.stdout + result.stderr
    verdicts = re.findall(rf"^\[ *(OK|FAILED|ERROR|SKIPPED) *\] {case or '.*'}$", output, re.M)
    if set(verdicts) == {"SKIPPED"}:
        pytest.skip(f"{program} skipped {case}")
    assert set(verdicts) == {"OK"}, output
    # A crash or a failed group teardown belongs to no case.
    assert result.returncode == 0 or "[  FAILED  ]" in output, output
