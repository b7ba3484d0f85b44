# SPDX-License-Identifier: MIT
"""Starts a throw-away cluster, makes it fight over locks, and traces it."""

import os
import subprocess
import sys

from tests.harness import BUILD, SERVER_USER, Cluster, default_build

SECONDS = 10
LOADS = {"wal-write": 12, "hot-page": 8, "wal-insert-spin": 4}


def say(text: str) -> None:
    print(f"demo: {text}", file=sys.stderr)


def main() -> int:
    if os.geteuid() != 0:
        say("tracing needs root: run `sudo make demo`")
        return 1
    if not (build := default_build()):
        say("there is no PostgreSQL to run: `sudo make demo` fetches one")
        return 1

    say(f"starting a throw-away PostgreSQL {build.version} as {SERVER_USER.pw_name}")
    with Cluster(build) as cluster:
        for workload, clients in LOADS.items():
            say(f"pgbench runs tests/workloads/{workload}.sql with {clients} clients")
            cluster.load(workload, clients)
        arguments = ["trace", "-p", str(cluster.pid), "-d", str(SECONDS)]
        say(f"pgstall {' '.join(arguments)}")
        status = subprocess.run([BUILD / "pgstall", *arguments], check=False).returncode
    say("the cluster is gone; to trace your own, run `sudo build/pgstall trace -d 10`")
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
