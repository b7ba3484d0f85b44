# SPDX-License-Identifier: MIT
"""What tracing with default options costs a server, beside bpftrace and pg_wait_sampling.

One unbroken pgbench runs while the tracers, all loaded, take short turns in a shuffled order.
"""

import argparse
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable, Iterator

from tests.harness import BUILD, Build, Cluster, children, default_build, run, scratch, spawn
from tests.harness.bpftrace import Bpftrace
from tests.harness.wait_sampling import wait_sampling_settings
from tests.production.resources import bpf_objects, resident_bytes
from tests.trace.tracer import Trace, total

from .tracer import CLIENTS, WARM_UP_SECONDS, Window, count_transactions, cpu_times, server_for
from .tracer_arms import usdt_script
from .windows import CONTROL, alternate, machine, ratio, table

TURN_MS = 25
SETTLE_SECONDS = 0.005

# pgstall polls once in this many turns, so only their sum has all of its cost.
TURNS_PER_BLOCK = 10

WHOLE_RUN_SECONDS = 4

Turn = Callable[[], Window]


def idle_turn() -> Window:
    time.sleep(SETTLE_SECONDS)
    start = time.time()
    time.sleep(TURN_MS / 1000)
    return Window(start=start, end=time.time())


@contextlib.contextmanager
def turns_of(*arguments: object) -> Iterator[Turn]:
    def answer() -> Window:
        assert process.stdout
        start, end = map(int, process.stdout.readline().split())
        return Window(start=start / 1e9, end=end / 1e9)

    def turn() -> Window:
        print(TURN_MS, file=process.stdin, flush=True)
        return answer()

    with spawn([BUILD / "tests/tracer-turns", *arguments], stdin=subprocess.PIPE,
               stdout=subprocess.PIPE) as process:
        answer()
        yield turn


def usdt_counters(postgres: Path) -> dict[int, int]:
    """For the file offset of each USDT probe, that of the counter which switches it on."""
    segments = [[int(word, 16) for word in words] for words in re.findall(
        r"LOAD +(\w+) (\w+) \w+ (\w+)", run(["readelf", "-lW", postgres]).stdout)]

    def offset_of(address: str) -> int:
        return next((int(address, 16) - start + offset for offset, start, size in segments
                     if 0 <= int(address, 16) - start < size), 0)

    return {offset_of(location): offset_of(counter) for location, counter in re.findall(
        r"Location: (\w+), Base: \w+, Semaphore: (\w+)", run(["readelf", "-nW", postgres]).stdout)}


@contextlib.contextmanager
def bpftrace_turns(postgres: Path) -> Iterator[Turn]:
    """bpftrace compiles and loads the script. Its programs outlive it, in tracer-turns."""
    counters = usdt_counters(postgres)
    with contextlib.ExitStack() as stack:
        with Bpftrace(usdt_script(postgres)) as bpftrace:
            probes = [f"{probe['prog_id']}:{probe['offset']}:{counters[probe['offset']]}"
                      for probe in json.loads(run(["bpftool", "-j", "perf", "list"]).stdout)
                      if probe["pid"] == bpftrace.process.pid and probe["fd_type"] == "uprobe"]
            turn = stack.enter_context(turns_of("uprobes", postgres, *probes))
        yield turn


@contextlib.contextmanager
def sampler_turns(cluster: Cluster) -> Iterator[Turn]:
    """pg_wait_sampling's collector runs only in its turns. Its hooks stay in every arm."""
    [collector] = [pid for pid in children(cluster.pid)
                   if b"pg_wait_sampling" in Path(f"/proc/{pid}/cmdline").read_bytes()]

    def turn() -> Window:
        os.kill(collector, signal.SIGCONT)
        window = idle_turn()
        os.kill(collector, signal.SIGSTOP)
        return window

    turn()
    try:
        yield turn
    finally:
        os.kill(collector, signal.SIGCONT)


def describe_whole_run(cluster: Cluster, pgbench: int) -> str:
    """What the command itself says of its cost and its holders, under the same load."""
    start = time.monotonic()
    with Trace(cluster) as trace:
        attach_seconds = time.monotonic() - start
        pids = [*children(cluster.pid), pgbench, trace.process.pid]
        before, start = cpu_times(pids), time.monotonic()
        time.sleep(WHOLE_RUN_SECONDS)
        busy_cpus = (sum(ns - before.get(thread, 0) for thread, ns in cpu_times(pids).items())
                     / 1e9 / (time.monotonic() - start))
        memory = [resident_bytes(trace.process.pid), sum(bpf_objects(trace.process.pid).values())]
    report, overhead = trace.report, trace.report["overhead"]
    cost_cpus = sum(overhead["cost_ns"].values()) / 1e9 / report["seconds"]
    holders = [holder for row in report["locks"] for holder in row["holders"] or []]
    held_ns = total(holders, "wait_ns")
    known_ns = total((holder for holder in holders if holder["state"] != "unknown"), "wait_ns")
    parts = ", ".join(f"{name} {ns / overhead['base_ns']:.2%}"
                      for name, ns in overhead["cost_ns"].items())
    return (f"`pgstall trace` for {WHOLE_RUN_SECONDS} s: attached in {attach_seconds:.2f} s;"
            f" {memory[0] / 1e6:.0f} MB resident and {memory[1] / 1e6:.0f} MB in the kernel;"
            f" guard at {overhead['level']}\n"
            f"Own estimate {overhead['share']:.1%} ({parts}), which implies a ratio of"
            f" {1 - cost_cpus / busy_cpus:.3f}\n"
            f"{total(report['locks'], 'waits') / report['seconds']:,.0f} waits/s; holder's state"
            f" known for {f'{known_ns / held_ns:.0%}' if held_ns else 'n/a'} of their time")


def block_rates(windows: list[Window]) -> list[float]:
    blocks = [windows[first:first + TURNS_PER_BLOCK]
              for first in range(0, len(windows), TURNS_PER_BLOCK)]
    return [sum(each.tps * (each.end - each.start) for each in block)
            / sum(each.end - each.start for each in block) for block in blocks]


def measure(build: Build, workload: str, options: argparse.Namespace) -> str:
    sampler = wait_sampling_settings(build) if "pg_wait_sampling" in options.arms else None
    logs = scratch("pgbench")
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(server_for(build, workload, sampler))
        pgbench = stack.enter_context(cluster.load(
            workload, options.clients or CLIENTS[workload], "--log", f"--log-prefix={logs}/log"))
        time.sleep(WARM_UP_SECONDS)
        whole_run = describe_whole_run(cluster, pgbench.process.pid)
        turns: dict[str, Turn] = {"none": idle_turn}
        turns["pgstall"] = stack.enter_context(turns_of("pgstall", cluster.pid))
        if "empty" in options.arms:
            turns["empty"] = stack.enter_context(turns_of("empty"))
        if "bpftrace" in options.arms and build.has_usdt:
            turns["bpftrace"] = stack.enter_context(bpftrace_turns(build.postgres))
        if sampler:
            turns["pg_wait_sampling"] = stack.enter_context(sampler_turns(cluster))
        series = alternate(list(turns), lambda arm: turns[arm](), options.blocks * TURNS_PER_BLOCK)
        # pgbench is killed, so what it has yet to write must be from after the last turn.
        time.sleep(0.5)
    count_transactions(logs, [window for windows in series.values() for window in windows])
    rates = {arm: block_rates(windows) for arm, windows in series.items()}
    lines = [table(["Tracer", "Throughput over untraced", "tps"],
                   ([arm, 1 if arm == "none" else ratio(each, rates["none"]),
                     f"{sum(each) / len(each):,.0f}"] for arm, each in rates.items()))]
    lines += [f"pgstall / {arm}: {ratio(rates['pgstall'], rates[arm])}" if arm in rates
              else f"Skipped {arm}: {build} lacks what it needs." for arm in options.arms]
    return "\n".join([*lines, whole_run])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    rivals = ["empty", "bpftrace", "pg_wait_sampling"]
    parser.add_argument("--workloads", nargs="+", choices=CLIENTS,
                        default=["select-only", "tpcb", "wal-write"])
    parser.add_argument("--arms", nargs="*", choices=rivals, default=rivals, help="beside pgstall")
    parser.add_argument("--blocks", type=int, default=40,
                        help=f"each of {TURNS_PER_BLOCK} turns for every arm (default 40)")
    parser.add_argument("--clients", type=int, help="instead of each workload's own")
    options = parser.parse_args()
    build = default_build()
    if os.geteuid() != 0 or not build:
        sys.exit("this needs root and a PostgreSQL: run `sudo make bench-tracer`")
    print(f"PostgreSQL {build.version}; {machine()}")
    print(f"Ratios are medians over blocks, with 95% intervals. {CONTROL} is the baseline again.")
    for workload in options.workloads:
        print(f"\n{workload}, {options.clients or CLIENTS[workload]} clients, {options.blocks}"
              f" blocks\n\n{measure(build, workload, options)}", flush=True)


if __name__ == "__main__":
    main()
