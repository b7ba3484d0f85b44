# SPDX-License-Identifier: MIT
"""What the cross build has made, run by QEMU's user mode. Its analysis is held against binutils."""

import re

import pytest

from tests.binary.tools import (ARM64_QUICK, analyse, calls_of, disassembly, emulated,
                                exchange_helpers, function_start, symbols)
from tests.harness import TOP, run

from . import bpf_stack
from .cross import POSTGRES, SERVER, needs_cross_build

pytestmark = [pytest.mark.live, needs_cross_build]

EMULATED = re.compile(r"(adrp?|bl?r?|b\.\w+|[ct]bn?z|ret)\b")


def is_exchange(file, words):
    return words.startswith("bl ") and int(words.split()[1], 16) in exchange_helpers(file)


def test_a_recording_from_another_processor_gives_the_same_report():
    golden = TOP / "tests/golden"
    report = run([*emulated(ARM64_QUICK / "pgstall"), "report", "--format", "csv",
                  golden / "recordings/workloads.jsonl"]).stdout
    assert report == (golden / "expected/workloads.csv").read_text()


def test_calls_are_retargeted():
    assert "PASSED  ] 2 test" in run(emulated(ARM64_QUICK / "tests/arm64/patch_test")).stderr


@pytest.mark.parametrize("name", ["trace", "oncpu", "blockers"])
def test_bpf_programs_fit_the_stack(name):
    """Barriers and a larger set of registers make their frames larger than on x86-64."""
    chains = bpf_stack.deepest_chains(ARM64_QUICK / f"bpf/{name}.bpf.o").values()
    deepest = max(chains, key=bpf_stack.total)
    assert any(depth for _, depth in deepest)
    assert bpf_stack.total(deepest) <= bpf_stack.LIMIT, deepest


def test_plan():
    plan, code = analyse("plan", POSTGRES), disassembly(POSTGRES)
    spin = plan["spin"]
    assert plan["problems"] == {}
    for point in (spin["entry"], plan["acquire"]["entry"], plan["hash_search"]["entry"],
                  *plan["sleeps"], *(place["point"] for place in spin["sleeps"])):
        assert point["emulated"] == bool(EMULATED.match(code[point["address"]])), point
    [attempt] = spin["attempts"]
    assert spin["probed_every_turn"]
    assert is_exchange(POSTGRES, code[attempt["point"]["address"]])
    assert [point["address"] for point in plan["sleeps"]] == calls_of(POSTGRES, "sem_wait", "bl")
    assert [caller["return_address"] - 4 for caller in spin["callers"]] == calls_of(
        POSTGRES, "perform_spin_delay", "bl")
    assert all(caller["lock"] and caller["status_at_call"] for caller in spin["callers"])
    for name in ("acquire", "hash_search"):
        assert plan[name]["returns"] == [
            address for address, words in code.items()
            if words == "ret" and function_start(POSTGRES, address) == plan[name]["address"]]


def test_statics():
    """update_spins_per_delay reads one variable, by its page and then its offset."""
    found, code = analyse("statics", POSTGRES)["addresses"], disassembly(POSTGRES)
    assert [name for name, address in found.items() if not address] == ["PrivateRefCountArray"]
    start = symbols(POSTGRES, exported=True)["update_spins_per_delay"]
    text = "\n".join(code[start + 4 * index] for index in range(4))
    page, offset = re.search(r"adrp x\d+, (\w+).*ldr w\d+, \[x\d+, #(\d+)\]", text, re.S).groups()
    assert found["spins_per_delay"] == int(page, 16) + int(offset)


@pytest.mark.parametrize("file", [POSTGRES, SERVER / "lib/pg_stat_statements.so"],
                         ids=lambda file: file.name)
def test_sections_lie_between_exchanges_and_releases(file):
    found, code = analyse("sections", file), disassembly(file)
    sites, ranges = found["sites"], found["ranges"]
    assert [site["address"] for site in sites] == calls_of(file, "s_lock", "bl?")
    assert found["mapped"] >= 0.98 * len(sites) > 0
    assert all(site["function"] and site["line"] for site in sites)

    held = {at: row for row in ranges for at in range(row["start"], row["end"], 4)}
    unmapped = {function_start(file, site["address"]) for site in sites if not site["mapped"]}
    locking = {function_start(file, site["address"]) for site in sites} - unmapped
    for address, words in code.items():
        if words.startswith("swpa w0, w0, [x1]") and function_start(file, address) in (
                exchange_helpers(file)):
            assert address not in held and held[address + 4]["won_if_zero"] == "x0"
            assert held[address + 4]["lock"]["base"] == "x1"
        elif function_start(file, address) not in locking:
            continue
        elif is_exchange(file, words):
            assert address not in held and held[address + 4]["won_if_zero"] == "x0", hex(address)
        elif words.startswith("stlr wzr"):
            continue
        elif address in held and held[address]["won_if_zero"] is None:
            # Straight-line code stays in its section until the release.
            assert address + 4 in held or re.match(r"b |b\.|[ct]bn?z|bl .*err", words), hex(address)
    releases = [at for at, words in code.items() if words.startswith("stlr wzr") and at in held]
    assert len(releases) >= 0.9 * len(sites)


def test_unwind_rules():
    root = symbols(POSTGRES, exported=True)["LWLockAcquire"]
    listing = run(["readelf", "--debug-dump=frames-interp,no-follow-links", POSTGRES]).stdout
    heading, *lines = re.search(rf"pc=0*{root:x}\.\..*\n((?:.+\n)+)", listing)[1].splitlines()
    ranges = analyse("frames", POSTGRES, root)["ranges"]
    assert len(lines) > 3
    for line in lines:
        cells = dict(zip(heading.replace("ra", "x30").split(), line.split()))
        [ours] = [row for row in ranges if row["start"] <= int(cells["LOC"], 16) < row["end"]]
        assert f"{ours['register']}+{ours['offset']}" == cells["CFA"]
        assert {name: f"c{at}" for name, at in ours["saved"].items() if at} == {
            name: cell for name, cell in cells.items() if cell.startswith("c-")}
