# SPDX-License-Identifier: MIT
"""Makes recordings, real and imaginary, and reads them with and without pgstall."""

import json
import signal
import subprocess
from pathlib import Path
from typing import Any, Iterable, Sequence

from tests.harness import BUILD, Cluster, run, scratch, spawn, stop, wait_until
from tests.trace.tracer import PGSTALL, Json, default_environment, parse_report

FIXTURE = Path(__file__).parents[1] / "golden/recordings/workloads.jsonl"


def synthesize(seconds: int, seed: int = 1, factor: float = 1, suffix: str = "") -> Path:
    """It starts at 2026-01-01 00:00 UTC. The waits for Lock0 are `factor` times as many."""
    path = scratch("synthetic") / f"recording.jsonl{suffix}"
    run([BUILD / "tests/recording-synthesize", path, seconds, seed, factor], timeout=600)
    return path


def unpacked(path: Path, tool: str) -> bytes:
    """As much as gzip or zstd can make of it."""
    with open(path, "rb") as file:
        return subprocess.run([tool, "-dc"], stdin=file, capture_output=True).stdout


def lines_of(path: Path) -> list[Json]:
    """Its whole lines, the header included."""
    tool = {".gz": "gzip", ".zst": "zstd"}.get(path.suffix)
    data = unpacked(path, tool) if tool else path.read_bytes()
    return [json.loads(line) for line in data.split(b"\n")[:-1]]


def intervals_of(path: Path) -> list[Json]:
    return [line for line in lines_of(path) if line.get("span") == 1]


def written(content: bytes | Iterable[Json]) -> Path:
    path = scratch("copy") / "recording.jsonl"
    if not isinstance(content, bytes):
        content = "".join(json.dumps(line) + "\n" for line in content).encode()
    path.write_bytes(content)
    return path


def report(*arguments: object) -> Json:
    return parse_report(run([PGSTALL, "report", "--format", "json", *arguments]).stdout)


def vital(intervals: Iterable[Json], name: str) -> int:
    return sum(interval["vitals"].get(name, 0) for interval in intervals)


class Recorder:
    """Recording, ten intervals a second, once it is made. The end of a `with` interrupts it."""

    def __init__(self, cluster: Cluster, *arguments: object, path: Path | None = None,
                 wrapper: Sequence[object] = ()):
        folder = scratch("record")
        self.path = path or folder / "recording.jsonl"
        self._errors = folder / "errors"
        with open(self._errors, "wb") as errors:
            self.process = spawn([*wrapper, PGSTALL, "record", "-p", cluster.pid, "-i", "100ms",
                                  *arguments, "-o", self.path], stderr=errors,
                                 env=default_environment())
        wait_until(self._has_begun, "pgstall to attach", 300)

    def _has_begun(self) -> bool:
        ended = self.process.poll() is not None
        begun = "pgstall: recording" in self.errors
        assert begun or not ended, self.errors
        return begun

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, failure: Any, *_: object) -> None:
        try:
            if not failure and self.process.poll() is None:
                self.process.send_signal(signal.SIGINT)
                assert self.process.wait(120) == 0, self.errors
        finally:
            stop(self.process)

    @property
    def errors(self) -> str:
        return self._errors.read_text()

    def await_intervals(self, count: int) -> None:
        """Waits for that many more."""
        count += len(intervals_of(self.path))
        wait_until(lambda: len(intervals_of(self.path)) >= count, "intervals", period=0.05)
