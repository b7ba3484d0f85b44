# SPDX-License-Identifier: MIT
"""Waits at the edges: of the trace, of an interval, of the tables and of the cluster."""

import os
import signal
import time

import pytest

from tests.harness import SqlError, wait_until

from .scheduling import prompt
from .stage import CROWD_COUNT, CUE_HOLDING, SLEEP_SOMETIMES, Stage, await_next_sleep
from .timing import check_length, check_time, check_time_near, repeats_if_stolen
from .tracer import Trace, is_for, row_for, rows_at_site, rows_named, total

KINDS = ["spinlock", "lwlock"]


@repeats_if_stolen
def test_signals_do_not_split_a_wait(stage):
    def interrupt():
        for _ in range(10):
            await_next_sleep(stage.waiter.pid, signal.SIGUSR1)

    locks = [stage.lock(kind) for kind in KINDS]
    with Trace(stage) as trace:
        waits = [stage.contend(lock, meanwhile=interrupt) for lock in locks]
    for lock, seen in zip(locks, waits):
        row = row_for(trace.report, lock)
        assert (row["waits"], row["sleeps"]) == (1, seen.sleeps or 1)
        assert seen.switches > 10, seen
        check_length(row["wait_ns"], [seen], row["runqueue_ns"], row)


def test_waiter_that_leaves_its_cpu_before_a_lost_exchange(stage):
    """That looks like the end of the wait, so it may be split, but nothing may count twice."""
    lock = stage.lock("spinlock")
    with Trace(stage) as trace:
        seen = stage.contend(lock, way="dozing")
    row = row_for(trace.report, lock)
    assert row["waits"] - row["lower_bound_waits"] == 1 and row["wait_ns"] <= seen.wall_ns, row
    assert (row["spins"], row["sleeps"]) == (seen.spins, seen.sleeps)


@pytest.mark.parametrize("kind", KINDS)
def test_wait_that_began_before_attach_is_a_lower_bound(stage, kind):
    lock = stage.lock(kind)
    with stage.held(lock):
        stage.start_waiting(lock)
        trace = Trace(stage)
        if kind == "spinlock":
            # Its waiter shows itself only when it begins a sleep, and may be past the probe now.
            for _ in range(2):
                await_next_sleep(stage.waiter.pid, signal.SIGUSR1)
        attached = time.monotonic_ns()
        time.sleep(0.1)
        traced_ns = time.monotonic_ns() - attached
    with trace:
        seen = stage.seen()
    # A sleeping backend shows the name of its LWLock, but not the address.
    name = "known_waits" + (f"+{lock.number}" if kind == "spinlock" else "")
    [row] = [row for row in rows_named(trace.report, name, kind) if row["waits"]]
    assert (row["waits"], row["lower_bound_waits"]) == (1, 1), row
    assert traced_ns <= row["wait_ns"] <= seen.wall_ns


def test_open_waits_are_shown_as_such(stage):
    locks = [stage.lock(kind) for kind in KINDS]
    with stage.session() as holder, stage.session() as waiter:
        waiters = [stage.waiter, waiter]
        with stage.held(locks[0]), stage.held(locks[1], holder=holder), Trace(stage) as trace:
            first = time.monotonic_ns()
            for lock, session in zip(locks, waiters):
                stage.start_waiting(lock, waiter=session)
            time.sleep(0.2)
        at_most_ns = time.monotonic_ns() - first
        for session in waiters:
            stage.seen(session)

    assert len(trace.report["open_waits"]) == 2
    for lock, session in zip(locks, waiters):
        [wait] = [wait for wait in trace.report["open_waits"] if is_for(wait, lock)]
        assert (wait["kind"], wait["pid"], wait["lower_bound"]) == (lock.kind, session.pid, False)
        assert 0.2e9 <= wait["wait_ns"] <= at_most_ns
        row = row_for(trace.report, lock)
        assert (row["waits"], row["open_waits"], row["open_ns"]) == (0, 1, wait["wait_ns"])


@repeats_if_stolen
def test_wait_across_intervals_is_counted_once_and_whole(stage):
    locks = [stage.lock(kind) for kind in KINDS]
    with Trace(stage, "-i", "100ms") as trace:
        waits = [stage.contend(lock, 0, meanwhile=lambda: trace.await_reports(3),
                               spins_per_delay=SLEEP_SOMETIMES) for lock in locks]
    for lock, seen in zip(locks, waits):
        rows = [row for report in trace.reports for row in report["locks"] if is_for(row, lock)]
        assert total(rows, "waits") == 1 and total(rows, "spins") == seen.spins
        assert total(rows, "open_waits") >= 2, rows
        check_length(total(rows, "wait_ns"), [seen], total(rows, "runqueue_ns"), rows)


def test_intervals_lose_nothing_between_them(stage):
    calls, volleys = 0, 5000
    with Trace(stage, "-i", "100ms", "--waits", "exact") as trace:
        while trace.output.count("\n") < 8:
            stage.holder.send("SELECT spin_on_crowd(4, 20000)")
            stage.waiter.query("SELECT spin_on_crowd(4, 20000)")
            stage.holder.receive()
            calls += 40000
        sleeps = volley(stage, volleys)
    assert sum(total(rows_at_site(report, "spin_on_crowd"), "waits")
               for report in trace.reports) == calls
    assert sum(total(rows_named(report, "known_waits crowd"), "waits")
               for report in trace.reports) == sleeps


def volley(stage, count):
    stage.holder.send(f"SELECT serve_volleys({count})")
    stage.await_cue(stage.holder, CUE_HOLDING)
    sleeps = int(stage.waiter.value(f"SELECT return_volleys({count})"))
    stage.holder.receive()
    assert sleeps > count / 2
    return sleeps


def test_rows_past_capacity_fold_and_sums_stay_exact(stage):
    with Trace(stage, "--waits", "exact") as trace:
        stage.waiter.query(f"SELECT spin_on_crowd({CROWD_COUNT}, {CROWD_COUNT})")
        sleeps = volley(stage, 10000)
    spinlocks = [row for row in trace.report["locks"] if row["kind"] == "spinlock"]
    lwlocks = rows_named(trace.report, "known_waits crowd")
    assert total(spinlocks, "waits") == CROWD_COUNT
    assert total(lwlocks, "waits") == sleeps, trace.report["lost"]
    assert any(row["folded"] for row in spinlocks) and any(row["folded"] for row in lwlocks)
    assert trace.report["lost"]["wait_table"] == 0


@repeats_if_stolen
def test_waits_of_no_length_are_near_the_floor(stage):
    lock = stage.lock("spinlock")
    with Trace(stage) as trace:
        stage.waiter.query("SELECT spin_on_crowd(1, 20000)")
        stage.contend(lock)
    floor = trace.report["probe_floor_ns"]
    [row] = rows_at_site(trace.report, "spin_on_crowd")
    assert (row["waits"], row["spins"], row["sleeps"]) == (20000, 0, 0)
    assert row_for(trace.report, lock)["under_floor_waits"] == 0
    check_time(row["p50_ns"], floor / 3, floor * 3, row)
    below = [bucket for bucket in row["histogram"] if bucket["le_ns"] <= floor]
    near = [bucket for bucket in row["histogram"] if bucket["le_ns"] <= floor * 1.25]
    assert total(below, "count") <= row["under_floor_waits"] <= total(near, "count")


@repeats_if_stolen
def test_percentiles_and_shares(stage):
    lock = stage.lock("lwlock")
    wait_until(lambda: stage.holder.value("SELECT count(*) FROM pg_stat_activity WHERE"
                                          " backend_type = 'client backend'") == "2",
               "the backends of other tests to exit")
    with Trace(stage) as trace, prompt(stage.waiter.pid):
        times = sorted(stage.contend(lock, seconds).wall_ns for seconds in [0.01] * 18 + [0.2] * 2)
    report, row = trace.report, row_for(trace.report, lock)
    assert row["waits"] == 20
    check_time(row["p50_ns"], 0.95 * times[9], 1.25 * times[10], (times, row))
    check_time_near(row["max_ns"], times[-1], 0.05, row)
    check_time_near(row["p99_ns"], times[-1], 0.05, row)
    check_time_near(row["tail_share"] * sum(times), sum(times[-2:]), 0.15, row)
    # The holder and the waiter are the only backends.
    check_time_near(1e9 * report["backend_seconds"], 2e9 * report["seconds"], 0.05, "backends")
    assert row["backend_share"] == pytest.approx(row["wait_ns"] / 1e9 / report["backend_seconds"],
                                                 rel=0.01)


@repeats_if_stolen
def test_backends_that_come_and_go_are_followed(stage):
    locks = [stage.lock(kind) for kind in ("spinlock", "lwlock", "dynamic")]
    waits = []
    with Trace(stage) as trace:
        for lock in locks:
            with stage.session() as waiter:
                waits.append(stage.contend(lock, waiter=waiter, spins_per_delay=SLEEP_SOMETIMES))
            wait_until(lambda: not os.path.exists(f"/proc/{waiter.pid}"), "the backend to exit")
    for lock, seen in zip(locks, waits):
        row = row_for(trace.report, lock)
        assert (row["waits"], row["spins"] or 0) == (1, seen.spins)
        check_length(row["wait_ns"], [seen], row["runqueue_ns"], row)


def test_second_cluster_on_the_same_binary_is_not_counted(stage, build):
    lock = stage.lock("lwlock")
    with Stage(build) as other, Trace(stage, "--hot", "exact") as trace:
        other.contend(other.lock("spinlock"))
        other.contend(other.lock("dynamic"))
        other.contend(other.lock("buffer_header"))
        other.sql("SELECT acquire('hostile', 0, 100), look_up('shared', 100)")
        stage.contend(lock)
    assert [row for row in trace.report["locks"] if row["waits"]] == [row_for(trace.report, lock)]
    assert not [row for row in trace.report["locks"] if "evil" in row["name"]]
    assert "known_waits shared" not in [table["name"] for table in trace.report["hash_tables"]]


def test_server_that_dies_yields_what_was_gathered(build):
    with Stage(build) as stage:
        locks = [stage.lock(kind) for kind in ("spinlock", "lwlock", "lwlock")]
        trace = Trace(stage, "-d", "10m")
        for lock in locks[:2]:
            stage.contend(lock)
        with pytest.raises(SqlError), stage.held(locks[2]):
            stage.start_waiting(locks[2])
            os.kill(stage.pid, signal.SIGQUIT)
            stage.process.wait(30)
        trace.finish(None)
    assert trace.report["server"]["exited"] and trace.report["seconds"] < 60
    rows = [row_for(trace.report, lock) for lock in locks[:2]]
    assert [(row["name"], row["waits"]) for row in rows] == [("known_waits+0", 1),
                                                             ("known_waits", 1)]
    assert rows[0]["site"]["function"] == "wait_spinning"
    # The wait that the end cut short is not dropped in silence.
    assert row_for(trace.report, locks[2])
