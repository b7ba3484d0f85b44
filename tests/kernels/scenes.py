# SPDX-License-Identifier: MIT
"""Stages what each fallback must get right, and compares pgstall with the backends' own accounts.

A guest runs it as `python3 -m tests.kernels.scenes known_waits.so`, without pytest or a compiler.
It then prints the features that doctor says are missing.
"""

import re
import signal
import sys
import time
from pathlib import Path

from tests.blockers.scene import blockers, lock_in, pids
from tests.harness import Session, default_build, run, wait_until
from tests.trace.known_waits import CASES, KnownWaits
from tests.trace.scheduling import stopped
from tests.trace.stage import Stage, await_next_sleep, await_state
from tests.trace.tracer import PGSTALL, UNGUARDED, Json, Trace, row_for, rows_named, total

FULL_TRACER = {"task-storage", "task-registers", "atomics", "attach-cookies"}
VARIABLE = "PGSTALL_KERNEL_LACKS"
# What those releases lack, as that takes it.
AS_5_15 = "remote-reads,switch-state,map-allocator,iterator-filter,task-lookup,uprobe-links"
AS_5_10 = f"{AS_5_15},task-storage,task-registers,atomics,attach-cookies,timers"
NAPS = 20
FUTEX = "202"  # on x86-64


class OldStage(Stage):
    """Before Linux 5.16, /proc/PID/wchan is 0 unless the kernel has frame pointers."""

    def await_semaphore(self, session: Session) -> None:
        wait_until(lambda: Path(f"/proc/{session.pid}/syscall").read_text().split()[0] == FUTEX,
                   "a backend to sleep on its semaphore", period=0.0005)


def lacking_features(stage: Stage) -> set[str]:
    said = run([PGSTALL, "doctor", "-p", stage.pid], timeout=300).stdout
    assert max(map(len, said.splitlines())) <= 100, said
    return set(re.findall(r"^n/a +(?:kernel lacks|told to lack) ([\w-]+): \w", said, re.M))


def _event(report: Json, name: str) -> Json:
    rows: list[Json] = [row for row in report["wait_events"] if row["name"] == name]
    assert len(rows) == 1, (name, report["wait_events"])
    return rows[0]


def check_known_waits(stage: Stage, basic: bool, emulated: bool = False) -> KnownWaits:
    """One wait of every kind, with every count exact."""
    known = KnownWaits(stage, 1, *UNGUARDED)
    known.has_holders = not basic
    for case in CASES:
        known.check_counts(case, emulated)
    known.check_free_spinlocks()
    known.check_groups()
    known.check_nothing_is_lost()
    missing = {gap["what"] for gap in known.report["unavailable"]}
    assert ("holders" in missing) == basic, missing
    for name in ("section_faults", "profile"):
        assert (known.report[name] is None) == basic, name
    for row in known.report["locks"] if basic else []:
        assert [row[name] for name in ("holders", "lock_tags", "backoff_ns", "held_ns", "acquires",
                                       "under_floor_waits")] == [None] * 6, row
    return known


def check_what_began_before_the_trace(stage: Stage, basic: bool) -> None:
    """No hook sees these begin, so they are known only from other processes' memory."""
    queued, spinlock, lwlock = (stage.lock(kind) for kind in ("dynamic", "spinlock", "lwlock"))
    sleeper, keeper, queuer, idler, latecomer = (stage.session() for _ in range(5))
    sleeper.send("SELECT pg_sleep(1000)")
    wait_until(lambda: stage.sql(f"SELECT wait_event FROM pg_stat_activity"
                                 f" WHERE pid = {sleeper.pid}") == "PgSleep", "pg_sleep")
    with (stage.held(queued, "slumbering", keeper), stage.held(lwlock, "slumbering", idler),
          stage.held(spinlock, "calling"), stopped(idler.pid), stopped(stage.holder.pid)):
        stage.start_waiting(queued, waiter=queuer)
        trace = Trace(stage, "-i", "200ms", *UNGUARDED)
        stage.start_waiting(lwlock, waiter=latecomer)
        stage.start_waiting(spinlock)
        since = time.monotonic_ns()
        time.sleep(0.1)
        trace.await_reports(2)
        stopped_ns = time.monotonic_ns() - since
    with trace:
        seen = [stage.seen(waiter) for waiter in (queuer, latecomer, stage.waiter)]
    stage.sql(f"SELECT pg_terminate_backend({sleeper.pid})")

    for report in trace.reports:
        row = _event(report, "PgSleep")
        assert (row["open"], row["waits"]) == (1, 0), row
        assert abs(row["ns"] - report["seconds"] * 1e9) < 2000, (row, report["seconds"])
    assert total(rows_named(trace.reports[0], "known_waits dynamic"), "open_waits") == 1
    [row] = [row for report in trace.reports for row in rows_named(report, "known_waits dynamic")
             if row["waits"]]
    assert (row["waits"], row["lower_bound"]) == (1, True), row
    assert stopped_ns <= row["wait_ns"] <= seen[0].wall_ns, row
    for lock, holder, wait in (lwlock, idler, seen[1]), (spinlock, stage.holder, seen[2]):
        [row] = [row for report in trace.reports for row in report["locks"]
                 if row["address"] == hex(lock.address) and row["waits"]]
        assert row["waits"] == 1 and stopped_ns <= row["wait_ns"] <= wait.wall_ns, row
        if not basic:
            shares = [share for share in row["holders"]
                      if (share["pid"], share["state"]) == (holder.pid, "stopped")]
            assert total(shares, "wait_ns") + row["runqueue_ns"] >= 0.9 * stopped_ns, row


def check_sleeps(stage: Stage) -> None:
    """Naps are counted by their event, and signals do not split a wait, which has its user."""
    def disturb() -> None:
        for _ in range(3):
            await_next_sleep(stage.waiter.pid, signal.SIGUSR1)
            stage.await_semaphore(stage.waiter)

    lock = stage.lock("lwlock")
    with Trace(stage, "--by", "user", *UNGUARDED) as trace:
        start = time.monotonic_ns()
        with stage.session() as newcomer:
            newcomer.query(f"SELECT pg_sleep(0.005) FROM generate_series(1, {NAPS})")
        at_most_ns = time.monotonic_ns() - start
        seen = stage.contend(lock, meanwhile=disturb)
        await_state(stage.waiter.pid, "S")
    row = _event(trace.report, "PgSleep")
    # pg_sleep goes round again if the timer was early by its own clock.
    assert NAPS <= row["waits"] <= 2 * NAPS and row["open"] == 0, row
    assert NAPS * 2_000_000 <= row["ns"] <= at_most_ns, row
    row = row_for(trace.report, lock)
    assert seen.switches > 3 and (row["waits"], row["lower_bound"]) == (1, False), row
    [group] = [group for group in trace.report["groups"] if group["waits"]]
    assert str(group["user_oid"]) == "10", group


def check_blockers(stage: Stage) -> None:
    """A spinlock's holder is known only from its registers."""
    lock = stage.lock("spinlock")
    with stage.held(lock, "running"), stopped(stage.holder.pid):
        stage.start_waiting(lock)
        with stopped(stage.waiter.pid):
            found = lock_in(blockers(stage.pid), lock)
    stage.seen()
    assert [(holder["pid"], holder["state"]) for holder in found["holders"]] == [
        (stage.holder.pid, "stopped")], found
    assert pids(found["waiters"]) == [stage.waiter.pid], found


def main(library: str) -> None:
    build = default_build()
    assert build, "there is no PostgreSQL to run"
    with OldStage(build, {}, Path(library)) as stage:
        lacking = lacking_features(stage)
        basic = bool(lacking & FULL_TRACER)
        print(*sorted(lacking), flush=True)
        check_blockers(stage)
        check_known_waits(stage, basic, emulated=True)
        check_what_began_before_the_trace(stage, basic)
        check_sleeps(stage)


if __name__ == "__main__":
    main(*sys.argv[1:])
