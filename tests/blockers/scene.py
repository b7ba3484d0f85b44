# SPDX-License-Identifier: MIT
"""A cluster in which a test builds hangs, and the reading of what `pgstall blockers` says."""

import contextlib
import json
import os
import signal
from pathlib import Path
from typing import Any, Mapping, Optional

from tests.harness import Build, Session, run, wait_until
from tests.trace.stage import CUE_HOLDING, Lock, Stage, task_state
from tests.trace.tracer import KINDS, PGSTALL, STATES, Json

EXTENSION = Path(__file__).with_name("extension")

_FUNCTIONS = {
    "take(bigint, bool)": "void",
    "give_back(bigint)": "void",
    "take_for_ever(bigint)": "void",
    "leak(bigint, bool)": "void",
    "leak_spinlock(bigint)": "void",
    "hold_in_handler(bigint)": "void",
    "take_under_spinlock(bigint, bigint)": "void",
    "take_page(regclass, int, int)": "void",
    "plain_lock()": "bigint",
    "make_segment()": "bigint",
    "attach(bigint, int)": "bigint",
}
DECLARATIONS = ";".join(f"CREATE FUNCTION {signature} RETURNS {result} AS 'hangs' LANGUAGE C"
                        for signature, result in _FUNCTIONS.items())


def pids(backends: list[Json]) -> list[int]:
    return [backend["pid"] for backend in backends]


def lock_in(report: Json, lock: Lock) -> Json:
    found: list[Json] = [row for row in report["locks"] if row["address"] == hex(lock.address)]
    assert len(found) == 1, (lock, report)
    return found[0]


def awaited_by(report: Json, session: Session) -> Json:
    found: list[Json] = [row for row in report["locks"] if session.pid in pids(row["waiters"])]
    assert len(found) == 1, (session.pid, report)
    return found[0]


def stop_process(pid: int) -> None:
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: task_state(pid) == "T", "a backend to stop", period=0.0005)


def blockers_text(pid: int) -> str:
    result = run([PGSTALL, "blockers", "-p", pid])
    assert not result.stderr, result
    return result.stdout


def blockers(pid: int) -> Json:
    """Checks what must hold of every report."""
    result = run([PGSTALL, "blockers", "-p", pid, "--format", "json"])
    assert not result.stderr and result.stdout.count("\n") == 1, result
    report: Json = json.loads(result.stdout)
    assert not report["unavailable"], report
    for lock in report["locks"]:
        holders = lock["holders"]
        assert lock["kind"] in KINDS and lock["name"], lock
        assert all(backend["state"] in STATES for backend in holders + lock["waiters"]), lock
        assert lock["status"] == "free" or bool(holders) == (lock["status"] == "held"), lock
        assert len(holders) <= 1 or all(holder["mode"] != "exclusive" for holder in holders), lock
    return report


class Scene(Stage):
    """Nothing that hangs here is ever released: the server is ended instead."""

    def __init__(self, build: Build, settings: Optional[Mapping[str, object]] = None,
                 **options: Any):
        build.build_extension(EXTENSION)
        identifies = {"compute_query_id": "on"} if build.major >= 14 else {}
        super().__init__(build, {**identifies, **(settings or {})}, **options)
        self.holder.query(DECLARATIONS)

    def __enter__(self) -> "Scene":
        return self

    def close(self) -> None:
        """An immediate shutdown gives a backend that is stopped five seconds to end."""
        for client in self._clients:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if isinstance(client, Session) and task_state(client.pid) == "T":
                    os.kill(client.pid, signal.SIGKILL)
        super().close()

    def taker(self, address: int, shared: bool = False,
              session: Optional[Session] = None) -> Session:
        """A backend that holds an LWLock and waits for its client."""
        taker = session or self.session()
        taker.query(f"SELECT take({address}, {shared})")
        wait_until(lambda: task_state(taker.pid) == "S", "a backend to be idle", period=0.0005)
        return taker

    def queuer(self, address: int, shared: bool = False,
               session: Optional[Session] = None) -> Session:
        """A backend that sleeps for an LWLock."""
        session = session or self.session()
        session.send(f"SELECT take({address}, {shared})")
        self.await_semaphore(session)
        return session

    def keeper(self, lock: Lock, manner: str = "sleeping") -> Session:
        """A backend that stays in a critical section."""
        session = self.session()
        session.send(f"SELECT hold({lock}, '{manner}')")
        self.await_cue(session, CUE_HOLDING)
        return session

    def spinner(self, lock: Lock, session: Optional[Session] = None) -> Session:
        """A backend that has begun to sleep for a lock that is spun on."""
        session = session or self.session()
        self.start_waiting(lock, waiter=session)
        return session

    def page_waiter(self, relation: str, fork: int, block: int) -> Session:
        """A backend that sleeps for a page, until release_pages()."""
        (self.data_dir / "keep_pages").touch()
        holder, waiter = self.session(), self.session()
        holder.send(f"SELECT take_page('{relation}', {fork}, {block})")
        wait_until((self.data_dir / f"has_page.{holder.pid}").exists, "a backend to hold a page",
                   period=0.0005)
        waiter.send(f"SELECT take_page('{relation}', {fork}, {block})")
        self.await_semaphore(waiter)
        return waiter

    def release_pages(self) -> None:
        (self.data_dir / "keep_pages").unlink()

    def crowd(self, count: int) -> tuple[Session, list[int]]:
        """The holder of a lock, and the pids of that many backends that sleep for it."""
        address = self.lock("lwlock").address
        holder, script = self.taker(address), self.data_dir / "crowd.sql"
        script.write_text(f"SELECT take({address}, false)")
        self.pgbench("-n", "-c", count, "-t", 1, "-f", script)
        waiting = "FROM pg_stat_activity WHERE wait_event = 'known_waits'"
        wait_until(lambda: int(self.holder.value(f"SELECT count(*) {waiting}")) == count,
                   "the crowd to wait", 300, period=0.1)
        return holder, sorted(int(pid) for [pid] in self.holder.query(f"SELECT pid {waiting}"))
