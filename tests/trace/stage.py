# SPDX-License-Identifier: MIT
"""A cluster with the known_waits extension, on which a test stages lock waits."""

import contextlib
import json
import mmap
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, Optional

from tests.binary.processor import IS_ARM64
from tests.harness import TOP, Build, Cluster, Session, wait_until

EXTENSION = TOP / "tests/extension"

# As in known_waits.h.
CUE_NONE, CUE_HOLDING, CUE_WAITING, CUE_ROBBED = range(4)
LOCK_COUNT = 64
CROWD_COUNT = 100000

# An emulator pauses for many milliseconds, so its guest makes waits this many times as long.
STRETCH = int(os.environ.get("PGSTALL_STRETCH", 1))

# Values of spins_per_delay. On arm64 before PostgreSQL 18, every turn meets a probe.
SLEEP_SOON = 10 if IS_ARM64 else 100
SLEEP_SOMETIMES = 300 if IS_ARM64 else 100_000
SLEEP_NEVER = 2**31 - 1

_KINDS = ["spinlock", "lwlock", "dynamic", "hostile", "predicate", "proc_array", "xact",
          "wait_list", "buffer_header"]

_FUNCTIONS = {
    "unlock(text, int)": "void",
    "address_of(text, int)": "bigint",
    "hold(text, int, text)": "void",
    "fault(text, int, int)": "void",
    "pretend(text, int)": "void",
    "post_semaphore(int)": "void",
    "sleep_unprobed(int)": "void",
    "take_free(text, int, int)": "int",
    "overstate_sleeps(text, int)": "void",
    "understate_spins()": "void",
    "wait_for(text, int, text, int)": "text",
    "spin_on_crowd(int, int)": "void",
    "spin_with_hostile_sites()": "void",
    "serve_volleys(int)": "void",
    "return_volleys(int)": "bigint",
    "acquire(text, int, int)": "void",
    "look_up(text, int)": "bigint",
}


@dataclass(frozen=True)
class Lock:
    """`kind` is a word that target_of() in shared.c knows."""

    kind: str
    number: int
    address: int

    def __str__(self) -> str:
        return f"'{self.kind}', {self.number}"

    @property
    def spinlock_name(self) -> str:
        return f"known_waits+{self.number * (4 if IS_ARM64 else 1)}"


@dataclass(frozen=True)
class Seen:
    """A wait as the waiter measured it. `spins`, `sleeps` and `line` are for spinlocks.

    `begin_ns` is on the clock of time.monotonic_ns().
    """

    waited: int
    spins: int
    sleeps: int
    line: int
    wall_ns: int
    cpu_ns: int
    tsc: int
    faults: int
    switches: int
    runqueue_ns: int
    begin_ns: int


def task_state(pid: int) -> str:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def cpu_ns(pid: int) -> int:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])


def runqueue_ns(pid: int) -> int:
    """A stay on the run queue is added only when it ends."""
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[1])


def sleeps_so_far(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0])


def await_state(pid: int, state: str) -> None:
    wait_until(lambda: task_state(pid) == state, f"state {state} of pid {pid}", period=0.0005)


def await_next_sleep(pid: int, number: Optional[int] = None) -> None:
    """Returns once the process has begun another sleep. The signal `number` ends this one."""
    before = sleeps_so_far(pid)
    if number:
        os.kill(pid, number)
    wait_until(lambda: sleeps_so_far(pid) > before, f"pid {pid} to sleep again", period=0.0005)


class Stage(Cluster):
    """Backends take their cues from a mapped file, so a step needs no lock and no timing."""

    def __init__(self, build: Build, settings: Optional[Mapping[str, object]] = None,
                 library: Optional[Path] = None, **options: Any):
        """`library` is a known_waits.so, where there is no compiler. `options` are Cluster's."""
        if library:
            build.install(library)
        else:
            build.build_extension(EXTENSION)
        # A huge page could not be write-protected, and the writer would lock buffer headers.
        super().__init__(build, {"shared_preload_libraries": "known_waits", "huge_pages": "off",
                                 "bgwriter_lru_maxpages": 0, "wal_level": "minimal",
                                 "max_wal_senders": 0, **(settings or {})}, **options)
        with open(self.data_dir / "cues", "w+b") as file:
            file.truncate(4 << 20)
            self.cues = mmap.mmap(file.fileno(), 0)
        (self.data_dir / "cues").chmod(0o666)
        self._numbers: dict[str, int] = {}
        self.holder = self.session()
        for signature, result in _FUNCTIONS.items():
            self.holder.query(f"CREATE FUNCTION {signature} RETURNS {result}"
                              " AS 'known_waits' LANGUAGE C STRICT")
        self._addresses = {
            (kind, int(number)): int(address) for kind, number, address in self.holder.query(
                f"SELECT kind, n, address_of(kind, n) FROM unnest(ARRAY{_KINDS}) kind,"
                f" generate_series(0, {LOCK_COUNT - 1}) n")}
        self.waiter = self.session()

    def __enter__(self) -> "Stage":
        return self

    def lock(self, kind: str, number: Optional[int] = None) -> Lock:
        """By default, one that no test has had yet."""
        if number is None:
            pool = "lwlock" if kind == "wait_list" else kind
            number = self._numbers[pool] = self._numbers.get(pool, -1) + 1
        if kind == "content":
            return Lock(kind, number, self._content_lock(number))
        return Lock(kind, number, self._addresses[kind, number])

    def _content_lock(self, block: int) -> int:
        """Nothing evicts the page from its buffer, and both sides learn the table's name now."""
        self.holder.query("CREATE TABLE IF NOT EXISTS pages WITH (fillfactor = 10,"
                          " autovacuum_enabled = off) AS SELECT repeat('x', 1000)"
                          f" FROM generate_series(1, {LOCK_COUNT})")
        query = f"SELECT address_of('content', {block})"
        self.waiter.query(query)
        return int(self.holder.value(query))

    def await_cue(self, session: Session, cue: int) -> None:
        wait_until(lambda: self.cues[session.pid] == cue, f"cue {cue}", period=0.0005)

    def await_semaphore(self, session: Session) -> None:
        wait_until(lambda: "futex" in Path(f"/proc/{session.pid}/wchan").read_text(),
                   "a backend to sleep on its semaphore", period=0.0005)

    @contextlib.contextmanager
    def held(self, lock: Lock, manner: str = "sleeping",
             holder: Optional[Session] = None) -> Iterator[None]:
        """Manners: sleeping (in naps of 1 ms), slumbering (100 ms), running; for LWLocks shared;
        for spinlocks calling, calling_back, faulting.
        """
        holder = holder or self.holder
        holder.send(f"SELECT hold({lock}, '{manner}')")
        self.await_cue(holder, CUE_HOLDING)
        try:
            yield
        finally:
            self.let_go(holder)
            holder.receive()

    def let_go(self, holder: Session) -> None:
        """The holder releases its lock as soon as it runs."""
        self.cues[holder.pid] = CUE_NONE

    def start_waiting(self, lock: Lock, way: str = "exclusive", spins_per_delay: int = SLEEP_SOON,
                      waiter: Optional[Session] = None) -> None:
        """Returns once the waiter is asleep or well into its spinning.

        Ways: exclusive, shared; or_wait, for_var (LWLocks); share_exclusive (content locks, which
        have that mode from 19); losing, dozing, unmapped (spinlocks).
        """
        session = waiter or self.waiter
        session.send(f"SELECT wait_for({lock}, '{way}', {spins_per_delay})")
        self.await_cue(session, CUE_WAITING)
        enough = cpu_ns(session.pid) + 8_000_000
        wait_until(lambda: cpu_ns(session.pid) > enough if spins_per_delay == SLEEP_NEVER
                   else task_state(session.pid) == "S", "the wait to begin", period=0.0005)

    def seen(self, waiter: Optional[Session] = None) -> Seen:
        """Waits for the end of the wait."""
        return Seen(**json.loads((waiter or self.waiter).receive()[0][0]))

    def contend(self, lock: Lock, seconds: float = 0.02, manner: str = "sleeping",
                meanwhile: Optional[Callable[[], object]] = None, **waiting: Any) -> Seen:
        """One whole wait of at least `seconds`. `waiting` is for start_waiting()."""
        waiter = waiting.get("waiter", self.waiter)
        is_robbed = waiting.get("way") in ("losing", "dozing")
        with self.held(lock, manner):
            self.start_waiting(lock, **waiting)
            if is_robbed:
                os.kill(waiter.pid, signal.SIGRTMAX)
            if meanwhile:
                meanwhile()
            time.sleep(seconds)
        if is_robbed:
            self.await_cue(waiter, CUE_ROBBED)
            await_state(waiter.pid, "S")
            time.sleep(seconds)
            self.holder.query(f"SELECT unlock({lock})")
        return self.seen(waiter)
