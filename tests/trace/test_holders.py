# SPDX-License-Identifier: MIT
"""Who held the lock, and in what state. That the shares add up is checked in every report."""

import contextlib
import re
import time
from dataclasses import dataclass

import pytest

from tests.harness import run, wait_until
from tests.production.resources import map_named

from .scheduling import (CPUS, check_starvation, favoured, jostled, prompt, starve_on_waking,
                         starved, stopped, throttled)
from .stage import (CUE_HOLDING, SLEEP_NEVER, SLEEP_SOON, STRETCH, Lock, Seen, Stage,
                    await_next_sleep, await_state, cpu_ns, runqueue_ns, task_state)
from .timing import check_length, repeats_if_stolen
from .tracer import UNGUARDED, Trace, is_for, row_for, rows_at_site, rows_named, total

SECONDS = 0.1 * STRETCH
SPIN_NS = 60_000_000 * STRETCH


@contextlib.contextmanager
def blocked(stage, pid):
    """Whenever it wakes, it has a CPU at once, and so is never preempted."""
    with prompt(pid):
        wait_until(lambda: task_state(pid) in "SD", "the holder to block", period=0.0005)
        yield


# The holder's manner, what is done to it once it has the lock, and the state to be reported.
SITUATIONS = {
    "running": ("running", lambda stage, pid: favoured(pid), "running"),
    "preempted": ("running", starved, "preempted"),
    "throttled": ("running", lambda stage, pid: throttled(pid), "throttled"),
    "stopped": ("running", lambda stage, pid: stopped(pid), "stopped"),
    "faulting": ("faulting", blocked, "faulting"),
    "sleeping": ("slumbering", blocked, "sleeping"),
    "preempted-in-call": ("calling", starved, "preempted"),
    "stopped-in-call": ("calling", lambda stage, pid: stopped(pid), "stopped"),
}


@dataclass(frozen=True)
class Staged:
    """For at least `sure_ns` of the wait, the holder was in `state` and the waiter could tell.

    For at most `unsure_ns` more, the lock was held in whatever state.
    """

    seen: Seen
    state: str
    sure_ns: int
    unsure_ns: int


def wait_in(stage, lock, situation, spins_per_delay=SLEEP_SOON):
    manner, treatment, state = SITUATIONS[situation]
    holder, waiter = stage.holder.pid, stage.waiter.pid
    spins = spins_per_delay == SLEEP_NEVER
    is_inferred = state == "running" and lock.kind == "spinlock"
    # The holder's own account of the time that it spent in another state.
    astray_ns = runqueue_ns if state == "running" else cpu_ns
    with contextlib.ExitStack() as priorities:
        if not spins:
            priorities.enter_context(prompt(waiter))
        with stage.held(lock, manner), treatment(stage, holder):
            before = astray_ns(holder)
            stage.start_waiting(lock, spins_per_delay=spins_per_delay)
            if is_inferred and spins:
                # A waiter can tell only while it has a CPU itself.
                enough = cpu_ns(waiter) + SPIN_NS
                wait_until(lambda: cpu_ns(waiter) >= enough, "the waiter to spin")
            else:
                time.sleep(SECONDS)
            until = time.monotonic_ns()
            if is_inferred and not spins:
                # Only by spinning in vain after a sleep does a waiter show that the lock was held.
                await_next_sleep(waiter)
            astray = astray_ns(holder) - before
            stage.let_go(stage.holder)
            # A holder that loses its CPU between the release and the wake-up is forgotten.
            if state in ("preempted", "stopped"):
                priorities.enter_context(prompt(holder))
            elif state == "running":
                await_state(holder, "S")
        released = time.monotonic_ns()
        seen = stage.seen()
    sure_ns = until - seen.begin_ns
    if is_inferred:
        sure_ns = max(sure_ns - seen.runqueue_ns, SPIN_NS if spins else 0)
    sure_ns -= astray
    return Staged(seen, state, sure_ns, released - seen.begin_ns - sure_ns)


def blamed_ns(row, **wanted):
    return total((holder for holder in row["holders"] if wanted.items() <= holder.items()),
                 "wait_ns")


def assert_blamed(row, staged, pid):
    context = staged, row["holders"]
    assert blamed_ns(row, state=staged.state, pid=pid) >= 0.9 * staged.sure_ns > 0, context
    otherwise_ns = (blamed_ns(row) - blamed_ns(row, state=staged.state)
                    - blamed_ns(row, state="unknown"))
    assert otherwise_ns <= 0.1 * staged.sure_ns + staged.unsure_ns, context


def share(row, **wanted):
    return blamed_ns(row, **wanted) / row["wait_ns"]


def assert_not_running_before(row, seen, continued):
    assert blamed_ns(row, state="running") <= seen.begin_ns + seen.wall_ns - continued, (seen, row)


def named_pids(row):
    return {holder["pid"] for holder in row["holders"]} - {None}


@pytest.mark.parametrize("situation", SITUATIONS)
def test_spinlock_holder(stage, situation):
    locks = {stage.lock("spinlock"): spins for spins in (SLEEP_NEVER, SLEEP_SOON)}
    with Trace(stage) as trace:
        waits = {lock: wait_in(stage, lock, situation, spins) for lock, spins in locks.items()}
    for lock, staged in waits.items():
        row = row_for(trace.report, lock)
        assert named_pids(row) <= {stage.holder.pid}, row
        assert all(holder["pid"] is None for holder in row["holders"]
                   if holder["state"] == "running"), row
        assert_blamed(row, staged, None if staged.state == "running" else stage.holder.pid)


def test_holders_on_every_build(each_build):
    with Stage(each_build.stripped) as stage:
        locks = [stage.lock(kind) for kind in ("spinlock", "lwlock", "content")]
        napped = stage.lock("spinlock")
        with Trace(stage) as trace:
            waits = {lock: wait_in(stage, lock, "stopped",
                                   SLEEP_NEVER if lock.kind == "spinlock" else SLEEP_SOON)
                     for lock in locks}
            # This one is found by unwinding through libc.
            waits[napped] = wait_in(stage, napped, "sleeping", SLEEP_NEVER)
    for lock, staged in waits.items():
        assert_blamed(row_for(trace.report, lock), staged, stage.holder.pid)


def test_stopped_holder_of_one_spinlock_is_not_blamed_for_another(stage):
    other, lock = stage.lock("spinlock"), stage.lock("spinlock")
    with stage.session() as bystander, Trace(stage) as trace:
        with stage.held(other, "running", holder=bystander), stopped(bystander.pid):
            staged = wait_in(stage, lock, "running", spins_per_delay=SLEEP_NEVER)
    row = row_for(trace.report, lock)
    assert bystander.pid not in named_pids(row) and share(row, state="stopped") == 0
    assert_blamed(row, staged, None)


def test_running_is_not_inferred_for_a_lock_with_an_unmapped_site(stage):
    lock = stage.lock("spinlock")
    with Trace(stage) as trace:
        stage.contend(lock, manner="running", way="unmapped", spins_per_delay=SLEEP_NEVER)
    assert share(row_for(trace.report, lock), state="running") == 0


def test_holder_stopped_in_a_callback_is_not_called_running(stage):
    lock = stage.lock("spinlock")
    with Trace(stage) as trace:
        with stage.held(lock, "calling_back"), stopped(stage.holder.pid):
            stage.start_waiting(lock, spins_per_delay=SLEEP_NEVER)
            time.sleep(SECONDS)
            stage.let_go(stage.holder)
            continued = time.monotonic_ns()
        seen = stage.seen()
    row = row_for(trace.report, lock)
    assert_not_running_before(row, seen, continued)


def test_holder_that_stopped_before_attach_is_not_called_running(stage):
    lock = stage.lock("spinlock")
    with stage.held(lock, "running"), stopped(stage.holder.pid):
        trace = Trace(stage)
        stage.start_waiting(lock, spins_per_delay=SLEEP_NEVER)
        time.sleep(SECONDS)
        continued = time.monotonic_ns()
    with trace:
        seen = stage.seen()
    row = row_for(trace.report, lock)
    assert_not_running_before(row, seen, continued)
    assert named_pids(row) <= {stage.holder.pid}, row


def test_holder_in_a_dynamic_segment_is_not_called_running(stage):
    address = stage.waiter.value("SELECT address_of('segment_spinlock', 0)")
    assert address != stage.holder.value("SELECT address_of('segment_spinlock', 0)")
    lock = Lock("segment_spinlock", 0, int(address))
    with Trace(stage) as trace:
        wait_in(stage, lock, "stopped", SLEEP_NEVER)
    assert {holder["state"] for holder in row_for(trace.report, lock)["holders"]} == {"unknown"}


def test_a_lost_holder_is_not_called_running(stage):
    """The lock's history is evicted while its holder is away."""
    lock = stage.lock("spinlock")
    with Trace(stage) as trace:
        with stage.held(lock, "running"), stopped(stage.holder.pid):
            wait_until(lambda: not run(
                ["bpftool", "map", "delete", "id", map_named(trace.process.pid, "histories"),
                 "key", *lock.address.to_bytes(8, "little")], check=False).returncode, "a history")
            stage.start_waiting(lock, spins_per_delay=SLEEP_NEVER)
        stage.seen()
    assert share(row_for(trace.report, lock), state="running") == 0
    assert trace.report["lost"]["holder_table"] == 1


def test_sleep_after_the_release_is_marked(stage):
    lock = stage.lock("spinlock")
    with Trace(stage) as trace:
        wait_in(stage, lock, "stopped", SLEEP_SOON)
    row = row_for(trace.report, lock)
    assert 0 < row["backoff_ns"] < blamed_ns(row, pid=stage.holder.pid), row
    assert share(row, state="unknown") < 0.05, row


def test_faults_in_critical_sections(stage):
    lock = stage.lock("spinlock")
    stage.holder.query(f"SELECT fault({lock}, 1)")
    with Trace(stage) as trace:
        start = time.monotonic_ns()
        stage.holder.query(f"SELECT fault({lock}, 500)")
        at_most_ns = time.monotonic_ns() - start
    [row] = [row for row in trace.report["section_faults"] if is_for(row, lock)]
    assert (row["name"], row["faults"]) == (lock.spinlock_name, 500)
    assert 0 < row["time_ns"] < at_most_ns


@pytest.mark.parametrize("situation", ["running", "preempted", "throttled", "stopped", "sleeping"])
def test_lwlock_holder(stage, situation):
    lock = stage.lock("lwlock")
    with Trace(stage) as trace:
        staged = wait_in(stage, lock, situation)
    row = row_for(trace.report, lock)
    assert named_pids(row) <= {stage.holder.pid}, row
    assert_blamed(row, staged, stage.holder.pid)


@pytest.mark.parametrize("way", ["exclusive", "shared"])
@repeats_if_stolen
def test_slow_lwlock_holder_ahead_of_eight_waiters(stage, way):
    """Seven of the exclusive waiters are woken by the one before, which only waited too."""
    lock = stage.lock("lwlock")
    with contextlib.ExitStack() as stack:
        waiters = [stack.enter_context(stage.session()) for _ in range(8)]
        with Trace(stage) as trace:
            with stage.held(lock):
                for waiter in waiters:
                    stage.start_waiting(lock, way, waiter=waiter)
                time.sleep(SECONDS)
                until = time.monotonic_ns()
            waits = [stage.seen(waiter) for waiter in waiters]
    row = row_for(trace.report, lock)
    assert row["waits"] == 8, row
    held_ns = sum(until - seen.begin_ns for seen in waits)
    assert blamed_ns(row, pid=stage.holder.pid) >= 0.95 * held_ns, (waits, row)
    check_length(row["wait_ns"], waits, row["runqueue_ns"], row)


def test_blame_is_split_at_a_hand_over(stage):
    """The second holder waits for the first, and the waiter for both."""
    lock, now = stage.lock("lwlock"), time.monotonic_ns
    with stage.session() as second, Trace(stage) as trace:
        with stage.held(lock):
            asked = now()
            second.send(f"SELECT hold({lock}, 'sleeping')")
            stage.await_semaphore(second)
            stage.start_waiting(lock)
            both_wait = now()
            time.sleep(SECONDS)
            first_lets_go = now()
        stage.await_cue(second, CUE_HOLDING)
        second_holds = now()
        time.sleep(3 * SECONDS)
        second_lets_go = now()
        stage.let_go(second)
        second.receive()
        ended = now()
        stage.seen()
    row = row_for(trace.report, lock)
    assert row["waits"] == 2
    first_ns, second_ns = (blamed_ns(row, pid=holder.pid) for holder in (stage.holder, second))
    assert 2 * (first_lets_go - both_wait) <= first_ns <= 2 * (second_holds - asked), row
    assert second_lets_go - second_holds <= second_ns <= ended - first_lets_go, row


@repeats_if_stolen
def test_time_on_the_run_queue_is_shown_apart(stage):
    lock = stage.lock("lwlock")
    with Trace(stage) as trace:
        seen, starved_ns = starve_on_waking(stage, lock)
    check_starvation(row_for(trace.report, lock)["runqueue_ns"], seen, starved_ns)


def test_a_woken_waiter_without_a_cpu_holds_up_the_next(stage):
    """PostgreSQL wakes the second waiter only once the first has run."""
    lock = stage.lock("lwlock")
    with stage.session() as second, Trace(stage) as trace:
        with contextlib.ExitStack() as starving:
            with stage.held(lock):
                stage.start_waiting(lock)
                stage.start_waiting(lock, waiter=second)
                starving.enter_context(starved(stage, stage.waiter.pid))
            time.sleep(SECONDS)
        seen = stage.seen()
        stage.seen(second)
    row = row_for(trace.report, lock)
    assert blamed_ns(row, pid=stage.waiter.pid, state="preempted") >= 0.9 * seen.runqueue_ns > 0
    assert second.pid not in named_pids(row) and share(row, state="unknown") < 0.05, row


@pytest.mark.parametrize("loads", [
    {"wal-write": 12, "hot-page": 8, "wal-insert-spin": 4},
    pytest.param({"lock-manager": 32}, marks=pytest.mark.slow),
    pytest.param({"wal-insert-spin": 16}, marks=pytest.mark.slow)], ids="+".join)
def test_default_options_keep_holders_under_saturating_load(cluster, loads):
    def holders():
        return [holder for report in trace.reports_so_far() for row in report["locks"]
                for holder in row["holders"] or []]

    with contextlib.ExitStack() as stack:
        for workload, clients in loads.items():
            stack.enter_context(cluster.load(workload, clients))
        with Trace(cluster, "-i", "500ms") as trace, jostled():
            trace.await_reports(5)
            wait_until(lambda: total(holders(), "wait_ns") > 500e6, "half a second of waits")
    cluster.await_pgbench_exit()
    whole = {"holders": holders()}
    assert blamed_ns(whole, state="unknown") <= 0.1 * blamed_ns(whole), trace.errors


def gather(cluster, workload, clients, rows_of, field, enough):
    """Runs a load until a field of the chosen rows adds up to enough. Gives them as one row."""
    def rows():
        return [row for report in trace.reports_so_far() for row in rows_of(report) if row["waits"]]

    with cluster.load(workload, clients):
        # No other backend may come while the trace runs, or it could be among the holders.
        backends = cluster.pgbench_backends()
        with Trace(cluster, "-i", "250ms", *UNGUARDED) as trace, jostled():
            trace.await_reports(4)
            wait_until(lambda: total(rows(), field) >= enough, f"{enough} {field}", period=0.25)
    found = rows()
    cluster.await_pgbench_exit()
    whole = {"wait_ns": total(found, "wait_ns"),
             "holders": [holder for row in found for holder in row["holders"]]}
    return whole, set(backends)


def test_lock_manager_does_not_blame_waiters(cluster):
    """Nothing sleeps with one of these locks held, so a sleeping "holder" was only waiting."""
    whole, backends = gather(cluster, "lock-manager", 32,
                             lambda report: rows_named(report, "LockManager"), "waits", 500)
    shares = {state: share(whole, state=state) for state in ("preempted", "sleeping")}
    assert named_pids(whole) <= backends
    assert shares["sleeping"] <= 0.05 and shares["preempted"] > shares["sleeping"], shares


def test_holders_in_the_servers_own_sections(cluster):
    whole, backends = gather(cluster, "wal-insert-spin", min(8 * len(CPUS), 90),
                             lambda report: rows_at_site(report, "GetXLogInsertRecPtr"),
                             "sleeps", 200)
    shares = {state: share(whole, state=state) for state in ("preempted", "running")}
    assert named_pids(whole) <= backends
    # The section is a few instructions long, so only a holder without a CPU makes others sleep.
    assert shares["preempted"] > 2 * shares["running"], shares


def test_text_says_it_in_words(stage):
    with Trace(stage, "--verbose", format="text") as trace:
        staged = wait_in(stage, stage.lock("spinlock"), "stopped", SLEEP_NEVER)
    [percent] = re.findall(r"(\d+)% of this wait, the holder was stopped", trace.output)
    assert 90 * staged.sure_ns / staged.seen.wall_ns <= int(percent) <= 100, (staged, trace.output)
