# SPDX-License-Identifier: MIT
"""A holder in a frozen cgroup is "stopped", to the tracer and to `pgstall blockers` alike."""

import contextlib
import os
from pathlib import Path
from typing import Iterator, NamedTuple

import pytest

from tests.blockers.scene import blockers, lock_in
from tests.harness import wait_until

from .tracer import Trace, row_for


class Freezer(NamedTuple):
    filesystem: str
    controller: str  # as /proc/PID/cgroup names it
    switch: str
    freeze: str
    thaw: str
    status: str
    done: str


FREEZERS = {
    "v1": Freezer("cgroup", "freezer", "freezer.state", "FROZEN", "THAWED",
                  "freezer.state", "FROZEN"),
    "v2": Freezer("cgroup2", "", "cgroup.freeze", "1", "0", "cgroup.events", "frozen 1"),
}


def group_of(pid: int, freezer: Freezer) -> Path:
    mounts = [mount for _, mount, filesystem, options, *_ in
              map(str.split, Path("/proc/mounts").read_text().splitlines())
              if filesystem == freezer.filesystem and freezer.controller in options]
    groups = [path for _, controllers, path in
              (line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines())
              if freezer.controller in controllers.split(",")]
    if not mounts or not groups:
        pytest.skip("this freezer is not mounted")
    return Path(mounts[0] + groups[0])


@contextlib.contextmanager
def frozen(pid: int, freezer: Freezer) -> Iterator[None]:
    home = group_of(pid, freezer)
    group = home / f"pgstall-test-{os.getpid()}"
    with contextlib.ExitStack() as undo:
        try:
            group.mkdir()
        except OSError as error:
            pytest.skip(f"cannot make a cgroup: {error}")
        undo.callback(group.rmdir)
        (group / "cgroup.procs").write_text(str(pid))
        undo.callback((home / "cgroup.procs").write_text, str(pid))
        (group / freezer.switch).write_text(freezer.freeze)
        undo.callback((group / freezer.switch).write_text, freezer.thaw)
        wait_until(lambda: freezer.done in (group / freezer.status).read_text(),
                   "the cgroup to freeze")
        # The kernel counts a task as frozen just before the task leaves its CPU.
        wait_until(lambda: not Path(f"/proc/{pid}/syscall").read_text().startswith("running"),
                   "the frozen process to leave its CPU")
        yield


@pytest.mark.parametrize("kind", ["spinlock", "lwlock"])
@pytest.mark.parametrize("version", FREEZERS)
def test_frozen_holder_is_stopped(stage, version, kind):
    lock, pid = stage.lock(kind), stage.holder.pid
    with Trace(stage) as trace:
        with stage.held(lock, "running"), frozen(pid, FREEZERS[version]):
            stage.start_waiting(lock)
            holders = lock_in(blockers(pid), lock)["holders"]
            stage.let_go(stage.holder)
        stage.seen()
    assert [(holder["pid"], holder["state"]) for holder in holders] == [(pid, "stopped")]
    traced = row_for(trace.report, lock)["holders"]
    states = {holder["state"] for holder in traced if holder["pid"] == pid}
    assert "stopped" in states and not states & {"sleeping", "faulting"}, traced
