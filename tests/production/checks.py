# SPDX-License-Identifier: MIT
"""What every command must get right about known waits, however the server is run."""

import contextlib
import os
import re
import signal
import time
from typing import Callable, Iterator, Optional

from tests.blockers.scene import blockers, lock_in, pids, stop_process
from tests.harness import run, scratch, wait_until
from tests.trace.known_waits import CASES, KnownWaits
from tests.trace.stage import Lock, Stage, task_state
from tests.trace.tracer import (PGSTALL, UNGUARDED, Json, Trace, row_for, rows_named,
                                table_named, total)

# A lost exchange is staged by protecting one page, which a huge page does not allow.
PORTABLE_CASES = [case for case in CASES if "lost" not in case]
ACQUIRES, LOOKUPS = 100, 200


@contextlib.contextmanager
def stalled(stage: Stage, lock: Lock) -> Iterator[None]:
    """The holder is stopped in libc, under the server's pg_usleep, under the extension."""
    with stage.held(lock, "slumbering"):
        wait_until(lambda: task_state(stage.holder.pid) == "S", "the holder to sleep")
        stop_process(stage.holder.pid)
        try:
            yield
        finally:
            stage.let_go(stage.holder)
            os.kill(stage.holder.pid, signal.SIGCONT)


class Rehearsal(KnownWaits):
    """Stages waits of each kind, stopped holders and hot calls, for the traces that are running."""

    def __init__(self, stage: Stage):
        self.major, self.holder = stage.build.major, stage.holder.pid
        self.waits = {}
        for case in PORTABLE_CASES:
            kind, options, _ = CASES[case]
            lock = stage.lock(kind)
            self.waits[case] = [(lock, stage.contend(lock, 0.012, **options))]
        self.stalled = [stage.lock("spinlock"), stage.lock("lwlock")]
        for lock in self.stalled:
            with stalled(stage, lock):
                stage.start_waiting(lock)
                time.sleep(0.02)
            stage.seen()
        self.hot = self.stalled[1]
        stage.sql(f"SELECT acquire({self.hot}, {ACQUIRES}), look_up('shared', {LOOKUPS})")

    def check(self, report: Json, emulated: bool = False) -> None:
        self.report = report
        for case in self.waits:
            self.check_counts(case, emulated)
        self.check_nothing_is_lost()
        for lock in self.stalled:
            row = row_for(report, lock)
            named = {(holder["pid"], holder["state"]) for holder in row["holders"] if holder["pid"]}
            assert row["waits"] == 1 and (self.holder, "stopped") in named, row
            assert {pid for pid, _ in named} == {self.holder}, row
        if report["hot"] == "exact":
            # Its holder and its waiter took it too.
            assert row_for(report, self.hot)["acquires"] == ACQUIRES + 2


def check_exact_trace(stage: Stage, meanwhile: Optional[Callable[[], object]] = None,
                      emulated: bool = False) -> Json:
    """`meanwhile` runs once the probes are attached, before anything waits."""
    with Trace(stage, "--hot", "exact") as trace:
        if meanwhile:
            meanwhile()
        rehearsal = Rehearsal(stage)
    rehearsal.check(trace.report, emulated)
    assert trace.report["server"]["pid"] == stage.pid
    assert table_named(trace.report, "known_waits shared")["lookups"] == LOOKUPS
    assert not [gap for gap in trace.report["unavailable"] if "cycles" not in gap["what"]]
    return trace.report


def check_sampled_trace(stage: Stage, meanwhile: Optional[Callable[[], object]] = None) -> None:
    """Windows see both hot functions. Their ratio, unlike either estimate, is free of timing."""
    script = scratch("script") / "script.sql"
    script.write_text(f"SELECT acquire({stage.lock('lwlock')}, 2), look_up('shared', 4);")

    def has_the_ratio(report: Json) -> bool:
        acquires = total(rows_named(report, "known_waits"), "acquires")
        lookups = total((table for table in report["hash_tables"]
                         if table["name"] == "known_waits shared"), "lookups")
        return acquires > 0 and 1.5 < lookups / acquires < 2.5

    with Trace(stage, "-i", "250ms", *UNGUARDED) as trace:
        if meanwhile:
            meanwhile()
        with stage.pgbench("-n", "-M", "prepared", "-T", 86400, "-f", script) as load:
            wait_until(lambda: load.process.poll() is not None
                       or any(map(has_the_ratio, trace.reports_so_far())), "a window",
                       period=0.05)
            assert load.process.poll() is None, stage.log()


def check_blockers(stage: Stage) -> Json:
    lwlock, spinlock = stage.lock("predicate"), stage.lock("spinlock")
    names = {lwlock: "PredicateLockManager", spinlock: f"known_waits+{spinlock.number}"}
    with stage.session() as keeper, stage.session() as sleeper:
        with stage.held(lwlock, holder=keeper), stalled(stage, spinlock):
            stage.start_waiting(lwlock, waiter=sleeper)
            stage.start_waiting(spinlock)
            report = blockers(stage.pid)
        stage.seen(sleeper)
        stage.seen()
    for lock, holder, waiter in ((lwlock, keeper, sleeper), (spinlock, stage.holder, stage.waiter)):
        found = lock_in(report, lock)
        assert (found["name"], pids(found["holders"]), pids(found["waiters"])) == (
            names[lock], [holder.pid], [waiter.pid]), found
    return report


def check_doctor(stage: Stage) -> str:
    """It can check its probes only while a backend is asleep for a lock."""
    lock = stage.lock("lwlock")
    with stage.held(lock):
        stage.start_waiting(lock)
        output = run([PGSTALL, "doctor", "-p", stage.pid]).stdout
    stage.seen()
    assert f"PostgreSQL {stage.build.version}, pid {stage.pid}" in output, output
    for file in ("postgres", "known_waits.so"):
        assert re.search(rf"critical sections mapped in {file}.*: [1-9]", output), output
    assert not [line for line in output.splitlines()
                if not line.startswith(("ok", "part")) and "cycles" not in line], output
    return output


def check_everything(stage: Stage, sampled: bool = True) -> None:
    check_exact_trace(stage)
    if sampled:
        check_sampled_trace(stage)
    check_blockers(stage)
    check_doctor(stage)
    assert "terminating any other active server processes" not in stage.log()
