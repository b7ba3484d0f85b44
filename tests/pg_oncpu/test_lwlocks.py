# SPDX-License-Identifier: MIT
"""What a contender for an LWLock does, by the view and by its own clocks and switches."""

import contextlib
import os
import signal
import time

import pytest

from tests.harness import wait_until
from tests.trace.scheduling import CPUS, favoured, stopped
from tests.trace.stage import SLEEP_NEVER, await_state

from .hinted import Hinted

pytestmark = pytest.mark.timed

SECOND_US = 1_000_000
PATIENCE_S = 0.1
TURNS_OUT = 64


@pytest.fixture(scope="module")
def shared_server(each_major, provider):
    settings = {"pg_oncpu.max_lwlock_spin_us": SECOND_US, "pg_oncpu.max_lwlock_spinners": 1}
    with Hinted(each_major, provider.env, settings) as server:
        yield server


@pytest.fixture
def server(shared_server):
    """With a new waiter, since a backend remembers where spinning has not paid."""
    with shared_server.session() as shared_server.waiter:
        shared_server.await_provider("bpf")
        os.sched_setaffinity(shared_server.waiter.pid, CPUS[:1])
        yield shared_server


@contextlib.contextmanager
def held_running(server, lock):
    with favoured(server.holder.pid), server.held(lock, "running"):
        yield


def outcomes(moved):
    return {name: count for name, count in moved.items() if count and not name.endswith("_ns")}


def tranche_of(kind):
    return "BufferContent" if kind == "content" else "known_waits"


@pytest.mark.parametrize("kind, way", [("lwlock", "exclusive"), ("lwlock", "shared"),
                                       ("content", "exclusive"), ("content", "shared")])
def test_running_holder_is_outlasted_without_a_sleep(server, kind, way):
    lock = server.lock(kind)
    with server.contenders(tranche_of(kind)) as moved:
        with held_running(server, lock):
            server.start_waiting(lock, way, SLEEP_NEVER)
        seen = server.seen()
    assert outcomes(moved) == {"won": 1}
    assert seen.waited and not seen.switches
    assert 0 < moved["won_ns"] <= seen.wall_ns and not moved["wasted_ns"]


@pytest.mark.parametrize("kind", ["lwlock", "content"])
@pytest.mark.parametrize("manner", ["running", "shared"])
def test_holder_off_its_cpu_is_not_spun_for(server, kind, manner):
    lock = server.lock(kind)
    with server.contenders(tranche_of(kind)) as moved:
        with server.held(lock, manner), stopped(server.holder.pid):
            server.await_off_cpu(server.holder)
            server.start_waiting(lock)
        seen = server.seen()
    assert +moved == {"off_cpu": 1} and seen.switches == 1


def test_sleeping_holder_makes_the_tranche_sit_out(server):
    lock = server.lock("lwlock")
    with server.contenders() as moved:
        for _ in range(2):
            with server.held(lock, "running"), stopped(server.holder.pid):
                server.await_off_cpu(server.holder)
                server.start_waiting(lock)
            server.seen()
    assert +moved == {"off_cpu": 1, "skipped": 1}


def test_spin_ends_when_the_holder_leaves_its_cpu(server):
    lock = server.lock("lwlock")
    with server.contenders() as moved:
        with held_running(server, lock):
            server.start_waiting(lock, spins_per_delay=SLEEP_NEVER)
            with stopped(server.holder.pid):
                server.await_semaphore(server.waiter)
        seen = server.seen()
    assert outcomes(moved) == {"off_cpu": 1}
    assert 0 < moved["wasted_ns"] <= seen.wall_ns


def test_holder_preempted_on_the_same_cpu_is_given_it(server):
    lock = server.lock("lwlock")
    with server.session() as holder, server.contenders() as moved:
        server.await_provider("bpf", holder)
        os.sched_setaffinity(holder.pid, CPUS[:1])
        # Twice, since a holder that is only preempted does not make the tranche sit out.
        for _ in range(2):
            with server.held(lock, "running", holder):
                server.start_waiting(lock)
            server.seen()
    assert +moved == {"yields": 2, "off_cpu": 2}


@pytest.mark.slow
def test_tranche_where_spinning_fails_stops_and_tries_again(build, start_hinted):
    server = start_hinted(build)
    server.await_provider("bpf")
    os.sched_setaffinity(server.waiter.pid, CPUS[:1])

    def wait(lock, tranche, times):
        with server.contenders(tranche) as moved:
            for _ in range(times):
                with held_running(server, lock):
                    server.start_waiting(lock)
                server.seen()
        return outcomes(moved)

    lock = server.lock("lwlock")
    assert wait(lock, "known_waits", 1) == {"timeouts": 1}
    assert wait(server.lock("content"), "BufferContent", 1) == {"timeouts": 1}
    assert wait(lock, "known_waits", TURNS_OUT) == {"skipped": TURNS_OUT}
    assert wait(lock, "known_waits", 1) == {"timeouts": 1}


def test_spinners_beyond_the_limit_queue_until_a_seat_is_free(server):
    lock = server.lock("lwlock")
    with server.session() as late:
        server.await_provider("bpf", late)
        os.sched_setaffinity(late.pid, CPUS[:1])
        with server.contenders() as moved:
            with contextlib.ExitStack() as stopping:
                with held_running(server, lock):
                    server.start_waiting(lock, spins_per_delay=SLEEP_NEVER)
                    server.start_waiting(lock, waiter=late)
                    # Otherwise it could get the lock first, and the spinner would yield to it.
                    stopping.enter_context(stopped(late.pid))
                first = server.seen()
            second = server.seen(late)
        assert outcomes(moved) == {"won": 1, "deferred": 1}
        assert not first.switches and second.switches

        with server.contenders() as moved:
            with held_running(server, lock):
                server.start_waiting(lock, spins_per_delay=SLEEP_NEVER, waiter=late)
            server.seen(late)
        assert outcomes(moved) == {"won": 1}


@pytest.mark.slow
def test_spinner_without_a_cpu_loses_its_seat(server):
    lock = server.lock("lwlock")
    with server.session() as late, server.contenders() as moved:
        server.await_provider("bpf", late)
        os.sched_setaffinity(late.pid, CPUS[:1])
        # The kernel preempts even a real-time holder within a second, so there are two holds.
        with contextlib.ExitStack() as stopping:
            with held_running(server, lock):
                server.start_waiting(lock, spins_per_delay=SLEEP_NEVER)
                stopping.enter_context(stopped(server.waiter.pid))
            time.sleep(1)
            with held_running(server, lock):
                server.start_waiting(lock, spins_per_delay=SLEEP_NEVER, waiter=late)
            assert not server.seen(late).switches
        server.seen()
    assert outcomes(moved) == {"won": 2}


def test_nobody_spins_past_an_overdue_waiter(server):
    """Neither while it is in the queue, nor once it has been woken and has yet to run."""
    lock = server.lock("lwlock")
    with server.session() as sharer, server.session() as overdue:
        server.await_provider("bpf", sharer, overdue)
        with server.held(lock, "shared", sharer), server.contenders() as moved:
            with stopped(sharer.pid):
                server.await_off_cpu(sharer)
                server.start_waiting(lock, waiter=overdue)
            time.sleep(PATIENCE_S)
            server.start_waiting(lock)
            os.kill(overdue.pid, signal.SIGSTOP)
            await_state(overdue.pid, "T")
        assert outcomes(moved) == {"off_cpu": 1, "deferred": 1}

        with server.session() as late, server.held(lock, "running"), server.contenders() as moved:
            server.await_provider("bpf", late)
            server.start_waiting(lock, waiter=late)
            os.kill(overdue.pid, signal.SIGCONT)
            server.let_go(server.holder)
            for waiter in (overdue, server.waiter, late):
                server.seen(waiter)
        assert outcomes(moved) == {"deferred": 1}
    with server.contenders() as moved:
        with held_running(server, lock):
            server.start_waiting(lock, spins_per_delay=SLEEP_NEVER)
        server.seen()
    assert outcomes(moved) == {"won": 1}


@pytest.mark.slow
@pytest.mark.parametrize("policy, spin_us, expected", [
    ("stock", 20, {}), ("yield", 20, {}), ("hint", 0, {}), ("blind", 20, {"timeouts": 1})])
def test_other_settings(build, start_hinted, policy, spin_us, expected):
    server = start_hinted(build, {"pg_oncpu.policy": policy,
                                  "pg_oncpu.max_lwlock_spin_us": spin_us})
    with server.contenders() as moved:
        assert server.contend(server.lock("lwlock")).switches == 1
    assert outcomes(moved) == expected


def test_hints_pause_while_statements_do_not_contend(build, start_hinted):
    def await_paused(paused):
        wait_until(lambda: server.stats()["hints_paused"] is paused, f"paused to be {paused}",
                   period=0.02)

    server = start_hinted(build)
    await_paused(False)
    with server.load("statement-spin", 1):
        await_paused(True)
        with server.load("one-tag", 4):
            await_paused(False)
        await_paused(True)
    await_paused(False)
