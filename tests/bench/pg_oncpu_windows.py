# SPDX-License-Identifier: MIT
"""Switches pg_oncpu's settings in short windows under one load, and compares pgbench's logs."""

import bisect
import os
import random
import signal
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Mapping, Sequence, TypeVar

from tests.harness import Cluster, scratch
from tests.pg_oncpu.memory import Memory
from tests.trace.scheduling import prompt

from .windows import CONTROL, Ratio, alternate

# Queues and half-done transactions outlast a switch, and for longer with more clients. So windows
# grow with the clients, and the start of each is not counted.
MIN_WINDOW_S = 0.04
WINDOW_S_PER_CLIENT = 0.001
SETTLING = 0.2
WARM_UP_S = 0.5
RESAMPLES = 400
SLOWEST_SHARE = 0.02

Arms = Mapping[str, Mapping[str, int]]


@dataclass
class Window:
    start: float
    end: float
    transactions: int = 0
    latencies_us: list[int] = field(default_factory=list)  # only the arm's slowest


W = TypeVar("W")
Metric = Callable[[Sequence[W]], float]


def tps(windows: Sequence[Window]) -> float:
    return (sum(window.transactions for window in windows)
            / sum(window.end - window.start for window in windows))


def p999_ms(windows: Sequence[Window]) -> float:
    rank = sum(window.transactions for window in windows) // 1000 + 1
    slowest = sorted(latency for window in windows for latency in window.latencies_us)[-rank:]
    return slowest[0] / 1000 if slowest else 0


def pooled_ratio(metric: Metric[W], arm: Sequence[W], *bases: Sequence[W]) -> Ratio:
    """Over all rounds together, with a 95% interval from resampling the rounds.

    A few preempted holders cause most of the waiting, and a median of rounds would miss them.
    """
    def over(rounds: Sequence[int]) -> float:
        base = metric([each[index] for each in bases for index in rounds])
        return metric([arm[index] for index in rounds]) / base if base else float("inf")

    rounds = range(len(arm))
    if not metric(bases[0]):
        return Ratio(float("nan"), float("nan"), float("nan"), 0)
    spread = sorted(over(random.choices(rounds, k=len(rounds))) for _ in range(RESAMPLES))
    whole, tail = over(rounds), RESAMPLES // 40
    return Ratio(whole, min(spread[tail], whole), max(spread[-1 - tail], whole), len(rounds))


def over_stock(metric: Metric[W], point: Mapping[str, Sequence[W]], arm: str) -> Ratio:
    """The control is set against the other stock series, and any other arm against both."""
    bases = [point["stock"]] if arm == CONTROL else [point["stock"], point[CONTROL]]
    return pooled_ratio(metric, point[arm], *bases)


def add_latencies(windows: list[Window], logs: Path) -> None:
    """Gives each transaction to the window in which it ended."""
    windows.sort(key=lambda window: window.start)
    starts = [window.start for window in windows]
    for log in logs.iterdir():
        with open(log, "rb") as lines:
            for line in lines:
                _, _, latency, _, second, microsecond = line.split()
                end = int(second) + int(microsecond) / 1e6
                window = windows[bisect.bisect(starts, end) - 1]
                if window.start <= end < window.end:
                    window.latencies_us.append(int(latency))
        log.unlink()


def keep_slowest(windows: Sequence[Window]) -> None:
    """Resampling a percentile from all the latencies would take longer than measuring them."""
    latencies = sorted(latency for window in windows for latency in window.latencies_us)
    least = latencies[int(len(latencies) * (1 - SLOWEST_SHARE))]
    for window in windows:
        window.transactions = len(window.latencies_us)
        window.latencies_us = [latency for latency in window.latencies_us if latency >= least]


def measure_point(cluster: Cluster, memory: Memory, workload: str, clients: int, arms: Arms,
                  seconds: float) -> dict[str, list[Window]]:
    """The first arm is `stock`."""
    length = max(MIN_WINDOW_S, clients * WINDOW_S_PER_CLIENT)
    logs = scratch("latencies")
    threads = min(clients, max(2, len(os.sched_getaffinity(0)) // 4))
    pgbench = cluster.load(workload, clients, "-j", threads, "-l", f"--log-prefix={logs}/log")
    time.sleep(WARM_UP_S)

    def measure(arm: str) -> Window:
        memory.apply(arms[arm])
        start = time.time()
        time.sleep(length)
        return Window(start + SETTLING * length, time.time())

    with prompt(os.getpid()):
        results = alternate(list(arms), measure, max(round(seconds / length / (len(arms) + 1)), 1))
    memory.apply({})
    # This is how pgbench learns that its time is up.
    pgbench.process.send_signal(signal.SIGALRM)
    pgbench.wait()
    add_latencies([window for windows in results.values() for window in windows], logs)
    for windows in results.values():
        keep_slowest(windows)
    cluster.await_pgbench_exit()
    return results
