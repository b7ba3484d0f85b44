# SPDX-License-Identifier: MIT
"""Puts a process in a chosen state for the length of a `with`."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path
from typing import Iterator

import pytest

from tests.harness import spawn, stop, wait_until

from .stage import STRETCH, Lock, Seen, Stage, cpu_ns, task_state
from .timing import check_time

CPUS = sorted(os.sched_getaffinity(0))
QUOTA_NS = 1_000_000


@contextlib.contextmanager
def pinned(pid: int) -> Iterator[None]:
    """To the last CPU, which is the one that favoured() and starved() take."""
    if len(CPUS) < 2:
        pytest.skip("needs two CPUs")
    os.sched_setaffinity(pid, CPUS[-1:])
    try:
        yield
    finally:
        os.sched_setaffinity(pid, CPUS)


@contextlib.contextmanager
def favoured(pid: int) -> Iterator[None]:
    """No ordinary process takes its CPU away."""
    with pinned(pid):
        try:
            os.sched_setscheduler(pid, os.SCHED_FIFO, os.sched_param(1))
        except PermissionError:
            pytest.skip("this host or cgroup allows no real-time scheduling")
        try:
            yield
        finally:
            os.sched_setscheduler(pid, os.SCHED_OTHER, os.sched_param(0))


@contextlib.contextmanager
def prompt(pid: int) -> Iterator[None]:
    """It never queues for a CPU, even behind favoured(). Only for a process that mostly sleeps."""
    try:
        os.sched_setscheduler(pid, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(2))
    except PermissionError:
        pytest.skip("this host or cgroup allows no real-time scheduling")
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.sched_setscheduler(pid, os.SCHED_OTHER, os.sched_param(0))


@contextlib.contextmanager
def starved(stage: Stage, pid: int) -> Iterator[None]:
    """Its only CPU goes to a backend that holds another spinlock, and must not get the blame."""
    with stage.session() as hog, pinned(pid):
        with stage.held(stage.lock("spinlock"), "running", holder=hog), favoured(hog.pid):
            yield


def starve_on_waking(stage: Stage, lock: Lock) -> tuple[Seen, int]:
    """A wait for an LWLock, and for how long at least the waiter, once woken, was denied a CPU."""
    with contextlib.ExitStack() as starving:
        with stage.held(lock):
            stage.start_waiting(lock)
            starving.enter_context(starved(stage, stage.waiter.pid))
            time.sleep(0.05)
        start = time.monotonic_ns()
        time.sleep(0.1 * STRETCH)
        starved_ns = time.monotonic_ns() - start
    return stage.seen(), starved_ns


def check_starvation(queued_ns: int, seen: Seen, starved_ns: int) -> None:
    """The kernel lends an ordinary task a CPU now and then, which can cut its starvation short."""
    assert seen.runqueue_ns > 0, seen
    check_time(queued_ns, 0.95 * min(starved_ns, seen.runqueue_ns), 1.05 * seen.runqueue_ns, seen)


@contextlib.contextmanager
def stopped(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: task_state(pid) == "T", "the process to stop")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def _cpu_cgroup(pid: int, quota_us: int, period_us: int) -> tuple[Path, dict[str, str], Path]:
    """Where to make a group, its settings for that quota, and the group that `pid` is in."""
    groups = {controller: path for _, controllers, path in
              (line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines())
              for controller in controllers.split(",")}
    top = Path("/sys/fs/cgroup")
    if "cpu" in groups:
        home = top / f"cpu{groups['cpu']}"
        return home, {"cpu.cfs_period_us": f"{period_us}", "cpu.cfs_quota_us": f"{quota_us}"}, home
    return top, {"cpu.max": f"{quota_us} {period_us}"}, top / f".{groups['']}"


@contextlib.contextmanager
def under_quota(pid: int, quota_us: int, period_us: int) -> Iterator[Path]:
    """With the children that it forks meanwhile. Gives the group's folder."""
    def move_home() -> None:
        for member in (group / "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                (home / "cgroup.procs").write_text(member)

    parent, settings, home = _cpu_cgroup(pid, quota_us, period_us)
    group = parent / f"pgstall-test-{os.getpid()}"
    with contextlib.ExitStack() as undo:
        try:
            group.mkdir()
            undo.callback(group.rmdir)
            for name, value in settings.items():
                (group / name).write_text(value)
        except OSError as error:
            pytest.skip(f"cannot make a cgroup with a CPU quota: {error}")
        (group / "cgroup.procs").write_text(str(pid))
        undo.callback(move_home)
        yield group


@contextlib.contextmanager
def throttled(pid: int) -> Iterator[None]:
    def has_stalled() -> bool:
        before = cpu_ns(pid)
        time.sleep(0.03)
        return cpu_ns(pid) == before

    def has_throttled() -> bool:
        return "\nnr_throttled 0\n" not in (group / "cpu.stat").read_text()

    with under_quota(pid, QUOTA_NS // 1000, 1_000_000) as group:
        spent = cpu_ns(pid) + QUOTA_NS
        # On a busy machine it can also stall for want of a CPU, with its quota unspent.
        wait_until(lambda: cpu_ns(pid) >= spent or has_throttled(), "the quota to be spent")
        wait_until(has_stalled, "the quota to run out")
        yield


@contextlib.contextmanager
def jostled() -> Iterator[None]:
    """Preempts whatever runs, at arbitrary instructions and on every CPU.

    On a few CPUs a load can otherwise settle into taking turns, in which no holder ever loses its
    CPU and so nobody ever waits.
    """
    with contextlib.ExitStack() as stack:
        for cpu in CPUS:
            stack.callback(stop, spawn(["taskset", "-c", cpu, "chrt", "--fifo", 1, sys.executable,
                                        "-c", "import time\nwhile True: time.sleep(0.0005)"]))
        yield
