# SPDX-License-Identifier: MIT
"""Time in spinlock waits under pg_oncpu's policies, as `pgstall trace` reports it.

Tracing changes throughput, so that is left to tests.bench.pg_oncpu.
"""

import argparse
import contextlib
import json
import subprocess
from typing import IO, Any, Iterator, Sequence

from tests.harness import BUILD, Cluster, default_build, spawn, stop
from tests.pg_oncpu.hinted import Provider, build_pg_oncpu
from tests.pg_oncpu.memory import POLICIES, Memory

from .pg_oncpu import Case, serving
from .pg_oncpu_windows import Arms, Metric, over_stock
from .windows import CONTROL, alternate, machine, table

WORKLOAD = "wal-insert-spin"
SPIN_KINDS = ("spinlock", "buffer_header", "wait_list")

# After a switch, one report is thrown away: it has waits that began under the policy before.
REPORT_MS = 100
WINDOW_REPORTS = 3

Rows = list[dict[str, Any]]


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


def measure_point(cluster: Cluster, memory: Memory, clients: int, arms: Arms,
                  rounds: int) -> dict[str, list[Rows]]:
    with cluster.load(WORKLOAD, clients), reports(cluster) as lines:
        def measure(arm: str) -> Rows:
            memory.apply(arms[arm])
            lines.readline()
            return [row for _ in range(WINDOW_REPORTS)
                    for row in json.loads(lines.readline())["locks"] if row["kind"] in SPIN_KINDS]

        return alternate(list(arms), measure, rounds)


def ms_per_second(windows: Sequence[Rows], field: str) -> float:
    total_ns: int = sum(row[field] or 0 for rows in windows for row in rows)
    return total_ns / 1e3 / (len(windows) * WINDOW_REPORTS * REPORT_MS)


METRICS: dict[str, Metric[Rows]] = {
    "All": lambda windows: ms_per_second(windows, "wait_ns"),
    "Less queueing for a CPU":
        lambda windows: ms_per_second(windows, "wait_ns") - ms_per_second(windows, "runqueue_ns"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", nargs="+", type=int, default=[4, 16, 64])
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--policies", nargs="+", choices=POLICIES[1:], default=["yield", "hint"])
    parser.add_argument("--linger-us", nargs="+", type=int, default=[],
                        help="more arms: hint, with pg_oncpu.max_linger_us at each of these")
    options = parser.parse_args()

    build = default_build()
    assert build, "no PostgreSQL to run"
    build_pg_oncpu(build)
    arms = {policy: {"policy": POLICIES.index(policy)} for policy in ["stock", *options.policies]}
    arms |= {f"hint, {linger} µs": {"policy": POLICIES.index("hint"), "max_linger_us": linger}
             for linger in options.linger_us}
    columns, rows = [CONTROL, *list(arms)[1:]], []
    case = Case(WORKLOAD, options.clients)
    with Provider() as provider, serving(build, provider, case) as server:
        memory = Memory(server)
        for clients in options.clients:
            point = measure_point(server, memory, clients, arms, options.rounds)
            rows += [[clients, title, f"{metric(point['stock']):.0f}",
                      *(over_stock(metric, point, arm) for arm in columns)]
                     for title, metric in METRICS.items()]
    print(f"PostgreSQL {build.version}; {machine()}\n")
    print(table(["Clients", "Waiting", "stock, ms/s", *columns], rows))


if __name__ == "__main__":
    main()
