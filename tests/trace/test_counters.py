# SPDX-License-Identifier: MIT
"""Perf counters, through events that every host has and whose true counts the waiter knows."""

import itertools
import os
import signal
import time
from pathlib import Path

import pytest

from .noise import expect, expect_near, noisy
from .scheduling import CPUS
from .stage import SLEEP_SOMETIMES
from .tracer import Trace, row_for, table_named


def restless_wait(stage, lock, signals=False):
    """The waiter spins, sleeps and is moved from CPU to CPU, while the holder burns cycles too."""
    def harry():
        for cpu in itertools.islice(itertools.cycle(CPUS), 10):
            os.sched_setaffinity(stage.waiter.pid, {cpu})
            if signals:
                os.kill(stage.waiter.pid, signal.SIGRTMIN)
            time.sleep(0.01)
        os.sched_setaffinity(stage.waiter.pid, CPUS)

    return stage.contend(lock, manner="running", meanwhile=harry, spins_per_delay=SLEEP_SOMETIMES)


def expect_every_count(report):
    """A kernel that hides a context switch leaves that wait without a count, and it says so."""
    expect(report["lost"]["counter_reads"] == 0, report["lost"])


def tsc_on_cpu(seen):
    return seen.tsc * seen.cpu_ns / seen.wall_ns


@pytest.mark.parametrize("event", ["task-clock", "msr/tsc/"])
@noisy
def test_clock_events_count_only_the_waiters_time_on_a_cpu(stage, event):
    if event == "msr/tsc/" and not Path("/sys/bus/event_source/devices/msr/events/tsc").exists():
        pytest.skip("this host has no msr/tsc/ event")
    lock = stage.lock("spinlock")
    with Trace(stage, "--event", event) as trace:
        seen = restless_wait(stage, lock)
    report, row = trace.report, row_for(trace.report, lock)
    assert report["counters"]["event"]["name"] == event
    expect_every_count(report)
    if event == "msr/tsc/":
        assert not report["counters"]["event"]["user_only"]
    expect(seen.sleeps >= 3 and seen.cpu_ns < 0.8 * seen.wall_ns, seen)
    expect_near(row["event_count"], seen.cpu_ns if event == "task-clock" else tsc_on_cpu(seen),
                0.1, (seen, row))
    if report["cycle_source"] == "tsc":
        expect_near(row["cycles"], tsc_on_cpu(seen), 0.1, (seen, row))


@noisy
def test_page_faults_are_the_waiters_own(stage):
    locks = [stage.lock(kind) for kind in ("spinlock", "lwlock")]
    with (stage.session() as bystander,
          Trace(stage, "--event", "page-faults", "--waits", "exact") as trace):
        waits = []
        for lock in locks:
            bystander.send("SELECT look_up('slow', 2000)")
            waits.append(restless_wait(stage, lock, signals=True))
            bystander.receive()
    expect_every_count(trace.report)
    for lock, seen in zip(locks, waits):
        assert seen.faults >= 1000
        expect_near(row_for(trace.report, lock)["event_count"], seen.faults, 0.02, seen)


@noisy
def test_events_in_hash_lookups(stage):
    with Trace(stage, "--hot", "exact", "--event", "page-faults") as trace:
        stage.waiter.query("SELECT look_up('slow', 1000), look_up('shared', 1000)")
    expect_near(table_named(trace.report, "known_waits slow")["event_count"], 1000, 0.02, "slow")
    assert table_named(trace.report, "known_waits shared")["event_count"] <= 5


@noisy
def test_stalled_cycles_and_cycles_from_counters(stage):
    """Software events stand in for the PMU's."""
    lock = stage.lock("spinlock")
    with Trace(stage, "--hot", "exact", "--cycle-event", "task-clock",
               "--stall-event", "page-faults") as trace:
        seen = restless_wait(stage, lock, signals=True)
        slow_ns = int(stage.waiter.value("SELECT look_up('slow', 1000)"))
    row, table = row_for(trace.report, lock), table_named(trace.report, "known_waits slow")
    assert (trace.report["cycle_source"], row["event_count"]) == ("pmu", None)
    expect_every_count(trace.report)
    expect_near(row["stalled_cycles"], seen.faults, 0.02, row)
    expect_near(row["cycles"], seen.cpu_ns, 0.1, row)
    expect_near(table["stalled_cycles"], 1000, 0.02, table)
    expect_near(table["cycles"], slow_ns, 0.1, table)


@noisy
def test_stalled_cycles_are_measured_or_null_with_a_reason(stage):
    lock = stage.lock("spinlock")
    with Trace(stage) as trace:
        restless_wait(stage, lock)
    report, row = trace.report, row_for(trace.report, lock)
    expect_every_count(report)
    assert row["cycles"] > 0 and row["event_count"] is None
    if report["counters"]["stalled_cycles"]:
        assert row["stalled_cycles"] is not None
    else:
        assert row["stalled_cycles"] is None
        assert [gap for gap in report["unavailable"] if "stall" in gap["what"] and gap["reason"]]
