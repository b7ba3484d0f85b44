# SPDX-License-Identifier: MIT
"""Runs in a guest: a CPU that has been offline is counted and sampled again.

Run as `python3 -m tests.trace.hotplug known_waits.so`.
"""

import os
import sys
from pathlib import Path

from tests.harness import default_build

from .stage import SLEEP_NEVER, Stage
from .tracer import UNGUARDED, Trace, is_for, total

CPU = 1


def main(library: str) -> None:
    assert os.environ.get("PGSTALL_GUEST"), "this takes a CPU offline, so it is only for a guest"
    build = default_build()
    assert build, "there is no PostgreSQL to run"
    with Stage(build, {}, Path(library)) as stage:
        lock = stage.lock("spinlock")
        with Trace(stage, "-i", "500ms", "--event", "cpu-clock", "--hot", "off",
                   *UNGUARDED) as trace:
            for online in "01":
                Path(f"/sys/devices/system/cpu/cpu{CPU}/online").write_text(online)
            trace.await_reports(3)
            for session in stage.holder, stage.waiter:
                os.sched_setaffinity(session.pid, {CPU})
            seen = stage.contend(lock, 1, spins_per_delay=SLEEP_NEVER)
    rows = [row for report in trace.reports for row in report["locks"] if is_for(row, lock)]
    spinning = [row for report in trace.reports for row in report["profile"]
                if row["function"] in ("s_lock", "perform_spin_delay")]
    # The wait's probes take much of an emulated CPU, and what is left must be seen.
    assert total(rows, "event_count") > seen.cpu_ns / 2, (rows, seen)
    assert total(spinning, "cpu_ns") > seen.cpu_ns / 4, (spinning, seen)
    assert sum(report["lost"]["samples"] for report in trace.reports), "the gap was not counted"
    print("the CPU is counted and sampled again")


if __name__ == "__main__":
    main(*sys.argv[1:])
