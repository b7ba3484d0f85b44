# SPDX-License-Identifier: MIT
"""Runs in a guest: the tracer loads, and counts one wait for a spinlock and one for an LWLock.

Run as `python3 -m tests.guest.staged_waits known_waits.so [thorough]`.
"""

import sys
from pathlib import Path

from tests.harness import default_build
from tests.trace.stage import Stage
from tests.trace.tracer import Trace, default_environment, row_for

# The verifier's log is then part of a failure.
DEBUG = default_environment() | {"PGSTALL_DEBUG": "1"}

OTHER_OPTIONS = [["--by", "caller", "--waits", "exact", "--event", "cpu-clock"],
                 ["--by", "application", "--hot", "exact"]]


def main(library: str, thorough: str = "") -> None:
    build = default_build()
    assert build, "there is no PostgreSQL to run"
    with Stage(build, {}, Path(library)) as stage:
        locks = {kind: stage.lock(kind) for kind in ("spinlock", "lwlock")}
        with Trace(stage, env=DEBUG) as trace:
            for lock in locks.values():
                assert stage.contend(lock).waited
        for kind, lock in locks.items():
            row = row_for(trace.report, lock)
            assert (row["kind"], row["waits"], row["open_waits"]) == (kind, 1, 0), row
        # The verifier skips code that the options leave unused, so these make it see the rest.
        for options in OTHER_OPTIONS if thorough else []:
            with Trace(stage, *options, env=DEBUG) as trace:
                assert stage.contend(locks["lwlock"]).waited
            assert row_for(trace.report, locks["lwlock"])["waits"] == 1
    print("the counts are right")


if __name__ == "__main__":
    main(*sys.argv[1:])
