# SPDX-License-Identifier: MIT
"""Clusters that run pg_oncpu, and the BPF provider that serves them."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, Optional

import pytest

from tests.harness import BUILD, TOP, Build, Session, scratch, spawn, stop, wait_until
from tests.oncpu.server import serving
from tests.trace.scheduling import stopped
from tests.trace.stage import CUE_HOLDING, EXTENSION, Lock, Stage

from .text import stopped_in

SOURCE = TOP / "user/pg_oncpu"
SQL_FILES = [*SOURCE.glob("*.control"), *SOURCE.glob("*.sql")]
TRIALS = TOP / "tests/pg_oncpu/trials"
COUNTERS = ("waits", "stock_waits", "spins", "lingers", "yields", "awaits", "back_offs")

_FUNCTIONS = {"count_up(int)": "bigint", "get_stuck(int, bigint)": "bigint",
              "write_pair(int)": "bigint", "read_pair(int)": "bigint", "lock_addresses()": "text"}


def build_pg_oncpu(build: Build) -> Path:
    """Installs it in the build's private copy, and returns the library."""
    if build.compiler == "musl-gcc":
        pytest.skip("Debian has no Capstone or elfutils for musl")
    return build.build_extension(SOURCE, f"ARCHIVE_DIR={BUILD}") / "pg_oncpu.so"


def build_libraries(build: Build) -> list[Path]:
    return [build_pg_oncpu(build), build.build_extension(TRIALS) / "trials.so",
            build.build_extension(EXTENSION) / "known_waits.so"]


def stats(session: Session) -> dict[str, Any]:
    """The view's row. Reading it also makes that backend a member of the table."""
    row: dict[str, Any] = json.loads(session.value("SELECT to_json(s) FROM pg_oncpu_stats s"))
    return row


class Provider:
    """`oncpu serve` on a private socket. It is not running until start()."""

    def __init__(self) -> None:
        self._socket = scratch("oncpu") / "socket"
        self.env = {"ONCPU_SOCKET": str(self._socket)}
        self.process: Optional["subprocess.Popen[str]"] = None
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> "Provider":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        self.process = self._stack.enter_context(serving(self._socket))

    def kill(self) -> None:
        """With SIGKILL, which leaves its clients a plausible table."""
        if self.process:
            self.process.kill()
        self._stack.close()

    @contextlib.contextmanager
    def lying(self, *arguments: object) -> Iterator[Callable[[], set[int]]]:
        """Has liar.c take the socket. The function gives the PIDs that have newly asked to join."""
        output = scratch("liar") / "output"
        with open(output, "w") as writing, open(output) as reading:
            liar = spawn([BUILD / "tests/pg_oncpu/liar", self._socket, *arguments], stdout=writing)
            try:
                wait_until(reading.readline, "the liar to listen")
                yield lambda: {int(pid) for pid in reading}
            finally:
                stop(liar)


class Trials(Stage):
    """A stage with the trials extension as well."""

    PRELOADED = "trials, known_waits"

    def __init__(self, build: Build, env: Mapping[str, str],
                 settings: Optional[Mapping[str, object]] = None, built: Optional[Path] = None):
        """`built` is a folder with the libraries, where compiling would be slow."""
        if built:
            build.install(*built.iterdir())
        else:
            build.build_extension(TRIALS)
        super().__init__(build, {"shared_preload_libraries": self.PRELOADED, **(settings or {})},
                         built and built / "known_waits.so", env=env)
        self.observer = self.session()
        for signature, result in _FUNCTIONS.items():
            self.observer.query(
                f"CREATE FUNCTION {signature} RETURNS {result} AS 'trials' LANGUAGE C STRICT")

    def await_off_cpu(self, stopped_session: Session) -> None:
        """A process shows as stopped a little before it is switched out."""
        stopped_in(stopped_session.pid)

    def balanced_transfers(self) -> int:
        """How many TPC-B transactions have committed. All their sums must agree."""
        count, *sums = self.observer.query("""
            SELECT count(*), sum(delta), (SELECT sum(abalance) FROM pgbench_accounts),
                (SELECT sum(tbalance) FROM pgbench_tellers),
                (SELECT sum(bbalance) FROM pgbench_branches)
            FROM pgbench_history""")[0]
        assert len(set(sums)) == 1, sums
        return int(count)


class Hinted(Trials):
    """The same with pg_oncpu."""

    PRELOADED = "trials, pg_oncpu, known_waits"

    def __init__(self, build: Build, env: Mapping[str, str],
                 settings: Optional[Mapping[str, object]] = None, built: Optional[Path] = None):
        if built:
            build.install(*SQL_FILES)
        else:
            build_pg_oncpu(build)
        super().__init__(build, env, settings, built)
        self.observer.query("CREATE EXTENSION pg_oncpu")

    def __enter__(self) -> "Hinted":
        return self

    def stats(self) -> dict[str, Any]:
        return stats(self.observer)

    def await_provider(self, name: str, *sessions: Session) -> None:
        """For the holder and the waiter, unless others are named."""
        wait_until(lambda: {stats(session)["provider"] for session in
                            sessions or (self.holder, self.waiter)} == {name},
                   f"provider {name}", period=0.02)

    def set_limit(self, name: str, value: int) -> None:
        self.configure({name: value})
        self.reload()
        wait_until(lambda: self.waiter.value(f"SHOW {name}") == str(value), "the reload")

    def set_policy(self, policy: str) -> None:
        self.configure({"pg_oncpu.policy": policy})
        self.reload()
        wait_until(lambda: str(self.stats()["policy"]) == policy, f"policy {policy}")

    def warnings(self) -> list[str]:
        return [line for line in self.log().splitlines() if "WARNING" in line]

    @contextlib.contextmanager
    def decisions(self) -> Iterator[Counter[str]]:
        """Once the block has ended, holds how far each counter has moved."""
        moved: Counter[str] = Counter()
        before = self.stats()
        yield moved
        after = self.stats()
        moved.update({name: after[name] - before[name] for name in COUNTERS})

    @contextlib.contextmanager
    def contenders(self, tranche: str = "known_waits") -> Iterator[Counter[str]]:
        """The same for the counters of a tranche."""
        def read() -> Counter[str]:
            return Counter((self.stats()["tranches"] or {}).get(tranche))

        moved: Counter[str] = Counter()
        before = read()
        yield moved
        moved.update(read() - before)

    @contextlib.contextmanager
    def held_and_stopped(self, lock: Lock) -> Iterator[None]:
        """The holder is stopped inside its critical section."""
        with self.held(lock, "running"):
            # The SIGHUP of a reload can come late, and have it stop in the signal's handler.
            while True:
                with stopped(self.holder.pid):
                    if stopped_in(self.holder.pid).name == "known_waits.so":
                        yield
                        return
                time.sleep(0.01)

    def get_stuck(self, holder: str, age: int = 0) -> None:
        """Starts a wait that never ends, behind a "stopped" holder or an "unknown" one."""
        lock = self.lock("spinlock")
        if holder == "stopped":
            self.holder.send(f"SELECT hold({lock}, 'running')")
            self.await_cue(self.holder, CUE_HOLDING)
            os.kill(self.holder.pid, signal.SIGSTOP)
        self.waiter.send(f"SELECT get_stuck({age}, {lock.address if holder == 'stopped' else 0})")

    def wait_for_stopped_holder(self) -> Counter[str]:
        """One whole wait, and the decisions taken in it."""
        lock = self.lock("spinlock", 0)
        with self.decisions() as moved:
            with self.held_and_stopped(lock):
                self.start_waiting(lock)
            self.seen()
        return moved
