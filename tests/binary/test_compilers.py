# SPDX-License-Identifier: MIT
"""The analysis of a small stand-in for PostgreSQL, as several compilers build it."""

import pytest

from .debugger import Debugger
from .plan_oracle import PlanOracle
from .section_oracle import SectionOracle
from .tools import analyse, build_fixture, calls_of, symbols

COMPILERS = [
    "gcc -O0 -pie -fPIE",
    "gcc -O2 -no-pie -fno-pie",
    "gcc -O3 -pie -fPIC -fno-plt -fcf-protection -fstack-protector-strong",
    "gcc -Os -pie -fPIE -fno-omit-frame-pointer",
    "gcc -O2 -pie -fPIE -flto=auto -ffat-lto-objects",
    "gcc -O2 -pie -fPIE -flto=auto -ffat-lto-objects -fno-omit-frame-pointer -DSPLIT=1",
    "gcc -O2 -pie -fPIE -flto=auto -fcf-protection -DSPLIT=2",
    "musl-gcc -O2 -pie -fPIE",
    "clang -O0 -no-pie -fno-pie",
    "clang -O2 -pie -fPIE",
    "clang -O2 -no-pie -fno-pie",
]


@pytest.fixture(params=COMPILERS)
def program(request):
    return build_fixture(request.param)


def test_plan(program, request):
    plan = analyse("plan", program)
    assert plan["problems"] == {}
    assert [point["address"] for point in plan["sleeps"]] == calls_of(program, "sem_wait")
    # Each shape must really be in the program, or its checks below would prove nothing.
    flags, spin = request.node.name, plan["spin"]
    assert (len(plan["sleeps"]) >= 5) == ("-flto" in flags)
    assert {caller["counts_inline"] for caller in spin["callers"]} == {"SPLIT" in flags}
    assert not spin["probed_every_turn"]
    assert {bool(attempt["spins"]) for attempt in spin["attempts"]} == {"SPLIT=2" in flags}
    found = analyse("statics", program)["addresses"]
    assert {name: address for name, address in found.items() if address} == {
        "spins_per_delay": symbols(program)["spins_per_delay"]}
    with Debugger([program]) as debugger:
        PlanOracle(debugger, program, 0).check_all()


def test_sections(program, request):
    sites = analyse("sections", program)["sites"]
    assert [site["address"] for site in sites] == calls_of(program, "s_lock")
    assert {site["function"] for site in sites if not site["mapped"]} == {
        "odd_returns_held", "odd_callee_releases"}
    with Debugger([program]) as debugger:
        oracle = SectionOracle(debugger, [program], visits=12)
        oracle.run()
        assert debugger.exit_status == 0
    assert oracle.wrong == []
    # There, the test of s_lock's exchange is shared with the turns that only read.
    assert len(set(oracle.missed)) <= (3 if "clang -O0" in request.node.name else 0), oracle.missed
    assert all(oracle.seen[how] for how in ("range", "lost", "unwound"))


def test_frames_of_every_function_come_with_their_imports(program):
    found = analyse("frames", program)
    assert "strlen" in found["imports"] and not found["truncated"]
    covered = {name for name in ("busy_callee", "pg_usleep", "s_lock") for row in found["ranges"]
               if row["start"] <= symbols(program)[name] < row["end"]}
    assert covered == {"busy_callee", "pg_usleep"}
