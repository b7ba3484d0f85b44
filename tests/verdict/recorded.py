# SPDX-License-Identifier: MIT
"""A server with a chosen disk and CPU quota, which pgstall records from before its load begins."""

import contextlib
import datetime
import functools
import json
import os
import signal
import subprocess
from pathlib import Path
from typing import Iterator, Mapping, Optional

import pytest

from tests.harness import Build, Cluster, children, run, scratch, spawn, stop, wait_until
from tests.trace.tracer import PGSTALL, Json, default_environment

Settings = Mapping[str, object]

INTERVALS = 4


def join(group: Path, pids: list[int]) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            (group / "cgroup.procs").write_text(str(pid))


@contextlib.contextmanager
def cpu_group(name: str, quota: Optional[float] = None) -> Iterator[Path]:
    """A cgroup that goes before the machine's other programs, which are no part of an incident."""
    groups = {controller: path for _, controllers, path in
              (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
              for controller in controllers.split(",")}
    top, microseconds = Path("/sys/fs/cgroup"), int((quota or 0) * 100_000)
    settings: Settings = {"cpu.weight": 2000, "cpu.max": microseconds or "max"}
    if "cpu" in groups:
        top, settings = top / "cpu", {"cpu.shares": 20480, "cpu.cfs_quota_us": microseconds or -1}
    home, group = top / f".{groups.get('cpu') or groups['']}", top / f"pgstall-{name}-{os.getpid()}"

    def is_vacated() -> bool:
        pids = list(map(int, (group / "cgroup.procs").read_text().split()))
        join(home, pids)
        return not pids

    with contextlib.ExitStack() as undo:
        try:
            group.mkdir()
            undo.callback(group.rmdir)
            for file, value in settings.items():
                (group / file).write_text(str(value))
        except OSError as error:
            pytest.skip(f"cannot make a cgroup for the server: {error}")
        undo.callback(lambda: wait_until(is_vacated, "the cgroup to empty"))
        yield group


@functools.cache
def slow_disk_library() -> Path:
    library = scratch("slow-disk") / "slow_disk.so"
    run(["gcc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("slow_disk.c")])
    return library


class Recorded(Cluster):
    recording: Path
    _recorder: "subprocess.Popen[str]"
    _since = ""

    @contextlib.contextmanager
    def recorded(self) -> Iterator[None]:
        """On a saturated machine it takes far longer to attach."""
        self.recording = scratch("recording") / "recording.jsonl"
        self._recorder = spawn([PGSTALL, "record", "-p", self.pid, "-i", "500ms", "-o",
                                self.recording], env=default_environment(),
                               stderr=subprocess.PIPE)
        try:
            self._await_lines(2)
            yield
        finally:
            stop(self._recorder)

    def _lines(self) -> int:
        return self.recording.read_bytes().count(b"\n") if self.recording.exists() else 0

    def _await_lines(self, count: int) -> None:
        def has_them() -> bool:
            assert self._recorder.poll() is None, self._recorder.communicate()[1]
            return self._lines() >= count

        wait_until(has_them, "the recording to grow", 300, period=0.05)

    def observe(self) -> None:
        """Ends the recording after the next few intervals, which are those that report() shows."""
        self._await_lines(self._lines() + 1)
        self._since = datetime.datetime.now(datetime.timezone.utc).isoformat(" ", "milliseconds")
        self._await_lines(self._lines() + INTERVALS)
        self._recorder.send_signal(signal.SIGINT)
        assert self._recorder.wait(120) == 0

    def text(self, *arguments: object) -> str:
        return run([PGSTALL, "report", "--from", self._since, *arguments, self.recording]).stdout

    def report(self) -> Json:
        report: Json = json.loads(self.text("--format", "json"))
        return report


@contextlib.contextmanager
def server(build: Build, settings: Optional[Settings] = None, setup: str = "", *,
           flush_us: int = 0, quota: Optional[float] = None) -> Iterator[Recorded]:
    """With `flush_us`, its disk is that of slow_disk.c."""
    env = {"LD_PRELOAD": str(slow_disk_library()), "SLOW_DISK_WAL_US": str(flush_us),
           "SLOW_DISK_DATA_US": "1000000"} if flush_us else {}
    settings = {"shared_buffers": "128MB", "fsync": "on" if flush_us else "off", **(settings or {})}
    with contextlib.ExitStack() as stack:
        # The server, its clients and the recorder inherit this.
        join(stack.enter_context(cpu_group("incident")), [os.getpid()])
        cluster = Recorded(build, settings, env=env)
        stack.callback(cluster.close)
        file = scratch("setup") / "setup.sql"
        file.write_text(setup)
        cluster.sql_file(file)
        stack.enter_context(cluster.recorded())
        if quota:
            join(stack.enter_context(cpu_group("quota", quota)),
                 [cluster.pid, *children(cluster.pid)])
        yield cluster
