# SPDX-License-Identifier: MIT
"""Measures oncpu_spinlock against its rivals, and what the BPF provider costs. Needs root."""

import argparse
import functools
import itertools
import json
import os
import resource
import statistics
import sys
import time
from pathlib import Path
from typing import Callable, NamedTuple

from tests.harness import BUILD, run, scratch
from tests.oncpu.server import client_environment, serving

from .charts import Panel, draw
from .windows import CONTROL, Ratio, alternate, machine, median_interval, ratio, table

LOCKS = BUILD / "tests/bench/oncpu_locks"
COSTS = BUILD / "tests/bench/oncpu_costs"

RIVALS = ["spin", "pg-10", "pg-100", "pg-1000", "pg-adaptive", "yield", "crowd", "mutex",
          "pi-futex"]
# The same lock with no provider shows what is owed to the hint.
UNHINTED = "unhinted"
# Steps of about 1 ns with the lock held, and on average between two sections.
SECTIONS = {"short": (10, 20), "medium": (100, 200), "long": (5000, 10000)}


class Point(NamedTuple):
    section: str
    setsid: bool
    processes: int

    @property
    def group(self) -> str:
        return f"{self.section} sections" + (", setsid" if self.setsid else "")


class Window(NamedTuple):
    per_second: float
    cpu_ns: float
    p999_ns: float
    worst_ns: float
    fairness: float


Results = dict[str, list[Window]]


def foreign_seconds() -> float:
    """A running total of the CPU time that was neither idle nor ours."""
    fields = Path("/proc/stat").read_text().split()
    idle = (int(fields[4]) + int(fields[5])) / os.sysconf("SC_CLK_TCK")
    ours = sum(sum(resource.getrusage(who)[:2])
               for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return float(time.monotonic() * (os.cpu_count() or 1) - idle - ours)


class Undisturbed:
    """Repeats a window in which other work took a fifth of a CPU, while its allowance lasts."""

    def __init__(self, allowance: int):
        self.allowance = allowance
        self.repeated = self.kept = 0

    def measure(self, socket: Path, point: Point, milliseconds: int, arm: str) -> Window:
        while True:
            start, foreign = time.monotonic(), foreign_seconds()
            window = measure_lock(socket, point, arm, milliseconds)
            if foreign_seconds() - foreign < (time.monotonic() - start) / 5:
                return window
            if self.repeated == self.allowance:
                self.kept += 1
                return window
            self.repeated += 1


def measure_lock(socket: Path, point: Point, arm: str, milliseconds: int) -> Window:
    environment = client_environment(socket)
    if arm == UNHINTED:
        del environment["ONCPU_SOCKET"]
    raw = json.loads(run([LOCKS, "oncpu" if arm == UNHINTED else arm, point.processes,
                          *SECTIONS[point.section], int(point.setsid), milliseconds],
                         env=environment).stdout)
    # Pure spinning can go a whole window without one operation.
    operations = max(raw["operations"], 1)
    return Window(operations / raw["wall_ns"] * 1e9, raw["cpu_ns"] / operations, raw["p999_ns"],
                  raw["worst_ns"], raw["fairness"])


def median(windows: list[Window]) -> Window:
    return Window(*(statistics.median(map(float, column)) for column in zip(*windows)))


def against(results: Results, arm: str, field: str = "per_second") -> Ratio:
    return ratio(*([getattr(window, field) for window in results[name]] for name in ("oncpu", arm)))


def detail(point: Point, results: Results) -> str:
    rows = []
    for arm, windows in results.items():
        typical = median(windows)
        rows.append([arm, f"{typical.per_second / 1e6:.3f}",
                     "" if arm == "oncpu" else against(results, arm), f"{typical.cpu_ns:.0f}",
                     f"{typical.p999_ns / 1e3:.1f}", f"{typical.worst_ns / 1e6:.1f}",
                     f"{typical.fairness:.2f}"])
    header = ["Lock", "M ops/s", "oncpu ÷ it", "CPU ns/op", "p99.9 µs", "Worst ms", "Fairness"]
    return f"\n{point.processes} processes, {point.group}\n\n{table(header, rows)}"


def summary(measured: dict[Point, Results]) -> str:
    rows = []
    for point, results in measured.items():
        best = max((arm for arm in RIVALS if arm in results),
                   key=lambda arm: median(results[arm]).per_second)
        rows.append([point.group, point.processes, best, against(results, best),
                     *(against(results, arm) if arm in results else "n/a"
                       for arm in ("yield", UNHINTED, CONTROL))])
    return table(["Load", "Processes", "Best rival", "÷ best", "÷ yield", "÷ unhinted", CONTROL],
                 rows)


def chart(path: Path, measured: dict[Point, Results]) -> None:
    def panel(group: str, what: str, value: Callable[[Window], float], log_y: bool) -> Panel:
        points = [point for point in measured if point.group == group]
        series = {arm: [value(median(measured[point][arm])) for point in points]
                  for arm in measured[points[0]] if arm != CONTROL}
        return Panel(group, [point.processes for point in points], series, "processes", what,
                     log_y=log_y)

    panels = []
    for group in dict.fromkeys(point.group for point in measured):
        panels += [panel(group, "million operations a second", lambda w: w.per_second / 1e6, False),
                   panel(group, "worst wait, ms", lambda w: max(w.worst_ns / 1e6, 0.01), True)]
    draw(path, panels)


def costs(socket: Path, rounds: int) -> str:
    def cost(what: str) -> float:
        return float(run([COSTS, what], env=client_environment(socket)).stdout)

    def switch(arm: str) -> float:
        if arm == "none":
            return cost("switch")
        with serving(socket):
            return cost(arm)

    with serving(socket):
        reads = alternate(["table", "proc"], cost, min(rounds, 15))
    switches = alternate(["none", "switch", "paused", "member", "holding"], switch, rounds)
    rows = [[name, median_interval(series[arm]), ratio(series[arm], series[base]),
             ratio(series[CONTROL], series[base])]
            for name, series, arm, base in [
                ("table read", reads, "table", "table"),
                ("read of /proc/PID/stat", reads, "proc", "table"),
                ("context switch, no provider", switches, "none", "none"),
                ("context switch, oncpu serve", switches, "switch", "none"),
                ("between members, paused", switches, "paused", "none"),
                ("between members that hold nothing", switches, "member", "none"),
                ("between members that hold two locks", switches, "holding", "none")]]
    return table(["Operation", "ns", "Ratio", CONTROL], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, nargs="*", default=[1, 2, 4, 32, 64])
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--setsid", type=int, nargs="+", choices=[0, 1], default=[0, 1])
    parser.add_argument("--rivals", nargs="+", choices=[*RIVALS, UNHINTED],
                        default=[*RIVALS, UNHINTED])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--milliseconds", type=int, default=150, help="the length of a window")
    parser.add_argument("--repeats", type=int, default=300, help="of disturbed windows, at most")
    parser.add_argument("--cost-rounds", type=int, default=41)
    parser.add_argument("--chart", type=Path, default=BUILD / "bench/oncpu.svg")
    options = parser.parse_args()
    if os.geteuid() != 0 or Path("/dev/oncpu").exists():
        sys.exit("this measures the BPF provider: run it as root, with oncpu.ko unloaded")

    socket = scratch("oncpu") / "socket"
    measured: dict[Point, Results] = {}
    windows = Undisturbed(options.repeats)
    print(machine())
    with serving(socket):
        for point in itertools.starmap(Point, itertools.product(
                options.sections, map(bool, options.setsid), options.processes)):
            measure = functools.partial(windows.measure, socket, point, options.milliseconds)
            measured[point] = alternate(["oncpu", *options.rivals], measure, options.rounds)
            print(detail(point, measured[point]), flush=True)
    if measured:
        print(f"\noncpu's throughput as a ratio\n\n{summary(measured)}")
        print(f"\nDisturbed windows: {windows.repeated} repeated, {windows.kept} kept")
        chart(options.chart, measured)
        print(f"The chart is {options.chart}")
    if options.cost_rounds:
        print(f"\n{costs(socket, options.cost_rounds)}")


if __name__ == "__main__":
    main()
