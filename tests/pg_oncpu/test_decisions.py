# SPDX-License-Identifier: MIT
"""What a waiter does, by its holder's state, the settings and the provider."""

import os
import signal
import time

import pytest

from tests.harness import wait_until
from tests.trace.scheduling import CPUS, starved
from tests.trace.stage import CUE_NONE, runqueue_ns
from tests.trace.timing import check_time, repeats_if_stolen

from .hinted import Provider


def test_stopped_holder_is_awaited_without_spinning(server):
    lock, awaits = server.lock("spinlock"), server.stats()["awaits"]
    with server.held_and_stopped(lock):
        with server.decisions() as moved:
            server.start_waiting(lock)
            wait_until(lambda: server.stats()["awaits"] >= awaits + 3, "several sleeps")
    seen = server.seen()
    assert moved["awaits"] and not moved["back_offs"] and not moved["yields"]
    assert not moved["spins"] and not moved["lingers"] and seen.sleeps >= moved["awaits"]


@pytest.mark.parametrize("max_linger_us", [0, 1000])
def test_holder_queued_on_another_cpu_is_awaited_after_a_while(server, max_linger_us):
    server.set_limit("pg_oncpu.max_linger_us", max_linger_us)
    os.sched_setaffinity(server.waiter.pid, CPUS[:1])
    # The table has the CPU on which a task last ran, so it must have run there already.
    os.sched_setaffinity(server.holder.pid, CPUS[-1:])
    lock = server.lock("spinlock")
    # Once no longer starved, the holder may move to the waiter's CPU, and be yielded to.
    with server.held(lock, "running"), starved(server, server.holder.pid):
        with server.decisions() as moved:
            server.start_waiting(lock)
            wait_until(lambda: server.stats()["awaits"], "the waiter to give up its CPU")
    server.seen()
    assert bool(moved["lingers"]) == bool(max_linger_us) and not moved["yields"]


@repeats_if_stolen
def test_waiter_is_woken_when_its_holder_has_run(server):
    """Its sleep would otherwise last 100 ms. Time that anyone queued for a CPU is not lateness."""
    def queued_ns():
        return sum(map(runqueue_ns, (server.holder.pid, server.waiter.pid, os.getpid())))

    lock = server.lock("spinlock")
    with server.held_and_stopped(lock):
        server.start_waiting(lock)
        # The sleeps grow with the age of the wait.
        time.sleep(0.2)
        awaits = server.stats()["awaits"]
        wait_until(lambda: server.stats()["awaits"] > awaits, "a new sleep", period=0.002)
        server.cues[server.holder.pid] = CUE_NONE
        before = queued_ns()
        start = time.monotonic_ns()
    seen = server.seen()
    check_time(seen.begin_ns + seen.wall_ns - start, 0, 50e6 + queued_ns() - before, seen)


def test_stopped_holder_changes_no_decision_on_another_lock(server):
    """The other holder is inside a call, where it is never published, so it seems to run."""
    stopped, other = server.lock("spinlock"), server.lock("spinlock")
    other_holder, second_waiter = server.session(), server.session()
    server.await_provider("bpf", other_holder, second_waiter)

    def wait_for_other():
        with server.decisions() as moved:
            with server.held(other, "calling", other_holder):
                server.start_waiting(other)
            server.seen()
        return moved

    alone = wait_for_other()
    with server.held_and_stopped(stopped):
        beside = wait_for_other()
        with server.decisions() as behind:
            server.start_waiting(stopped, waiter=second_waiter)
    server.seen(second_waiter)

    assert behind["awaits"] and not behind["back_offs"]
    for moved in (alone, beside):
        assert moved["back_offs"] and moved["spins"] >= 1000 * moved["back_offs"]
        assert not moved["awaits"] and not moved["yields"]


@pytest.mark.parametrize("max_spins", [7, 50000])
def test_max_spins_bounds_each_round_of_spinning(server, max_spins):
    server.set_limit("pg_oncpu.max_spins", max_spins)
    with server.decisions() as moved:
        seen = server.contend(server.lock("spinlock"))
    assert moved["back_offs"] == seen.sleeps > 0
    assert seen.sleeps * max_spins <= moved["spins"] <= (seen.sleeps + 1) * max_spins


@pytest.mark.parametrize("kind", ["buffer_header", "wait_list"])
def test_locks_without_a_holder_yield_and_then_sleep_as_stock(server, kind):
    with server.decisions() as moved:
        server.contend(server.lock(kind))
    assert moved["spins"] and moved["yields"] and moved["stock_waits"]
    assert not moved["awaits"] and not moved["back_offs"]


def test_policy_changes_on_reload(server):
    server.set_policy("stock")
    moved = server.wait_for_stopped_holder()
    assert set(+moved) == {"waits", "stock_waits"}
    server.await_provider("none")

    server.set_policy("yield")
    moved = server.wait_for_stopped_holder()
    assert moved["yields"] > 1 and not moved["awaits"]

    server.set_policy("hint")
    server.await_provider("bpf")
    assert server.wait_for_stopped_holder()["awaits"]


def test_reload_reaches_a_backend_that_is_waiting(server):
    lock = server.lock("spinlock")
    with server.held_and_stopped(lock):
        server.start_waiting(lock)
        before = server.stats()["stock_waits"]
        server.set_policy("stock")
        wait_until(lambda: server.stats()["stock_waits"] > before, "the waiter to change its ways")
    assert server.seen().sleeps


def test_provider_that_comes_late_dies_and_returns(build, start_hinted):
    late = Provider()
    server = start_hinted(build, env=late.env)
    for life in (1, 2):
        server.await_provider("none")
        assert set(+server.wait_for_stopped_holder()) == {"waits", "stock_waits"}
        assert server.log().count("pg_oncpu has no provider") == life
        with late:
            # Neither has read the view: any statement makes a backend a member.
            wait_until(lambda: server.wait_for_stopped_holder()["awaits"], "a hint", period=0.05)
            server.await_provider("bpf")
            assert server.log().count("has found a provider") == life
    [warning] = server.warnings()
    assert "has no provider" in warning


def test_stopped_provider_holds_nobody_up(build, start_hinted):
    with Provider() as own:
        server = start_hinted(build, env=own.env)
        server.await_provider("bpf")
        os.kill(own.process.pid, signal.SIGSTOP)
        assert server.sql("SELECT count_up(1)") == "1"
        server.await_provider("none")
        assert set(+server.wait_for_stopped_holder()) == {"waits", "stock_waits"}
        os.kill(own.process.pid, signal.SIGCONT)
        server.await_provider("bpf")
        assert server.wait_for_stopped_holder()["awaits"]
