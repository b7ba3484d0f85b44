# SPDX-License-Identifier: MIT
"""Time in spinlock waits under pg_oncpu's policies, as `pgstall trace` reports it.

Tracing changes throughput, so that is left to tests.bench.pg_oncpu.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
from typing import IO, Iterator

from tests.harness import BUILD, Cluster, default_build, spawn, stop
from tests.pg_oncpu.hinted import Provider, build_pg_oncpu
from tests.pg_oncpu.memory import POLICIES, Memory

from .pg_oncpu import Case, serving
from .pg_oncpu_windows import over_stock
from .windows import CONTROL, alternate, machine, table

WORKLOAD = "wal-insert-spin"
ARMS = ["stock", "yield", "hint"]
SPIN_KINDS = ("spinlock", "buffer_header", "wait_list")

# After a switch, one report is thrown away: it has waits that began under the policy before.
REPORT_MS = 100
WINDOW_REPORTS = 3


@contextlib.contextmanager
def reports(cluster: Cluster) -> Iterator[IO[str]]:
    tracer = spawn([BUILD / "pgstall", "trace", "-p", cluster.pid, "--hot", "off", "--format",
                    "json", "--max-overhead", "off", "-i", f"{REPORT_MS}ms"],
                   stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    try:
        assert tracer.stdout and tracer.stderr
        if not tracer.stdout.readline():
            raise RuntimeError(tracer.stderr.read())
        yield tracer.stdout
    finally:
        stop(tracer)


def measure_point(cluster: Cluster, memory: Memory, clients: int,
                  rounds: int) -> dict[str, list[float]]:
    """Milliseconds of waiting a second, in each window."""
    with cluster.load(WORKLOAD, clients), reports(cluster) as lines:
        def measure(policy: str) -> float:
            memory.apply({"policy": POLICIES.index(policy)})
            lines.readline()
            kept = [json.loads(lines.readline()) for _ in range(WINDOW_REPORTS)]
            wait_ns: int = sum(row["wait_ns"] for report in kept for row in report["locks"]
                               if row["kind"] in SPIN_KINDS)
            return wait_ns / 1e3 / (WINDOW_REPORTS * REPORT_MS)

        return alternate(ARMS, measure, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", nargs="+", type=int, default=[4, 16, 64])
    parser.add_argument("--rounds", type=int, default=60)
    options = parser.parse_args()

    build = default_build()
    assert build, "no PostgreSQL to run"
    build_pg_oncpu(build)
    columns, rows = [CONTROL, *ARMS[1:]], []
    case = Case(WORKLOAD, options.clients)
    with Provider() as provider, serving(build, provider, case) as server:
        memory = Memory(server)
        for clients in options.clients:
            point = measure_point(server, memory, clients, options.rounds)
            rows.append([clients, f"{statistics.fmean(point['stock']):.0f}",
                         *(over_stock(statistics.fmean, point, arm) for arm in columns)])
    print(f"PostgreSQL {build.version}; {machine()}\n")
    print(table(["Clients", "stock, ms/s", *columns], rows))


if __name__ == "__main__":
    main()
