# SPDX-License-Identifier: MIT
"""Runs `pgstall serve` under a light load that keeps changing, and fails unless it stays flat.

The server restarts and crashes in the first and the last quarter. It runs unbroken between them,
since attaching afresh would hide a slow leak.
"""

import argparse
import os
import random
import signal
import statistics
import sys
import time
from dataclasses import dataclass
from typing import Optional

from tests.bench.windows import machine, table
from tests.harness import Pgbench, default_build, scratch, wait_until
from tests.trace.stage import CROWD_COUNT, Stage

from .exporter import Exporter
from .resources import bpf_objects, cpu_seconds, descriptor_count, resident_bytes

UPSETS = ("restart", "crash", "restart", "crash")
CONNECTIONS_A_SECOND = 4
LOCK_KINDS = ("spinlock", "lwlock", "dynamic", "predicate", "buffer_header")

# The allocator keeps some of what it is given back, and maps hold a quarter of a second's rows.
RESIDENT_SLACK = 512 * 1024
BPF_SLACK = 256 * 1024


@dataclass(frozen=True)
class Reading:
    resident: float
    descriptors: int
    bpf: float


def summarise(readings: list[Reading]) -> Reading:
    """Scrapes and sampling windows hold descriptors for a moment, so of those the least counts."""
    return Reading(statistics.median(reading.resident for reading in readings),
                   min(reading.descriptors for reading in readings),
                   statistics.median(reading.bpf for reading in readings))


def growth(first: Reading, later: Reading) -> list[str]:
    return [name for name, grew in (("RSS", later.resident > first.resident + RESIDENT_SLACK),
                                    ("descriptors", later.descriptors > first.descriptors),
                                    ("BPF memory", later.bpf > first.bpf + BPF_SLACK)) if grew]


class Soak:
    def __init__(self, stage: Stage, exporter: Exporter):
        self.stage, self.exporter = stage, exporter
        self.random = random.Random(0)
        self.load: Optional[Pgbench] = None
        self.script = scratch("script") / "script.sql"
        self.script.write_text(f"""\\set locks random(1, {CROWD_COUNT})
            \\set number random(0, 63)
            SELECT spin_on_crowd(:locks, 100), acquire('lwlock', :number, 20), look_up('local', 9);
            INSERT INTO churn VALUES (:locks);""")
        stage.sql("CREATE TABLE churn (number int)")
        self._resume()

    def _resume(self) -> None:
        self.exporter.await_value("pgstall_attached", 1)
        self.stage.holder, self.stage.waiter = self.stage.session(), self.stage.session()
        self.load = self.stage.pgbench("-n", "-C", "-c", 2, "-R", CONNECTIONS_A_SECOND,
                                       "-T", 10**8, "-f", self.script)

    def upset(self, how: str) -> None:
        assert self.load
        self.load.stop()
        if how == "restart":
            self.stage.stop()
            self.exporter.await_value("pgstall_attached", 0)
            self.stage.start()
        else:
            ready = self.stage.log().count("ready to accept")
            os.kill(self.stage.holder.pid, signal.SIGKILL)
            wait_until(lambda: self.stage.log().count("ready to accept") > ready, "recovery",
                       period=0.1)
        self._resume()

    def run(self, seconds: float) -> list[Reading]:
        """Each second: a staged wait, a backend that is replaced, a scrape and a reading."""
        readings, pid = [], self.exporter.process.pid
        end = time.monotonic() + seconds
        while (start := time.monotonic()) < end:
            kind, number = self.random.choice(LOCK_KINDS), self.random.randrange(16)
            with self.stage.session() as waiter:
                self.stage.contend(self.stage.lock(kind, number), 0.002, waiter=waiter)
            assert self.load and self.load.process.poll() is None, self.stage.log()[-2000:]
            assert self.exporter.value("pgstall_attached") == 1, self.exporter.log.read_text()
            time.sleep(max(0, start + 1 - time.monotonic()))
            readings.append(Reading(resident_bytes(pid), descriptor_count(pid),
                                    sum(bpf_objects(pid).values())))
        return readings

    def run_upset(self, seconds: float) -> list[Reading]:
        """Gives the readings since the last upset."""
        for how in UPSETS:
            self.upset(how)
            readings = self.run(seconds / len(UPSETS))
        return readings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    quarter = parser.parse_args().minutes * 60 / 4
    build = default_build()
    if os.geteuid() != 0 or not build or quarter < 8:
        sys.exit("this needs root, a PostgreSQL and at least 0.6 minutes: run `sudo make soak`")

    with (Stage(build, {"restart_after_crash": "on"}) as stage,
          Exporter("-D", stage.data_dir) as exporter):
        soak = Soak(stage, exporter)
        soak.run_upset(quarter)
        unbroken = soak.run(2 * quarter)
        part = len(unbroken) // 8
        readings = {"After the first upsets": summarise(unbroken[:part]),
                    "After the unbroken half": summarise(unbroken[-part:]),
                    "After the last upsets": summarise(soak.run_upset(quarter)[-part:])}
        waits, lost = (exporter.value(f"pgstall_{name}")
                       for name in ("lock_wait_seconds_count", "lost_events_total"))
        print(f"PostgreSQL {build.version}; {machine()}\n{4 * quarter / 60:g} minutes,"
              f" {exporter.value('pgstall_attaches_total'):.0f} attaches, {waits:,.0f} waits,"
              f" {lost:.0f} lost events; pgstall used"
              f" {cpu_seconds(exporter.process.pid) / (4 * quarter):.2%} of a CPU\n")
    print(table(["", "RSS, MB", "Descriptors", "BPF memory, MB"],
                ([when, f"{reading.resident / 1e6:.2f}", reading.descriptors,
                  f"{reading.bpf / 1e6:.2f}"] for when, reading in readings.items())))
    first, *later = readings.values()
    if grown := sorted({name for reading in later for name in growth(first, reading)}):
        sys.exit(f"not flat: {', '.join(grown)}")
    if not waits:
        sys.exit("pgstall counted no waits")
    print("\nflat")


if __name__ == "__main__":
    main()
