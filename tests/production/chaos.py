# SPDX-License-Identifier: MIT
"""Kills pgstall at random moments under pgbench, and fails if that leaves any mark."""

import argparse
import collections
import contextlib
import os
import random
import re
import signal
import subprocess
import sys
import time
from typing import Callable, Iterator

from tests.bench.windows import machine, table
from tests.harness import Cluster, children, default_build, scratch, spawn, stop, wait_until
from tests.trace.breakpoints import has_breakpoints, has_hot_probe
from tests.trace.tracer import PGSTALL, UNGUARDED, default_environment

from .resources import BpfObject, bpf_objects, loaded_objects

PHASES = ("load", "attach", "steady", "window", "detach")
CLIENTS = 4
DETACH_SECONDS = 0.1
STEADY_SECONDS = 0.4


@contextlib.contextmanager
def unharmed_load(cluster: Cluster) -> Iterator[collections.Counter[str]]:
    """Clients that stay, and one that connects for each transaction. None may notice a thing."""
    tally: collections.Counter[str] = collections.Counter()
    cluster.prepare("tpcb")
    loads = [cluster.load("tpcb", CLIENTS), cluster.pgbench("-n", "-C", "-R", 50, "-T", 86400)]
    yield tally
    for load in loads:
        assert load.process.poll() is None, load.wait().output
        # To pgbench this means that its time is up.
        load.process.send_signal(signal.SIGALRM)
        tally["transactions"] += load.wait().transactions
    assert int(cluster.sql("SELECT count(*) FROM pgbench_history")) == tally["transactions"] > 0
    assert cluster.sql("SELECT (SELECT sum(delta) FROM pgbench_history) ="
                       " (SELECT sum(abalance) FROM pgbench_accounts)") == "t"
    assert not re.search("ERROR|PANIC|terminated", cluster.log()), cluster.log()


def any_process(cluster: Cluster, condition: Callable[[Cluster, int], bool],
                pids: list[int]) -> bool:
    """A backend that exits has no code left to read."""
    for pid in pids:
        try:
            if condition(cluster, pid):
                return True
        except (OSError, AssertionError):
            if pid == cluster.pid:
                raise
    return False


def await_no_trace(cluster: Cluster, objects: set[BpfObject]) -> None:
    """The kernel frees some objects a grace period after the last descriptor."""
    wait_until(lambda: not any_process(cluster, has_breakpoints,
                                       [cluster.pid, *children(cluster.pid)]), "the probes to go")
    wait_until(lambda: not objects & loaded_objects(), f"these to go: {objects}", period=0.05)


class Chaos:
    def __init__(self, cluster: Cluster, seed: int):
        self.cluster = cluster
        self.random = random.Random(seed)
        self.errors = scratch("chaos") / "errors"
        # Until a round has measured them.
        self.seconds = {"load": 0.2, "attach": 0.02}
        self.kills: collections.Counter[str] = collections.Counter()
        self.objects = 0

    def _reach(self, tracer: "subprocess.Popen[str]", condition: Callable[[], object]) -> float:
        start = time.monotonic()
        wait_until(lambda: tracer.poll() is not None or condition(), "a phase", period=0.001)
        assert tracer.poll() is None, self.errors.read_text()
        return time.monotonic() - start

    def _is_tracing(self) -> bool:
        return "pgstall: tracing" in self.errors.read_text()

    def _advance(self, tracer: "subprocess.Popen[str]", phase: str) -> float:
        """Returns at the start of a phase, with how long that should last."""
        if phase != "load":
            self.seconds["load"] = self._reach(
                tracer, lambda: any(kind == "link" for kind, _ in bpf_objects(tracer.pid)))
        if phase in self.seconds:
            return self.seconds[phase]
        self.seconds["attach"] = self._reach(tracer, self._is_tracing)
        if phase == "window":
            backends = children(self.cluster.pid)
            self._reach(tracer, lambda: any_process(self.cluster, has_hot_probe, backends))
            return 0.005
        return DETACH_SECONDS if phase == "detach" else STEADY_SECONDS

    def round(self, phase: str) -> None:
        hot = "sampled" if phase == "window" else self.random.choice(["sampled", "exact", "off"])
        share = self.random.random()
        # Over its budget, it would open no window.
        unguarded = UNGUARDED if phase == "window" else ()
        with open(self.errors, "wb") as errors:
            tracer = spawn([PGSTALL, "trace", "-p", self.cluster.pid, "--hot", hot, *unguarded],
                           stdout=subprocess.DEVNULL, stderr=errors, env=default_environment())
        objects: set[BpfObject] = set()
        try:
            seconds = self._advance(tracer, phase)
            if phase == "detach":
                objects.update(bpf_objects(tracer.pid))
                tracer.send_signal(signal.SIGINT)
            time.sleep(share * seconds)
            objects.update(bpf_objects(tracer.pid))
            # A phase may end sooner than it did the last time.
            if phase in self.seconds and self._is_tracing():
                phase = "steady"
            elif phase == "load" and any(kind == "link" for kind, _ in objects):
                phase = "attach"
            tracer.kill()
            status = tracer.wait(60)
        finally:
            stop(tracer)
        ended_first = (phase, status) == ("detach", 0)
        assert status == -signal.SIGKILL or ended_first, self.errors.read_text()
        assert phase == "load" or objects
        await_no_trace(self.cluster, objects)
        self.kills["none: it had detached" if ended_first else phase] += 1
        self.objects += len(objects)

    def run(self, rounds: int) -> None:
        for number in range(rounds):
            self.round(PHASES[number % len(PHASES)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    build = default_build()
    if os.geteuid() != 0 or not build:
        sys.exit("this needs root and a PostgreSQL: run `sudo make chaos`")

    print(f"PostgreSQL {build.version}; {machine()}; seed {options.seed}\n", flush=True)
    with Cluster(build) as cluster, unharmed_load(cluster) as tally:
        chaos = Chaos(cluster, options.seed)
        chaos.run(options.rounds)
    print(table(["Killed in", "Rounds"], chaos.kills.items()))
    print(f"\nAll {tally['transactions']:,} transactions committed and no backend died. No probe is"
          f" left, and none of {chaos.objects:,} programs, links and maps.")


if __name__ == "__main__":
    main()
