# SPDX-License-Identifier: MIT
"""Roots that have nothing of this system, and what a pgstall in one must be able to do."""

from pathlib import Path
from typing import Sequence

from tests.harness import run, scratch
from tests.privileges.grants import running, scrape
from tests.production.checks import Rehearsal
from tests.trace.stage import Stage
from tests.trace.tracer import parse_report

_ENTER = 'mount -t proc proc "$0/proc"; mount --bind -o ro /sys "$0/sys"; exec chroot "$0" "$@"'


def empty_root() -> Path:
    root = scratch("empty")
    for folder in ("dev", "proc", "sys"):
        (root / folder).mkdir()
    run(["cp", "-a", "/dev/null", root / "dev"])
    return root


def inside(root: Path, *words: object) -> list[object]:
    """A command line that runs `words` in that root, where it sees this host's processes."""
    return ["unshare", "--mount", "sh", "-ec", _ENTER, root, *words]


def check_trace(pgstall: Sequence[object], stage: Stage) -> None:
    """Staged waits of every kind are counted exactly, and their holders are named."""
    output = scratch("trace") / "output"
    with open(output, "w") as file, running(
            [*pgstall, "trace", "-p", stage.pid, "--hot", "exact", "--format", "json"],
            "pgstall: tracing", stdout=file):
        rehearsal = Rehearsal(stage)
    rehearsal.check(parse_report(output.read_text()))


def check_metrics(pgstall: Sequence[object], stage: Stage) -> None:
    with running([*pgstall, "serve", "-p", stage.pid, "--listen", "127.0.0.1:0"],
                 "/metrics") as (_, said):
        assert "pgstall_attached" in scrape(said)
