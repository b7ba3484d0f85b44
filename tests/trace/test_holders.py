# SPDX-License-Identifier: MIT
"""Who held the lock, and in what state. That the shares add up is checked in every report."""

import contextlib
import re
import time

import pytest

from .noise import expect, expect_near, noisy
from .scheduling import CPUS, favoured, starved, stopped, throttled
from .stage import CUE_HOLDING, SLEEP_NEVER, SLEEP_SOON, Stage
from .tracer import Trace, is_for, row_for, rows_at_site, rows_named, total

SECONDS = 0.15

# The holder's manner, what is done to it once it has the lock, and the state to be reported.
SITUATIONS = {
    "running": ("running", lambda stage, pid: favoured(pid), "running"),
    "preempted": ("running", starved, "preempted"),
    "throttled": ("running", lambda stage, pid: throttled(pid), "throttled"),
    "stopped": ("running", lambda stage, pid: stopped(pid), "stopped"),
    "faulting": ("faulting", lambda stage, pid: contextlib.nullcontext(), "faulting"),
    "sleeping": ("slumbering", lambda stage, pid: contextlib.nullcontext(), "sleeping"),
    "preempted-in-call": ("calling", starved, "preempted"),
    "stopped-in-call": ("calling", lambda stage, pid: stopped(pid), "stopped"),
}


def wait_in(stage, lock, situation, **waiting):
    manner, treatment, _ = SITUATIONS[situation]
    with stage.held(lock, manner), treatment(stage, stage.holder.pid):
        stage.start_waiting(lock, **waiting)
        time.sleep(SECONDS)
        stage.let_go(stage.holder)
    return stage.seen()


def share(row, **wanted):
    return total((holder for holder in row["holders"] if wanted.items() <= holder.items()),
                 "wait_ns") / row["wait_ns"]


def named_pids(row):
    return {holder["pid"] for holder in row["holders"]} - {None}


@pytest.mark.parametrize("situation", SITUATIONS)
@noisy
def test_spinlock_holder(stage, situation):
    spinning, sleeping = stage.lock("spinlock"), stage.lock("spinlock")
    with Trace(stage) as trace:
        wait_in(stage, spinning, situation, spins_per_delay=SLEEP_NEVER)
        wait_in(stage, sleeping, situation, spins_per_delay=SLEEP_SOON)
    state = SITUATIONS[situation][2]
    pid = None if state == "running" else stage.holder.pid
    # A waiter's last sleep may be half of its wait, and the lock was free for some of it.
    for lock, enough in ((spinning, 0.85), (sleeping, 0.4)):
        row = row_for(trace.report, lock)
        assert named_pids(row) <= {stage.holder.pid}, row
        assert all(holder["pid"] is None for holder in row["holders"]
                   if holder["state"] == "running"), row
        expect(share(row, state=state, pid=pid) >= enough, row["holders"])
        expect(share(row, state=state) + share(row, state="unknown") >= 0.85, row["holders"])


@noisy
def test_holders_on_every_build(each_build):
    with Stage(each_build.stripped) as stage:
        locks = [stage.lock(kind) for kind in ("spinlock", "lwlock", "content")]
        napped = stage.lock("spinlock")
        with Trace(stage) as trace:
            for lock in locks:
                wait_in(stage, lock, "stopped",
                        spins_per_delay=SLEEP_NEVER if lock.kind == "spinlock" else SLEEP_SOON)
            # This one is found by unwinding through libc.
            wait_in(stage, napped, "sleeping", spins_per_delay=SLEEP_NEVER)
    for lock in [*locks, napped]:
        row, state = row_for(trace.report, lock), "sleeping" if lock == napped else "stopped"
        expect(share(row, state=state, pid=stage.holder.pid) >= 0.85, row)


@noisy
def test_stopped_holder_of_one_spinlock_is_not_blamed_for_another(stage):
    other, lock = stage.lock("spinlock"), stage.lock("spinlock")
    with stage.session() as bystander, Trace(stage) as trace:
        with stage.held(other, "running", holder=bystander), stopped(bystander.pid):
            wait_in(stage, lock, "running", spins_per_delay=SLEEP_NEVER)
    row = row_for(trace.report, lock)
    assert bystander.pid not in named_pids(row) and share(row, state="stopped") == 0
    expect(share(row, state="running") >= 0.85, row)


def test_running_is_not_inferred_for_a_lock_with_an_unmapped_site(stage):
    lock = stage.lock("spinlock")
    with Trace(stage) as trace:
        stage.contend(lock, manner="running", way="unmapped", spins_per_delay=SLEEP_NEVER)
    assert share(row_for(trace.report, lock), state="running") == 0


@noisy
def test_holder_stopped_in_a_callback_is_not_called_running(stage):
    lock = stage.lock("spinlock")
    with Trace(stage) as trace:
        with stage.held(lock, "calling_back"), stopped(stage.holder.pid):
            stage.start_waiting(lock, spins_per_delay=SLEEP_NEVER)
            time.sleep(SECONDS)
            stage.let_go(stage.holder)
        stage.seen()
    row = row_for(trace.report, lock)
    expect(share(row, state="running") < 0.15, row["holders"])


def test_holder_that_stopped_before_attach_is_not_called_running(stage):
    lock = stage.lock("spinlock")
    with stage.held(lock, "running"), stopped(stage.holder.pid):
        trace = Trace(stage)
        stage.start_waiting(lock, spins_per_delay=SLEEP_NEVER)
        time.sleep(2 * SECONDS)
    with trace:
        stage.seen()
    row = row_for(trace.report, lock)
    assert share(row, state="running") < 0.3 and named_pids(row) <= {stage.holder.pid}, row


def test_faults_in_critical_sections(stage):
    lock = stage.lock("spinlock")
    stage.holder.query(f"SELECT fault({lock}, 1)")
    with Trace(stage) as trace:
        start = time.monotonic_ns()
        stage.holder.query(f"SELECT fault({lock}, 500)")
        at_most_ns = time.monotonic_ns() - start
    [row] = [row for row in trace.report["section_faults"] if is_for(row, lock)]
    assert (row["name"], row["faults"]) == (f"known_waits+{lock.number}", 500)
    assert 0 < row["time_ns"] < at_most_ns


@pytest.mark.parametrize("situation", ["running", "preempted", "throttled", "stopped", "sleeping"])
@noisy
def test_lwlock_holder(stage, situation):
    lock = stage.lock("lwlock")
    with Trace(stage) as trace:
        wait_in(stage, lock, situation)
    row = row_for(trace.report, lock)
    assert named_pids(row) <= {stage.holder.pid}, row
    expect(share(row, state=situation, pid=stage.holder.pid) >= 0.85, row["holders"])


@pytest.mark.parametrize("way", ["exclusive", "shared"])
@noisy
def test_slow_lwlock_holder_ahead_of_eight_waiters(stage, way):
    """Seven of the exclusive waiters are woken by the one before, which only waited too."""
    lock = stage.lock("lwlock")
    with contextlib.ExitStack() as stack:
        waiters = [stack.enter_context(stage.session()) for _ in range(8)]
        with Trace(stage) as trace:
            with stage.held(lock):
                for waiter in waiters:
                    stage.start_waiting(lock, way, waiter=waiter)
                time.sleep(0.3)
            waited_ns = sum(stage.seen(waiter).wall_ns for waiter in waiters)
    row = row_for(trace.report, lock)
    expect_near(row["wait_ns"], waited_ns, 0.05, row)
    expect(row["waits"] == 8 and share(row, pid=stage.holder.pid) >= 0.9, row)


@noisy
def test_blame_is_split_at_a_hand_over(stage):
    lock = stage.lock("lwlock")
    with stage.session() as second, Trace(stage) as trace:
        with stage.held(lock):
            second.send(f"SELECT hold({lock}, 'sleeping')")
            stage.await_semaphore(second)
            stage.start_waiting(lock)
            time.sleep(SECONDS)
        stage.await_cue(second, CUE_HOLDING)
        start = time.monotonic_ns()
        time.sleep(2 * SECONDS)
        stage.let_go(second)
        held_ns = time.monotonic_ns() - start
        second.receive()
        stage.seen()
    row = row_for(trace.report, lock)
    assert row["waits"] == 2
    expect_near(share(row, pid=second.pid) * row["wait_ns"], held_ns, 0.1, row)
    expect_near(share(row, pid=stage.holder.pid) * row["wait_ns"], row["wait_ns"] - held_ns, 0.1,
                row)


@noisy
def test_time_on_the_run_queue_is_shown_apart(stage):
    lock = stage.lock("lwlock")
    with stage.session() as holder, Trace(stage) as trace:
        with contextlib.ExitStack() as starving:
            with stage.held(lock, holder=holder):
                stage.start_waiting(lock)
                starving.enter_context(starved(stage, stage.waiter.pid))
            start = time.monotonic_ns()
            time.sleep(2 * SECONDS)
            starved_ns = time.monotonic_ns() - start
        stage.seen()
    row = row_for(trace.report, lock)
    expect_near(row["runqueue_ns"], starved_ns, 0.15, row)


@noisy
def test_lock_manager_does_not_blame_waiters(cluster):
    """Nothing sleeps with one of these locks held, so a sleeping "holder" was only waiting."""
    with cluster.load("lock-manager", 32):
        trace = Trace(cluster, "-d", 2)
        trace.finish(None)
        backends = cluster.pgbench_backends()
    rows = [row for row in rows_named(trace.report, "LockManager") if row["waits"]]
    expect(total(rows, "waits") >= 20, rows)
    whole = {"wait_ns": total(rows, "wait_ns"),
             "holders": [holder for row in rows for holder in row["holders"]]}
    assert named_pids(whole) <= set(backends)
    expect(share(whole, state="sleeping") <= 0.05, share(whole, state="sleeping"))
    expect(share(whole, state="preempted") > share(whole, state="sleeping"), whole)


@noisy
def test_holders_in_the_servers_own_sections(cluster):
    with cluster.load("wal-insert-spin", min(8 * len(CPUS), 90)):
        trace = Trace(cluster, "-d", 2)
        trace.finish(None)
        backends = cluster.pgbench_backends()
    row = max(rows_at_site(trace.report, "GetXLogInsertRecPtr"), key=lambda row: row["wait_ns"])
    assert named_pids(row) <= set(backends)
    # The section is a few instructions long, so only a holder without a CPU makes others sleep.
    # Most of their time is still unknown: they sleep on after the lock is free.
    expect(row["sleeps"] and share(row, state="preempted") > 2 * share(row, state="running"),
           {state: share(row, state=state) for state in ("preempted", "running")})


@noisy
def test_text_says_it_in_words(stage):
    with Trace(stage, format="text") as trace:
        wait_in(stage, stage.lock("spinlock"), "stopped", spins_per_delay=SLEEP_NEVER)
    expect(re.search(r"(8\d|9\d|100)% of this wait, the holder was stopped", trace.output),
           trace.output)
