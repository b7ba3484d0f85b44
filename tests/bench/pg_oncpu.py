# SPDX-License-Identifier: MIT
"""Throughput and P99.9 latency under pg_oncpu's policies, as ratios to `stock`.

The policies alternate in short, shuffled windows under one unbroken load, and nothing is traced.
An interval narrows with the square root of --seconds.
"""

import argparse
import contextlib
import os
import sys
from dataclasses import dataclass, replace
from typing import Iterator, Sequence

from tests.harness import Build, Cluster, default_build
from tests.pg_oncpu.hinted import TRIALS, Provider, build_pg_oncpu
from tests.pg_oncpu.memory import POLICIES, Memory
from tests.trace.scheduling import CPUS, jostled, under_quota

from .pg_oncpu_windows import Arms, measure_point, over_stock, p999_ms, tps
from .windows import CONTROL, machine, table

LIBRARIES = {"statement-spin": ["pg_stat_statements"],
             **dict.fromkeys(["napping-holder", "napping-holders", "hot-and-napping"], ["trials"])}
QUOTA_SHARE = 0.75
QUOTA_PERIOD_US = 10_000


@dataclass(frozen=True)
class Case:
    """`hardship` is "preempted" (2,000 times a second on each CPU), "quota" or "fsync"."""

    workload: str
    clients: Sequence[int]
    hardship: str = ""


CASES = {
    "one-tag": Case("one-tag", [2, 8, 32, 128]),
    "sequence": Case("sequence", [2, 32]),
    "bulk-insert": Case("bulk-insert", [32]),
    "preempted": Case("one-tag", [32], "preempted"),
    "quota": Case("one-tag", [32], "quota"),
    "asleep": Case("napping-holder", [32]),
    "asleep-8": Case("napping-holders", [32]),
    "asleep-8-quota": Case("napping-holders", [32], "quota"),
    "mixed": Case("hot-and-napping", [32]),
    "fsync": Case("wal-write", [32], "fsync"),
    "tpcb": Case("tpcb", [2, 32, 128]),
    "select-only": Case("select-only", [2, 32, 128]),
    "wal-write": Case("wal-write", [32]),
    "hot-page": Case("hot-page", [32]),
    "lock-manager": Case("lock-manager", [32]),
    "buffer-mapping": Case("buffer-mapping", [32]),
    "statement-spin": Case("statement-spin", [16]),
    "wal-insert-spin": Case("wal-insert-spin", [16]),
}


@contextlib.contextmanager
def serving(build: Build, provider: Provider, case: Case) -> Iterator[Cluster]:
    libraries = ", ".join(["pg_oncpu", *LIBRARIES.get(case.workload, [])])
    if "trials" in libraries:
        build.build_extension(TRIALS)
    settings = {"shared_preload_libraries": libraries, "huge_pages": "off", "max_wal_size": "8GB",
                "shared_buffers": "16MB" if case.workload == "buffer-mapping" else "512MB",
                "max_connections": max(case.clients) + 10, "fsync": case.hardship == "fsync"}
    with Cluster(build, settings, env=provider.env) as cluster, contextlib.ExitStack() as stack:
        if "pg_oncpu" in cluster.log():
            sys.exit(cluster.log())
        cluster.prepare(case.workload, scale=max(10, len(CPUS)))
        if case.hardship == "preempted":
            stack.enter_context(jostled())
        if case.hardship == "quota":
            quota_us = int(QUOTA_SHARE * len(CPUS) * QUOTA_PERIOD_US)
            stack.enter_context(under_quota(cluster.pid, quota_us, QUOTA_PERIOD_US))
        yield cluster


def arms_for(blind_us: Sequence[int]) -> Arms:
    return {"stock": {"policy": POLICIES.index("stock")},
            **{f"blind {bound} µs": {"policy": POLICIES.index("blind"), "max_lwlock_spin_us": bound}
               for bound in blind_us},
            "hint": {"policy": POLICIES.index("hint")}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CASE",
                        help=f"of {', '.join(CASES)}")
    parser.add_argument("--clients", nargs="+", type=int, help="instead of each case's own")
    parser.add_argument("--seconds", type=float, default=60, help="for each row")
    parser.add_argument("--blind-us", nargs="*", type=int, default=[5, 20, 50],
                        help="the bounds at which to spin blindly")
    options = parser.parse_args()
    build = default_build()
    if not build or os.geteuid():
        sys.exit("this needs root, and a PostgreSQL: see docs/testing.md")

    build_pg_oncpu(build)
    arms = arms_for(options.blind_us)
    columns = [CONTROL, *list(arms)[1:]]
    metrics = {"Transactions/s": tps, "P99.9 latency, ms": p999_ms}
    rows: dict[str, list[list[object]]] = {title: [] for title in metrics}
    with Provider() as provider:
        for name in options.cases:
            case = replace(CASES[name], clients=options.clients or CASES[name].clients)
            with serving(build, provider, case) as cluster:
                memory = Memory(cluster)
                for clients in case.clients:
                    print(f"{name}, {clients} clients", file=sys.stderr)
                    point = measure_point(cluster, memory, case.workload, clients, arms,
                                          options.seconds)
                    for title, metric in metrics.items():
                        rows[title].append([name, clients, f"{metric(point['stock']):.1f}",
                                            *(over_stock(metric, point, arm) for arm in columns)])
    print(f"PostgreSQL {build.version}; {machine()}")
    for title in metrics:
        print(f"\n{title}; the others as ratios to stock, with 95% intervals\n")
        print(table(["Case", "Clients", "stock", *columns], rows[title]))


if __name__ == "__main__":
    main()
