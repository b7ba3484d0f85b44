# SPDX-License-Identifier: MIT
"""What probes on the hot functions and on s_lock do to a server: pgstall against bpftrace.

One unbroken pgbench runs while the tracers take turns, in a shuffled order, for one window each.
"""

import argparse
import bisect
import contextlib
import os
import shutil
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, Iterator, Optional

from tests.harness import Build, Cluster, children, default_build, run, scratch

from .tracer_arms import ARMS, SETTLE_SECONDS, Findings, attached
from .windows import CONTROL, alternate, machine, ratio, table

SCALE = 10
WARM_UP_SECONDS = 2
SETTINGS = {"shared_buffers": "256MB", "max_wal_size": "4GB", "autovacuum": "on"}

# A flush that sleeps briefly and steadily, as a fast disk's would, makes nearly every commit wait
# while the CPUs stay the limit. A real disk would hide the tracer's cost behind its own noise.
FAST_DISK = {"fsync": "on", "commit_delay": 50, "commit_siblings": 0, "max_wal_size": "1GB"}

CLIENTS = {"select-only": 16, "tpcb": 16, "wal-write": 32, "wal-insert-spin": 4}


@dataclass
class Comparison:
    """The first arm is the baseline. `field` is the field of Window that is compared."""

    workloads: list[str]
    arms: list[str]
    field: str
    rounds: int


COMPARISONS = {
    "exact": Comparison(["select-only", "tpcb", "wal-write"],
                        ["none", "pgstall-exact", "bpftrace-three"], "tps", 4),
    "contention": Comparison(["wal-insert-spin"],
                             ["bpftrace-entry", "pgstall", "bpftrace-three"], "spinlock_rate", 10),
}


@dataclass
class Window(Findings):
    start: float = 0
    end: float = 0
    cpu_ns: int = 0
    tps: float = 0
    per_cpu_second: float = 0


Series = dict[str, list[Window]]


def count_transactions(logs: Path, windows: list[Window]) -> None:
    """From pgbench's log, whose lines end with the seconds and microseconds of their commit."""
    ends: list[float] = []
    for log in logs.iterdir():
        with open(log, "rb") as lines:
            ends += (int(fields[4]) + int(fields[5]) / 1e6
                     for line in lines if line.endswith(b"\n") and (fields := line.split()))
        log.unlink()
    ends.sort()
    for window in windows:
        count = bisect.bisect(ends, window.end) - bisect.bisect(ends, window.start)
        window.tps = count / (window.end - window.start)
        window.per_cpu_second = count / (window.cpu_ns / 1e9) if window.cpu_ns else 0


def cpu_times(pids: list[int]) -> dict[Path, int]:
    """Of each thread, in nanoseconds."""
    times = {}
    for pid in pids:
        with contextlib.suppress(OSError):
            for file in Path(f"/proc/{pid}/task").glob("*/schedstat"):
                times[file] = int(file.read_bytes().split()[0])
    return times


@contextlib.contextmanager
def server_for(build: Build, workload: str,
               settings: Optional[dict[str, object]] = None) -> Iterator[Cluster]:
    with (tempfile.TemporaryDirectory(prefix="pgstall-", dir="/dev/shm") as memory,
          Cluster(build, SETTINGS | (settings or {}), start=False) as cluster):
        if workload == "wal-write":
            cluster.configure(FAST_DISK)
            run(["cp", "-a", f"{cluster.data_dir}/pg_wal/.", memory])
            shutil.rmtree(cluster.data_dir / "pg_wal")
            (cluster.data_dir / "pg_wal").symlink_to(memory)
        cluster.start()
        cluster.prepare(workload, SCALE)
        yield cluster


def measure(build: Build, workload: str, arms: list[str], rounds: int,
            options: argparse.Namespace) -> Series:
    def one_window(arm: str) -> Window:
        time.sleep(SETTLE_SECONDS)
        with attached(arm, cluster, options.seconds) as findings:
            pids = [*children(cluster.pid), pgbench.process.pid, *filter(None, [findings.pid])]
            time.sleep(SETTLE_SECONDS)
            before, start = cpu_times(pids), time.time()
            time.sleep(options.seconds)
            after, end = cpu_times(pids), time.time()
        return Window(**vars(findings), start=start, end=end,
                      cpu_ns=sum(ns - before.get(thread, 0) for thread, ns in after.items()))

    logs = scratch("pgbench")
    with server_for(build, workload) as cluster:
        with cluster.load(workload, options.clients or CLIENTS[workload],
                          "--log", f"--log-prefix={logs}/log") as pgbench:
            time.sleep(WARM_UP_SECONDS)
            series = alternate(arms, one_window, rounds)
            # pgbench is killed, so what it has yet to write must be from after the last window.
            time.sleep(0.5)
    count_transactions(logs, [window for windows in series.values() for window in windows])
    return series


def median(values: Iterable[Optional[float]], form: str, unit: float = 1) -> str:
    known = [value / unit for value in values if value is not None]
    return format(statistics.median(known), form) if known else "n/a"


def summarise(series: Series, field: str) -> str:
    def compare(arm: str, other: str, field: str) -> object:
        values, others = ([getattr(window, field) for window in series[name]]
                          for name in (arm, other))
        return 1 if arm == other else ratio(values, others)

    baseline = next(iter(series))
    rows = [[arm, compare(arm, baseline, field), compare(arm, baseline, "per_cpu_second"),
             median((window.tps for window in windows), ",.0f"),
             median((window.lwlock_rate for window in windows), ",.0f"),
             median((window.spinlock_rate for window in windows), ",.0f"),
             median((window.own_share for window in windows), ".1%"),
             median((window.own_cpus and 1 - window.own_cpus * (window.end - window.start) * 1e9
                     / window.cpu_ns for window in windows), ".3f"),
             median((window.attach_seconds for window in windows), ".2f"),
             median((window.memory_bytes for window in windows), ".0f", 1e6)]
            for arm, windows in series.items()]
    text = table(["Tracer", f"{'Throughput' if field == 'tps' else 'Spinlock waits'} ratio",
                  "Work per CPU ratio", "tps", "LWLock sleeps/s", "Spinlock waits/s",
                  "Own estimate", "Ratio that implies", "Attach, s", "Memory, MB"], rows)
    if "pgstall-exact" in series and "bpftrace-three" in series:
        text += (f"\npgstall-exact / bpftrace-three:"
                 f" {compare('pgstall-exact', 'bpftrace-three', field)}")
    return text


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comparisons", nargs="+", choices=COMPARISONS, default=list(COMPARISONS))
    parser.add_argument("--workloads", nargs="+", choices=CLIENTS,
                        help="instead of each comparison's own")
    parser.add_argument("--arms", nargs="+", choices=ARMS,
                        help="what to compare with the baseline, instead of each comparison's own")
    parser.add_argument("--rounds", type=int, help="instead of each comparison's own")
    parser.add_argument("--clients", type=int, help="instead of each workload's own")
    parser.add_argument("--seconds", type=float, default=1, help="a window's length (default 1)")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    build = default_build()
    if os.geteuid() != 0 or not build:
        sys.exit("this needs root and a PostgreSQL: run `sudo make bench-probes`")
    print(f"PostgreSQL {build.version}; {machine()}")
    print(f"Ratios are medians over rounds, with 95% intervals. {CONTROL} is the baseline again.")
    print("Work per CPU is transactions per CPU-second of the server, pgbench and the tracer.")

    for name in options.comparisons:
        comparison = COMPARISONS[name]
        arms = [comparison.arms[0], *(options.arms or comparison.arms[1:])]
        rounds = options.rounds or comparison.rounds
        for workload in options.workloads or comparison.workloads:
            print(f"\n{name}: {workload}, {options.clients or CLIENTS[workload]} clients,"
                  f" {rounds} rounds of {options.seconds:g} s\n", flush=True)
            print(summarise(measure(build, workload, arms, rounds, options), comparison.field),
                  flush=True)


if __name__ == "__main__":
    main()
