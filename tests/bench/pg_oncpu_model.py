# SPDX-License-Identifier: MIT
"""A MODEL of one exclusive LWLock on a large machine, from times measured on this one.

It simulates PostgreSQL's queue, the policy of lwlock_policy.h without its yield and its patience,
and one run queue for all CPUs. Every CPU is as near to any other as the two that were measured,
and a cache line serves any number of readers at once. Both flatter a large machine.
"""

import argparse
import heapq
import itertools
import random
import time
from collections import deque
from dataclasses import dataclass, replace
from typing import Generator, Optional

from tests.harness import BUILD, Cluster, default_build, run
from tests.pg_oncpu.hinted import TRIALS, build_pg_oncpu
from tests.pg_oncpu.memory import Memory
from tests.trace.scheduling import CPUS

from .windows import machine, table

# As in lwlock_policy.h and pg_oncpu.c. All times are in nanoseconds.
MIN_GAP, MAX_GAP, COLLIDING, BOUND = 500, 8000, 20_000, 50_000
LOSS_PRICE, MAX_CREDIT, TURNS_OUT = 8, 32, 64

# Assumed: the lines that a hold writes, the lock's among them, and the scheduler's slice.
LINES = 4
SLICE = 3_000_000

ONE_TAG_HOLDS = 400
SAMPLES = 200_000

# A client yields how long it computes, or None to sleep until it is woken.
Steps = Generator[Optional[float], None, None]


@dataclass(frozen=True)
class Times:
    hold: float
    between: float
    move: float
    post: float
    wake: float


class Client:
    def __init__(self, model: "Model"):
        self.steps = model.work(self)
        self.is_running = False
        self.slice_end = 0.0
        self.credit = 0
        self.gap = MIN_GAP
        self.last_spin = 0.0


class Model:
    def __init__(self, times: Times, policy: str, seats: int, cpus: int, clients: int):
        """With 0 seats, any number may spin."""
        self.times, self.policy, self.idle_cpus = times, policy, cpus
        self.seats = seats or clients
        self.seated_until: dict[Client, float] = {}
        self.random = random.Random(1)
        self.now, self.holds = 0.0, 0
        self.holder: Optional[Client] = None
        self.last_holder: Optional[Client] = None
        self.line_was_taken = self.wake_is_pending = False
        self.waiters: deque[Client] = deque()
        self.runnable = deque(Client(self) for _ in range(clients))
        self.events: list[tuple[float, int, Client]] = []
        self.order = itertools.count()

    def after(self, delay: float, client: Client) -> None:
        heapq.heappush(self.events, (self.now + delay, next(self.order), client))

    def run(self, duration: float) -> int:
        """How many holds there were."""
        while self.now < duration:
            while self.idle_cpus and self.runnable:
                client = self.runnable.popleft()
                client.is_running, self.idle_cpus = True, self.idle_cpus - 1
                client.slice_end = self.now + SLICE * self.random.uniform(0.5, 1.5)
                self.after(0, client)
            self.now, _, client = heapq.heappop(self.events)
            if not client.is_running:
                self.runnable.append(client)
                continue
            step = next(client.steps)
            if step is None:
                client.is_running, self.idle_cpus = False, self.idle_cpus + 1
            elif self.runnable and self.now + step > client.slice_end:
                client.is_running, self.idle_cpus = False, self.idle_cpus + 1
                self.after(step, client)
            else:
                self.after(step, client)
        return self.holds

    def attempt(self, client: Client) -> bool:
        if self.holder:
            self.line_was_taken = True
        else:
            self.holder, self.line_was_taken = client, False
        return self.holder is client

    def keeps_seat(self, client: Client, left: float) -> bool:
        if client not in self.seated_until:
            if sum(until > self.now for until in self.seated_until.values()) >= self.seats:
                return False
            self.seated_until[client] = self.now + left
        return True

    def spin(self, client: Client) -> Steps:
        is_hinted, spun = self.policy == "hint", 0
        if is_hinted and client.credit < 0:
            client.credit += 1
            return
        if self.now - client.last_spin >= COLLIDING:
            client.gap = MIN_GAP // 2
        while spun < BOUND and self.holder is not client:
            if is_hinted and self.holder and not self.holder.is_running:
                return
            if is_hinted and spun and not self.keeps_seat(client, BOUND - spun):
                return
            client.gap = min(2 * client.gap, MAX_GAP)
            gap = min(client.gap, BOUND - spun)
            spun += gap
            yield gap + self.times.move
            self.attempt(client)
        client.last_spin = self.now
        if self.holder is client:
            client.credit = min(client.credit + 1, MAX_CREDIT)
        elif (credit := client.credit - LOSS_PRICE) >= 0:
            client.credit = credit
        else:
            client.credit = -TURNS_OUT

    def acquire(self, client: Client) -> Steps:
        if not self.attempt(client) and self.policy != "stock":
            yield from self.spin(client)
            self.seated_until.pop(client, None)
        while not self.attempt(client):
            # It joins the queue and tries again, which moves the lock's line twice.
            yield 2 * self.times.move
            if self.attempt(client):
                yield self.times.move
                return
            self.waiters.append(client)
            yield None
            self.wake_is_pending = False

    def work(self, client: Client) -> Steps:
        while True:
            yield self.times.between * self.random.uniform(0.5, 1.5)
            yield from self.acquire(client)
            yield self.times.hold + (self.last_holder is not client) * LINES * self.times.move
            if self.line_was_taken:
                yield self.times.move
            self.holder, self.last_holder = None, client
            self.holds += 1
            if self.waiters and not self.wake_is_pending:
                self.wake_is_pending = True
                self.after(self.times.wake, self.waiters.popleft())
                yield self.times.post


def measure_times() -> Times:
    """The hold is one-tag's, from how often its lock is seen taken while one client runs it."""
    build = default_build()
    assert build, "no PostgreSQL to run"
    build_pg_oncpu(build)
    build.build_extension(TRIALS)
    with Cluster(build, {"shared_preload_libraries": "trials, pg_oncpu", "huge_pages": "off",
                         "pg_oncpu.policy": "stock"}) as cluster:
        cluster.sql("CREATE FUNCTION lock_addresses() RETURNS text AS 'trials' LANGUAGE C")
        # The lock manager's 16 come before the predicate locks' 16, which are the last.
        locks = [int(word, 16) for word in cluster.sql("SELECT lock_addresses()").split()[-32:-16]]
        offset, bit = divmod(32 + (18 if build.major >= 18 else 24), 8)
        memory, taken = Memory(cluster), [0] * len(locks)
        with cluster.load("one-tag", 1, "-T", 5) as pgbench:
            time.sleep(1)
            for _ in range(SAMPLES):
                for index, lock in enumerate(locks):
                    taken[index] += memory.byte_at(lock + offset) >> bit & 1
            cycle = 1e9 / pgbench.wait().tps / ONE_TAG_HOLDS
    costs = run([BUILD / "tests/bench/pg_oncpu_costs", CPUS[0], CPUS[-1]]).stdout.split()
    hold = cycle * max(taken) / SAMPLES
    return Times(round(hold), round(cycle - hold), *map(int, costs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpus", type=int, default=64)
    parser.add_argument("--milliseconds", type=int, default=30, help="to simulate")
    parser.add_argument("--times", nargs=5, type=float, metavar="NS",
                        help="instead of measuring: hold, between holds, line move, post, wake-up")
    parser.add_argument("--spinners", nargs="+", type=int, default=[0, 2, 4, 8, 16],
                        help="the values of pg_oncpu.max_lwlock_spinners to try")
    options = parser.parse_args()
    times = Times(*options.times) if options.times else measure_times()

    # A demand of 1 would just keep the lock busy, if nobody waited and every line had to move.
    cold_hold = times.hold + LINES * times.move
    cases = [(2, 2, times.between)] + [
        (options.cpus, clients, between) for clients in (options.cpus, 2 * options.cpus)
        for between in [*(cold_hold * (options.cpus / demand - 1) for demand in (0.5, 1, 2, 8)),
                        times.between]]
    arms = [("stock", 0), ("blind", 0), *(("hint", seats) for seats in options.spinners)]
    rows = []
    for cpus, clients, between in cases:
        stock, *others = (
            Model(replace(times, between=between), *arm, cpus, clients).run(
                options.milliseconds * 1e6) for arm in arms)
        rows.append([cpus, clients, f"{between / 1000:.1f}",
                     f"{cpus * cold_hold / (cold_hold + between):.1f}",
                     *(f"{holds / stock:.2f}" for holds in others)])
    print(f"A model, not a measurement. {times} in ns; {machine()}\n")
    print(table(["CPUs", "Clients", "Between holds, µs", "Demand", "blind",
                 *(f"hint, {seats or 'any'}" for seats in options.spinners)], rows))


if __name__ == "__main__":
    main()
