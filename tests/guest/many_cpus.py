# SPDX-License-Identifier: MIT
"""Runs in a guest with many CPUs: a wait on each is counted, and the tracer's memory is printed.

Run as `python3 -m tests.guest.many_cpus known_waits.so`.
"""

import json
import os
import sys
from pathlib import Path

from tests.harness import default_build
from tests.production.resources import bpf_objects, resident_bytes
from tests.trace.stage import Stage
from tests.trace.tracer import Trace, row_for


def main(library: str) -> None:
    build, cpus = default_build(), sorted(os.sched_getaffinity(0))
    assert build, "there is no PostgreSQL to run"
    with Stage(build, {}, Path(library)) as stage:
        lock = stage.lock("lwlock")
        with Trace(stage) as trace:
            for cpu in cpus:
                os.sched_setaffinity(stage.waiter.pid, [cpu])
                stage.contend(lock)
            pid = trace.process.pid
            memory = {"resident": resident_bytes(pid), "kernel": sum(bpf_objects(pid).values())}
    row = row_for(trace.report, lock)
    print(json.dumps({"cpus": len(cpus), "waits": row["waits"], **memory,
                      "holder_ns": row["holders"][0]["wait_ns"], "wait_ns": row["wait_ns"],
                      "is_holder": row["holders"][0]["pid"] == stage.holder.pid}))


if __name__ == "__main__":
    main(*sys.argv[1:])
