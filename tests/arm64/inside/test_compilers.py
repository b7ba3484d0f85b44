# SPDX-License-Identifier: MIT
"""The sections of the stand-in for PostgreSQL, against what it does one instruction at a time."""

import pytest

from tests.arm64.guest import COMPILERS
from tests.binary.debugger import Debugger
from tests.binary.section_oracle import SectionOracle
from tests.binary.tools import analyse, build_fixture, calls_of


@pytest.mark.parametrize("compiler", COMPILERS)
def test_sections(compiler):
    program = build_fixture(compiler)
    plan, sites = analyse("plan", program), analyse("sections", program)["sites"]
    assert plan["problems"] == {}
    assert {caller["counts_inline"] for caller in plan["spin"]["callers"]} == {"SPLIT" in compiler}
    assert {bool(each["spins"]) for each in plan["spin"]["attempts"]} == {"SPLIT=2" in compiler}
    assert [site["address"] for site in sites] == calls_of(program, "s_lock")
    assert {site["function"] for site in sites if not site["mapped"]} == {
        "odd_returns_held", "odd_callee_releases"}
    with Debugger([program]) as debugger:
        oracle = SectionOracle(debugger, [program], visits=4)
        oracle.run()
        assert debugger.exit_status == 0
    assert (oracle.wrong, oracle.missed) == ([], [])
    assert all(oracle.seen[how] for how in ("range", "lost", "unwound"))
