# SPDX-License-Identifier: MIT
"""Sections and probes of the stand-in for PostgreSQL, against what it does step by step."""

import re

import pytest

from tests.arm64.guest import COMPILERS
from tests.binary.debugger import Debugger
from tests.binary.section_oracle import SectionOracle
from tests.binary.tools import analyse, build_fixture, calls_of, disassembly, symbols

BUSY_TURNS = 5
RETURN = 0x10  # an address that no code has


@pytest.mark.parametrize("compiler", COMPILERS)
def test_probe_before_the_exchange(compiler):
    program = build_fixture(compiler)
    spin, code, names = analyse("plan", program)["spin"], disassembly(program), symbols(program)
    attempts = {attempt["point"]["address"]: attempt for attempt in spin["attempts"]}
    assert spin["probed_every_turn"] == ("neoverse" in compiler)
    with Debugger([program]) as debugger:
        [bias] = {bias for path, bias, _ in debugger.mappings() if path == program.resolve()}
        debugger.add_breakpoint(bias + names["raw_parser"])
        assert debugger.run()
        lock = debugger.registers["sp"] - 64
        debugger.write(bias + names["spins_per_delay"], 1000, 4)
        debugger.set_registers(pc=bias + names["s_lock"], sp=lock - 64, x0=lock, x30=RETURN)
        looks, counts = 0, []
        while (address := debugger.registers["pc"]) != RETURN:
            look = re.fullmatch(r"ldr w\d+, \[(x\d+)\]", code.get(address - bias, ""))
            if look and debugger.registers[look[1]] == lock:
                looks += 1
                debugger.write(lock, looks <= BUSY_TURNS, 4)
            if attempt := attempts.get(address - bias):
                assert debugger.evaluate(attempt["lock"], bias) == lock
                assert debugger.read(lock, 4) == (looks <= BUSY_TURNS)
                counts.append(debugger.evaluate(attempt["spins"], bias) % 2**32 if attempt["spins"]
                              else debugger.read(debugger.evaluate(attempt["status"], bias), 4))
            assert debugger.step()
    assert counts == list(range(0 if spin["probed_every_turn"] else BUSY_TURNS, BUSY_TURNS + 1))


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
