# SPDX-License-Identifier: MIT
"""Stages one wait of every kind under one trace, and compares the report with what happened.

Run as `python3 -m tests.trace.known_waits [known_waits.so]`, it checks counts and not times. That
suits an emulated guest, which needs neither pytest nor a compiler.
"""

import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterable, Optional

from tests.binary.processor import IS_ARM64
from tests.harness import default_build

from .stage import SLEEP_NEVER, SLEEP_SOMETIMES, SLEEP_SOON, STRETCH, Lock, Seen, Stage
from .timing import check_time, stolen_ticks
from .tracer import UNGUARDED, Json, Trace, row_for, rows_named

SECONDS = 0.012 * STRETCH

# For each case: the kind of lock, the arguments of Stage.contend(), and the mode to be reported.
CASES: dict[str, tuple[str, dict[str, Any], Optional[str]]] = {
    "spinlock-sleeps": ("spinlock", {}, None),
    "spinlock-spins": ("spinlock", {"spins_per_delay": SLEEP_NEVER}, None),
    "spinlock-spins-and-sleeps": ("spinlock", {"spins_per_delay": SLEEP_SOMETIMES}, None),
    "spinlock-lost-exchange": ("spinlock", {"way": "losing"}, None),
    "lwlock-exclusive": ("lwlock", {"manner": "shared"}, "exclusive"),
    "lwlock-shared": ("lwlock", {"way": "shared"}, "shared"),
    "lwlock-or-wait": ("lwlock", {"way": "or_wait"}, "until_free"),
    "lwlock-for-var": ("lwlock", {"way": "for_var"}, "until_free"),
    "lwlock-dynamic-tranche": ("dynamic", {}, "exclusive"),
    "lwlock-built-in-partition": ("predicate", {}, "exclusive"),
    "content-exclusive": ("content", {"manner": "shared"}, "exclusive"),
    "content-shared": ("content", {"way": "shared"}, "shared"),
    "content-share-exclusive": ("content", {"way": "share_exclusive"}, "share_exclusive"),
    "buffer-header": ("buffer_header", {}, None),
    "wait-list": ("wait_list", {}, None),
}
# There every turn loses an exchange, so the fault that stages the loss would come too early.
if IS_ARM64:
    del CASES["spinlock-lost-exchange"]
LWLOCK_NAMES = {"lwlock": "known_waits", "dynamic": "known_waits dynamic",
                "predicate": "PredicateLockManager", "content": "BufferContent"}
GROUP_SIZE = 4

# What the stack holds before a call of s_lock: a count that could be true, and one that could not.
GARBAGE = (1, 22068)


@dataclass
class Group:
    """Backends that commit together. One waits for the LWLock; the rest wait for that one."""

    leader_event: str
    follower_event: str
    at_least_ns: int
    at_most_ns: int


def _commit_as_group(stage: Stage, kind: str) -> tuple[int, int]:
    sessions = [stage.session() for _ in range(GROUP_SIZE)]
    for session in sessions:
        session.query("BEGIN; SELECT txid_current()")
    with stage.held(stage.lock(kind)):
        first = time.monotonic_ns()
        for session in sessions:
            session.send("COMMIT")
            stage.await_semaphore(session)
        start = time.monotonic_ns()
        time.sleep(SECONDS)
        at_least = time.monotonic_ns() - start
    for session in sessions:
        session.receive()
    return at_least, time.monotonic_ns() - first


class KnownWaits:
    """Each case happens `repeats` times, each time on a lock of its own.

    `options` are for pgstall.
    """

    # Such a server's loop leaves the waiter no count of its last spins to read.
    spins_in_register = False
    # The basic tracer, which old kernels get, seeks none.
    has_holders = True

    def __init__(self, stage: Stage, repeats: int, *options: str, cases: Iterable[str] = CASES):
        self.waits: dict[str, list[tuple[Lock, Seen]]] = {case: [] for case in cases}
        self.stolen_ticks = dict.fromkeys(self.waits, 0)
        proc_array_event = f"Proc{'a' if stage.build.major >= 17 else 'A'}rrayGroupUpdate"
        self.major, self.holder = stage.build.major, stage.holder.pid
        staged = [(case, stage.lock(CASES[case][0]), CASES[case][1])
                  for case in list(self.waits) * repeats]
        self.free = [stage.lock("spinlock") for _ in GARBAGE]
        with Trace(stage, *options) as trace:
            for case, lock, how in staged:
                before = stolen_ticks()
                self.waits[case].append((lock, stage.contend(lock, SECONDS, **how)))
                self.stolen_ticks[case] += stolen_ticks() - before
            for lock, garbage in zip(self.free, GARBAGE):
                assert stage.waiter.value(f"SELECT take_free({lock}, {garbage})") == "0"
            self.groups = [
                Group("ProcArray", proc_array_event, *_commit_as_group(stage, "proc_array")),
                Group("XactSLRU", "XactGroupUpdate", *_commit_as_group(stage, "xact"))]
        self.report = trace.report

    def rows(self, case: str) -> list[tuple[Lock, Seen, Json]]:
        return [(lock, seen, row_for(self.report, lock)) for lock, seen in self.waits[case]]

    def check_counts(self, case: str, emulated: bool = False) -> None:
        for lock, seen, row in self.rows(case):
            context = (case, lock, seen, row)
            # Emulated, the handler that stages the loss runs so long that the waiter seems to have
            # moved on, and the rest of its wait is counted as a lower bound.
            rest = row["lower_bound_waits"] if emulated and "lost" in case else 0
            # So does a pause of the emulator, in a loop that has a probe only at its sleep.
            if emulated and lock.kind in ("buffer_header", "wait_list"):
                assert 1 <= row["waits"] <= row["sleeps"], context
                rest = row["waits"] - 1
            assert seen.waited and (row["waits"] - rest, row["open_waits"]) == (1, 0), context
            if lock.kind == "spinlock":
                assert (row["kind"], row["name"]) == ("spinlock", lock.spinlock_name), row
                assert row["site"] == {"function": "wait_spinning", "file": "wait.c",
                                       "line": seen.line}, context
                assert row["sleeps"] == seen.sleeps, context
                if self.spins_in_register:
                    per_sleep = CASES[case][1].get("spins_per_delay", SLEEP_SOON)
                    assert row["spins"] and row["spins"] // per_sleep == seen.sleeps, context
                else:
                    assert row["spins"] == seen.spins, context
                assert row["lower_bound_waits"] == rest, context
            elif lock.kind in LWLOCK_NAMES:
                assert (row["kind"], row["name"]) == ("lwlock", LWLOCK_NAMES[lock.kind]), context
                alone = lock.kind in ("dynamic", "content")
                assert row["partition"] == (None if alone else lock.number), row
                mode = CASES[case][2]
                assert row["modes"][mode.removeprefix("share_") if mode and self.major < 19
                                    else mode] == 1, context
                if self.has_holders:
                    assert {each["pid"] for each in row["holders"]} - {None} == {self.holder}, row
                assert (row["page"] or {}).get("block") == (
                    lock.number if lock.kind == "content" else None), row
                assert (row["spins"], row["sleeps"], row["lower_bound"]) == (None, 1, False), row
            else:
                assert (row["kind"], row["lower_bound"]) == (lock.kind, True), context
                assert row["name"].startswith("known_waits" if lock.kind == "wait_list"
                                              else "Buffer Descriptors+"), context
                # A sleep that is over before the kernel gets to it is no context switch.
                assert row["sleeps"] >= 1 and abs(row["sleeps"] - seen.switches) <= 2, context

    def check_times(self, case: str) -> None:
        """The median wait must be within 5% of the waiter's clocks, in all and off a CPU."""
        rows = self.rows(case)
        for _, seen, row in rows:
            assert seen.wall_ns >= 10e6 and row["max_ns"] == row["wait_ns"] <= seen.wall_ns, rows
        # Each error is beyond the 5% that its own wait allows.
        short = [seen.wall_ns - row["wait_ns"] - 0.05 * seen.wall_ns for _, seen, row in rows]
        off_cpu = [abs(row["sleep_ns"] - (seen.wall_ns - seen.cpu_ns)) - 0.05 * seen.wall_ns
                   for _, seen, row in rows]
        for what, errors in ("length", short), ("time off a CPU", off_cpu):
            check_time(max(statistics.median(errors), 0), 0, 0, (f"error in {what}", case, rows))

    def check_free_spinlocks(self) -> None:
        for lock in self.free:
            row = row_for(self.report, lock)
            assert (row["waits"], row["spins"], row["sleeps"]) == (1, 0, 0), row
            assert row["site"]["file"].endswith("/odd_counts.c"), row

    def check_groups(self) -> None:
        for group in self.groups:
            [row] = rows_named(self.report, group.follower_event, "group_update")
            assert row["waits"] == GROUP_SIZE - 1, row
            assert group.at_least_ns <= row["wait_ns"] / row["waits"] <= group.at_most_ns, row
            assert any(row["waits"] for row in rows_named(self.report, group.leader_event))

    def check_nothing_is_lost(self) -> None:
        # These waits give a sampling window no work to scale by.
        lost = {name: count for name, count in self.report["lost"].items()
                if count and not name.startswith("hot_")}
        assert not lost, lost


def main() -> None:
    build = default_build()
    assert build, "there is no PostgreSQL to run"
    with Stage(build, library=Path(sys.argv[1]) if sys.argv[1:] else None) as stage:
        # Emulated, the probes cost far more than the guard allows.
        known = KnownWaits(stage, 1, *UNGUARDED)
    for case in CASES:
        known.check_counts(case, emulated=True)
    known.check_free_spinlocks()
    known.check_groups()
    known.check_nothing_is_lost()
    print(f"the counts of {len(CASES) + len(known.groups)} kinds of wait are right")


if __name__ == "__main__":
    main()
