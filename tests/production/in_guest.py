# SPDX-License-Identifier: MIT
"""Traces a container on a guest's kernel, whose overlayfs, uprobes and seccomp are not the host's.

Run as `python3 -m tests.production.in_guest known_waits.so`.
"""

import os
import sys
from pathlib import Path

from tests.harness import default_build
from tests.trace.known_waits import CASES, KnownWaits
from tests.trace.tracer import UNGUARDED, Trace

from .checks import check_blockers, check_exact_trace
from .container import Container


def check_a_window_is_survived(container: Container) -> None:
    """Emulated, a window is too slow to estimate from, and the next is a minute away.

    The tracer gives a window up if the backend runs while its clocks are being read, which is slow
    here too. So they share a CPU, on which the tracer goes first.
    """
    def outrank_the_backend() -> None:
        os.sched_setaffinity(0, [0])
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))

    work = f"SELECT acquire({container.lock('lwlock')}, 2000), look_up('shared', 1)"
    os.sched_setaffinity(container.waiter.pid, [0])
    for _ in range(5):
        with Trace(container, "-i", "250ms", *UNGUARDED, preexec_fn=outrank_the_backend) as trace:
            while len(reports := trace.reports_so_far()) < 20 and trace.process.poll() is None:
                container.waiter.query(work)
                if any(report["overhead"]["cost_ns"]["hot_probes"] for report in reports):
                    return
    raise AssertionError("no hot probe has fired")


def main() -> None:
    build = default_build()
    assert build, "there is no PostgreSQL to run"
    with Container(build, Path(sys.argv[1])) as container:
        # Emulated, the probes cost far more than the guard allows.
        known = KnownWaits(container, 1, *UNGUARDED)
        for case in CASES:
            known.check_counts(case, emulated=True)
        known.check_groups()
        known.check_nothing_is_lost()
        container.upgrade()
        check_exact_trace(container, emulated=True)
        # Only from 6.11 does a return probe make a system call, and an attach is slow here.
        if not os.uname().release.startswith("6.1."):
            check_a_window_is_survived(container)
        check_blockers(container)
    print("the counts are right")


if __name__ == "__main__":
    main()
