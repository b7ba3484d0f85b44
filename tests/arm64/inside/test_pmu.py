# SPDX-License-Identifier: MIT
"""Hardware events, from QEMU's PMU: a cycle is a nanosecond of its clock, and nothing stalls."""

import contextlib
import ctypes
import struct
from pathlib import Path

import pytest

from tests.trace.stage import SLEEP_NEVER, cpu_ns
from tests.trace.tracer import UNGUARDED, Trace, row_for, table_named, total

_PERF_EVENT_OPEN, _EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR = 241, 1 << 5, 1 << 6


@contextlib.contextmanager
def user_cycles(pid):
    """Reads a counter that the kernel moves with the task, where pgstall's belong to the CPUs."""
    attributes = struct.pack("IIQ24xQ16x", 0, 64, 0, _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR)
    descriptor = ctypes.CDLL(None).syscall(_PERF_EVENT_OPEN, attributes, pid, -1, -1, 0)
    with open(descriptor, "rb", buffering=0) as counter:
        yield lambda: int.from_bytes(counter.read(8), "little")


def cycles_by_name():
    [event] = Path("/sys/bus/event_source/devices").glob("*/events/cpu_cycles")
    return f"{event.parents[1].name}/cpu_cycles/"


def spin(stage, *options):
    """One long wait: its row, the report, and the cycles that the waiter spent in user mode."""
    lock = stage.lock("spinlock")
    # The emulator translates the code around the wait at its first run, and counts that too.
    stage.contend(lock)
    # A pause of the emulator spoils the readings around a short call, which then count as lost.
    # While one of its counters samples, others can jump by 2**31, the task's own among them.
    with (Trace(stage, *UNGUARDED, "--hot", "off", "--sample-rate", "off", *options) as trace,
          user_cycles(stage.waiter.pid) as read):
        stage.contend(lock, 3, spins_per_delay=SLEEP_NEVER)
        cycles = read()
    report = trace.report
    assert report["cycle_source"] == "pmu" and report["counters"]["cycles"]["user_only"]
    assert not report["lost"]["counter_reads"], str(report["locks"])
    return row_for(report, lock), report, cycles


def test_default_events(stage):
    row, report, cycles = spin(stage)
    assert report["counters"]["stalled_cycles"]["name"] == "stalled-cycles-backend"
    assert row["cycles"] == pytest.approx(cycles, rel=0.2) and row["stalled_cycles"] == 0


def test_a_second_counter_as_the_stall_event(stage):
    """Counting cycles once more takes a number other than 0 along the path of stalled cycles."""
    row, _, cycles = spin(stage, "--stall-event", cycles_by_name())
    assert row["stalled_cycles"] == pytest.approx(cycles, rel=0.2)


def test_overflows_reach_the_profile(stage):
    """Samples include the kernel, so their cycles are the backend's CPU time."""
    with Trace(stage, *UNGUARDED, "--stall-event", cycles_by_name()) as trace:
        before = cpu_ns(stage.waiter.pid)
        while cpu_ns(stage.waiter.pid) < before + 4e9:
            stage.waiter.query("SELECT look_up('shared', 500000)")
        spent = cpu_ns(stage.waiter.pid) - before
    table = table_named(trace.report, "known_waits shared")
    for field in ("cycles", "stalled_cycles"):
        assert total(trace.report["profile"], field) == pytest.approx(spent, rel=0.3), field
        assert table[field] == pytest.approx(table["time_ns"], rel=0.3), table
