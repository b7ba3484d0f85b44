# SPDX-License-Identifier: MIT
"""Perf counters, through events that every host has and whose true counts the waiter knows."""

import contextlib
import itertools
import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from tests.harness import run, wait_until

from .scheduling import CPUS, favoured, pinned, prompt, stopped
from .stage import SLEEP_NEVER, SLEEP_SOMETIMES, await_next_sleep, cpu_ns
from .timing import check_time_near, repeats_if_stolen
from .tracer import Trace, row_for, table_named

MOVES = 6
BPFTOOL = shutil.which("bpftool") or "/usr/sbin/bpftool"


@contextlib.contextmanager
def behind_a_hog(stage):
    """The waiter shares a CPU with a backend that burns cycles. Yields a way to move them both.

    Some kernels run no hook for a switch away from certain tasks. A wait that follows one has no
    count, and adds to lost.counter_reads. Here the waiter only ever takes its CPU from the hog.
    """
    def await_hog():
        before = cpu_ns(hog.pid)
        wait_until(lambda: cpu_ns(hog.pid) > before, "the hog to have its CPU", period=0.0005)

    def move(cpu):
        with stopped(stage.waiter.pid):
            for pid in hog.pid, stage.waiter.pid:
                os.sched_setaffinity(pid, {cpu})
            await_hog()

    with stage.session() as hog, stage.held(stage.lock("spinlock"), "running", holder=hog):
        with favoured(hog.pid), pinned(stage.waiter.pid), prompt(stage.waiter.pid):
            await_hog()
            yield move


def restless_wait(stage, lock, signals=False):
    """The waiter spins, sleeps and is moved from CPU to CPU. A signal makes it take page faults."""
    def harry():
        for cpu in itertools.islice(itertools.cycle(CPUS), MOVES):
            move(cpu)
            if signals or lock.kind == "spinlock":
                await_next_sleep(stage.waiter.pid, signal.SIGRTMIN if signals else None)

    with behind_a_hog(stage) as move:
        return stage.contend(lock, meanwhile=harry, spins_per_delay=SLEEP_SOMETIMES)


def assert_every_count(report):
    assert report["lost"]["counter_reads"] == 0, report["lost"]


def tsc_to_ns(count, seen):
    return count * seen.wall_ns / seen.tsc


@pytest.mark.parametrize("event", ["task-clock", "msr/tsc/"])
@repeats_if_stolen
def test_clock_events_count_only_the_waiters_time_on_a_cpu(stage, event):
    if event == "msr/tsc/" and not Path("/sys/bus/event_source/devices/msr/events/tsc").exists():
        pytest.skip("this host has no msr/tsc/ event")
    lock = stage.lock("spinlock")
    with Trace(stage, "--event", event) as trace:
        seen = restless_wait(stage, lock)
    report, row = trace.report, row_for(trace.report, lock)
    assert report["counters"]["event"]["name"] == event
    assert_every_count(report)
    if event == "msr/tsc/":
        assert not report["counters"]["event"]["user_only"]
    assert seen.sleeps >= 3 and seen.cpu_ns < 0.8 * seen.wall_ns, seen
    count = row["event_count"]
    check_time_near(count if event == "task-clock" else tsc_to_ns(count, seen), seen.cpu_ns, 0.1,
                    (seen, row))
    if report["cycle_source"] == "tsc":
        check_time_near(tsc_to_ns(row["cycles"], seen), seen.cpu_ns, 0.1, (seen, row))


def test_page_faults_are_the_waiters_own(stage):
    locks = [stage.lock(kind) for kind in ("spinlock", "lwlock")]
    with (stage.session() as bystander,
          Trace(stage, "--event", "page-faults", "--waits", "exact") as trace):
        waits = []
        for lock in locks:
            bystander.send("SELECT look_up('slow', 2000)")
            waits.append(restless_wait(stage, lock, signals=True))
            bystander.receive()
    assert_every_count(trace.report)
    for lock, seen in zip(locks, waits):
        assert seen.faults >= 1000
        assert row_for(trace.report, lock)["event_count"] == pytest.approx(seen.faults, rel=0.02)


def test_events_in_hash_lookups(stage):
    with Trace(stage, "--hot", "exact", "--event", "page-faults") as trace:
        with behind_a_hog(stage):
            stage.waiter.query("SELECT look_up('slow', 1000), look_up('shared', 1000)")
    slow = table_named(trace.report, "known_waits slow")
    assert slow["event_count"] == pytest.approx(1000, rel=0.02)
    assert table_named(trace.report, "known_waits shared")["event_count"] <= 5


@repeats_if_stolen
def test_stalled_cycles_and_cycles_from_counters(stage):
    """Software events stand in for the PMU's."""
    lock = stage.lock("spinlock")
    with Trace(stage, "--hot", "exact", "--cycle-event", "task-clock",
               "--stall-event", "page-faults") as trace:
        seen = restless_wait(stage, lock, signals=True)
        with behind_a_hog(stage):
            slow_ns = int(stage.waiter.value("SELECT look_up('slow', 1000)"))
    row, table = row_for(trace.report, lock), table_named(trace.report, "known_waits slow")
    assert (trace.report["cycle_source"], row["event_count"]) == ("pmu", None)
    assert_every_count(trace.report)
    assert row["stalled_cycles"] == pytest.approx(seen.faults, rel=0.02)
    check_time_near(row["cycles"], seen.cpu_ns, 0.1, row)
    assert table["stalled_cycles"] == pytest.approx(1000, rel=0.02)
    check_time_near(table["cycles"], slow_ns, 0.1, table)


def test_stalled_cycles_are_measured_or_null_with_a_reason(stage):
    lock = stage.lock("spinlock")
    with Trace(stage) as trace:
        restless_wait(stage, lock)
    report, row = trace.report, row_for(trace.report, lock)
    assert_every_count(report)
    assert row["cycles"] > 0 and row["event_count"] is None
    if report["counters"]["stalled_cycles"]:
        assert row["stalled_cycles"] is not None
    else:
        assert row["stalled_cycles"] is None
        assert [gap for gap in report["unavailable"] if "stall" in gap["what"] and gap["reason"]]


def test_a_failed_read_at_the_end_of_a_wait_is_counted(stage):
    """The counters leave the probes' map while the waiter spins, after its start was read."""
    def remove_counters():
        maps = run(["grep", "-rhs", "map_id", f"/proc/{trace.process.pid}/fdinfo"], check=False)
        for number in {*re.findall(r"\d+", maps.stdout)}:
            shown = json.loads(run([BPFTOOL, "-j", "map", "show", "id", number]).stdout)
            for index in range(shown["max_entries"] if shown["name"] == "counters" else 0):
                run([BPFTOOL, "map", "delete", "id", number, "key", *index.to_bytes(4, "little")],
                    check=False)

    lock = stage.lock("spinlock")
    with Trace(stage, "--event", "task-clock", "--hot", "off") as trace:
        with pinned(stage.waiter.pid), favoured(stage.waiter.pid):
            stage.contend(lock, meanwhile=remove_counters, spins_per_delay=SLEEP_NEVER)
    assert trace.report["lost"]["counter_reads"] == 1
    assert row_for(trace.report, lock)["event_count"] is None
