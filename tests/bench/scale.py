# SPDX-License-Identifier: MIT
"""What a wait costs to trace on a server with 10 backends, and on one with 2,000.

Cost is the server's CPU time for each wait, which includes the probes', less that without pgstall.
All the backends take turns at the spinlock waits. Two have the LWLock sleeps while the rest idle.
"""

import argparse
import contextlib
import os
import resource
import signal
import sys
import time
from dataclasses import dataclass
from typing import Callable, Iterator

from tests.harness import Build, children, default_build, scratch, wait_until
from tests.production.resources import bpf_objects, cpu_seconds, resident_bytes
from tests.trace.stage import CUE_HOLDING, Stage, cpu_ns, task_state
from tests.trace.tracer import Trace, rows_at_site, total

from .windows import CONTROL, alternate, machine, median_interval, ratio, table

SPINS = 100
SPIN_SECONDS = 0.15
VOLLEYS = 3000
SETTLE_SECONDS = 0.5
IDLE_SECONDS = 2
ACTIVE = "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND pid <> pg_backend_pid()"


@dataclass
class Window:
    spinlock_us: float
    lwlock_us: float
    idle_cpu_percent: float
    memory_mb: float
    resident_mb: float
    attach_seconds: float
    busy_attach_seconds: float


class Crowd:
    """A server whose clients are one pgbench, which is stopped except in a window."""

    def __init__(self, stage: Stage, backends: int):
        self.stage = stage
        script = scratch("script") / "script.sql"
        script.write_text(f"SELECT spin_on_crowd(64, {SPINS}), nextval('turns');")
        stage.sql("CREATE SEQUENCE turns MINVALUE 0 START 0; SELECT nextval('turns')")
        self.load = stage.pgbench("-n", "-M", "prepared", "-c", backends, "-T", 86400,
                                  "-f", script).process
        wait_until(lambda: self.turns() > 5 * backends, "every client to be at work", 300, 0.1)
        self.pids = children(stage.pid)
        self._pause()

    def turns(self) -> int:
        return int(self.stage.waiter.value("SELECT last_value FROM turns"))

    def _pause(self) -> None:
        self.load.send_signal(signal.SIGSTOP)
        wait_until(lambda: task_state(self.load.pid) == "T", "pgbench to stop")
        # The first finds one that has yet to read its query, and the second one that sleeps in it.
        for _ in range(2):
            wait_until(lambda: all(task_state(pid) == "S" for pid in self.pids), "quiet", 60, 0.05)
            wait_until(lambda: self.stage.waiter.value(ACTIVE) == "0", "idleness", 60, 0.05)

    def spin(self) -> int:
        before = self.turns()
        self.load.send_signal(signal.SIGCONT)
        time.sleep(SPIN_SECONDS)
        self._pause()
        return SPINS * (self.turns() - before)

    def volley(self) -> int:
        self.stage.holder.send(f"SELECT serve_volleys({VOLLEYS})")
        self.stage.await_cue(self.stage.holder, CUE_HOLDING)
        sleeps = int(self.stage.waiter.value(f"SELECT return_volleys({VOLLEYS})"))
        self.stage.holder.receive()
        return sleeps

    def cpu_us(self, work: Callable[[], int]) -> tuple[float, int]:
        """The server's CPU time for each wait, and the number of waits."""
        before = sum(map(cpu_ns, self.pids))
        waits = work()
        return (sum(map(cpu_ns, self.pids)) - before) / 1000 / waits, waits

    def attach_busy(self) -> float:
        self.load.send_signal(signal.SIGCONT)
        time.sleep(SETTLE_SECONDS)
        start = time.monotonic()
        with Trace(self.stage):
            seconds = time.monotonic() - start
            self._pause()
        return seconds

    def measure(self) -> Window:
        plain = [self.cpu_us(work)[0] for work in (self.spin, self.volley)]
        busy_attach = self.attach_busy()
        start = time.monotonic()
        with Trace(self.stage) as trace:
            attach, pid = time.monotonic() - start, trace.process.pid
            time.sleep(SETTLE_SECONDS)
            start, before = time.monotonic(), cpu_seconds(pid)
            time.sleep(IDLE_SECONDS)
            idle = (cpu_seconds(pid) - before) / (time.monotonic() - start)
            resident = resident_bytes(pid)
            memory = resident + sum(bpf_objects(pid).values())
        with Trace(self.stage, "--hot", "off", "--max-overhead", "off") as trace:
            (spinlock, spins), (lwlock, _) = map(self.cpu_us, (self.spin, self.volley))
        counted = total(rows_at_site(trace.report, "spin_on_crowd"), "waits")
        assert counted == spins, (counted, spins, len(self.pids), trace.report["lost"])
        return Window(spinlock - plain[0], lwlock - plain[1], 100 * idle, memory / 1e6,
                      resident / 1e6, attach, busy_attach)


@contextlib.contextmanager
def crowd_of(build: Build, backends: int) -> Iterator[Crowd]:
    """With an executable of its own, so that the other server's processes get no probes."""
    with Stage(Build(f"crowd{backends}", build.pg_config),
               {"max_connections": backends + 20}) as stage:
        yield Crowd(stage, backends)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backends", type=int, nargs=2, default=[10, 2000])
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    build = default_build()
    if os.geteuid() != 0 or not build:
        sys.exit("this needs root and a PostgreSQL: run `sudo make bench-scale`")
    # pgbench needs a descriptor for each client.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    with contextlib.ExitStack() as stack:
        crowds = {f"{count:,}": stack.enter_context(crowd_of(build, count))
                  for count in options.backends}
        series = alternate(list(crowds), lambda arm: crowds[arm].measure(), options.rounds)

    def column(arm: str, field: str) -> list[float]:
        return [getattr(window, field) for window in series[arm]]

    def cells(arm: str) -> Iterator[object]:
        for field in ("spinlock_us", "lwlock_us"):
            yield median_interval(column(arm, field))
            yield "" if arm == few else ratio(column(arm, field), column(few, field))
        for field in ("idle_cpu_percent", "resident_mb", "memory_mb", "attach_seconds",
                      "busy_attach_seconds"):
            yield f"{median_interval(column(arm, field)).median:.3g}"

    few = next(iter(series))
    print(f"PostgreSQL {build.version}; {machine()}; {options.rounds} rounds")
    print(f"Medians with 95% intervals. {CONTROL} is the small server again.\n")
    print(table(["Backends", "Spinlock wait, µs", "Ratio", "LWLock sleep, µs", "Ratio",
                 "pgstall when idle, % of a CPU", "RSS, MB", "With BPF memory",
                 "Attach, s", "While all are busy"],
                ([arm, *cells(arm)] for arm in series)))


if __name__ == "__main__":
    main()
