# SPDX-License-Identifier: MIT
"""A server with the example patch, by its waiters' own clocks and switches, and by its data."""

import contextlib
import os
import time

import pytest

from tests.harness import wait_until
from tests.pg_oncpu.hinted import Provider, Trials
from tests.pg_oncpu.stress import SETTINGS, under_stress
from tests.trace.scheduling import CPUS, favoured, stopped
from tests.trace.stage import SLEEP_NEVER

from .patched import patched_build

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("root")]

SECOND_US = 1_000_000
PHASE_S = 3

# A waiter that sleeps at once uses a small part of this, and one that spins to the bound far more.
NO_SPIN_NS = 100_000_000


def is_member(pid):
    with open(f"/proc/{pid}/maps") as maps:
        return "bpf-map" in maps.read()


def await_members(*sessions):
    wait_until(lambda: all([session.value("SELECT 1") and is_member(session.pid)
                            for session in sessions]), "the backends to join", period=0.02)
    for session in sessions:
        os.sched_setaffinity(session.pid, CPUS[:1])


@contextlib.contextmanager
def serving(provider, settings):
    with Trials(patched_build(), provider.env, settings) as server:
        try:
            assert server.observer.value("SHOW debug_assertions") == "on"
            yield server
        finally:
            print(server.log()[-4000:])


@pytest.fixture(scope="module")
def shared_server():
    settings = {"max_lwlock_spin_us": SECOND_US, "max_lwlock_spinners": 1}
    with Provider() as provider, serving(provider, settings) as server:
        yield server


@pytest.fixture
def server(shared_server):
    """With a new waiter, since a backend remembers where spinning has not paid."""
    with shared_server.session() as shared_server.waiter:
        await_members(shared_server.holder, shared_server.waiter)
        yield shared_server


@pytest.mark.parametrize("kind", ["lwlock", "content"])
@pytest.mark.parametrize("way", ["exclusive", "shared"])
def test_running_holder_is_outlasted_without_a_sleep(server, kind, way):
    lock = server.lock(kind)
    with favoured(server.holder.pid), server.held(lock, "running"):
        server.start_waiting(lock, way, SLEEP_NEVER)
    seen = server.seen()
    assert seen.waited and not seen.switches


@pytest.mark.parametrize("manner", ["running", "shared"])
def test_holder_off_its_cpu_is_not_spun_for(server, manner):
    lock = server.lock("lwlock")
    with server.held(lock, manner), stopped(server.holder.pid):
        server.await_off_cpu(server.holder)
        server.start_waiting(lock)
    seen = server.seen()
    assert seen.switches == 1 and seen.cpu_ns < NO_SPIN_NS


def test_one_spinner_too_many_queues(server):
    lock = server.lock("lwlock")
    with server.session() as late:
        await_members(late)
        with favoured(server.holder.pid), server.held(lock, "running"):
            server.start_waiting(lock, spins_per_delay=SLEEP_NEVER)
            server.start_waiting(lock, waiter=late)
        first, second = server.seen(), server.seen(late)
    assert not first.switches and second.switches and second.cpu_ns < NO_SPIN_NS


def test_data_survives_a_provider_that_dies_or_lies():
    provider = Provider()
    with serving(provider, SETTINGS) as server, under_stress(server):
        locks = server.observer.value("SELECT lock_addresses()").split()
        backends = set(server.pgbench_backends())
        with provider:
            wait_until(lambda: all(map(is_member, backends)), "all to join", period=0.1)
            time.sleep(PHASE_S)
        time.sleep(PHASE_S)
        with provider.lying("lie", *locks) as newcomers:
            wait_until(lambda: backends.difference_update(newcomers()) or not backends,
                       "all to join the liar", period=0.1)
            time.sleep(PHASE_S)
