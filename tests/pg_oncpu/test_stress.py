# SPDX-License-Identifier: MIT
"""Data stays sound under every policy, and with a provider that dies or lies."""

import time

import pytest

from tests.harness import wait_until
from tests.oncpu.patched import patched_build

from .hinted import Provider
from .stress import CLIENTS, SETTINGS, finish, run_script, under_stress

pytestmark = pytest.mark.slow

PHASE_S = 2


def survive(start_hinted, build, settings):
    provider = Provider()
    server = start_hinted(build, SETTINGS | settings, env=provider.env)
    locks = server.observer.value("SELECT lock_addresses()").split()

    def run_until_more(*counters):
        """Of each of these, in all tranches together."""
        def totals():
            return server.observer.query(
                f"SELECT {', '.join(f'coalesce(sum({name}), 0)' for name in counters)}"
                " FROM pg_oncpu_tranches")[0]

        before = totals()
        time.sleep(PHASE_S)
        wait_until(lambda: all(now != then for now, then in zip(totals(), before)),
                   f"more of {counters}", period=0.1)

    with under_stress(server):
        with provider:
            for policy in ("stock", "yield"):
                server.set_policy(policy)
                time.sleep(PHASE_S)
            server.set_policy("blind")
            run_until_more("won", "timeouts")
            server.set_policy("hint")
            run_until_more("won", "off_cpu", "yields")
        server.await_provider("none", server.observer)
        time.sleep(PHASE_S)
        with provider.lying("lie", *locks):
            for _ in range(3):
                run_until_more("won", "off_cpu")
        with provider:
            run_until_more("won")
    return server


def test_data_survives(each_major, start_hinted):
    survive(start_hinted, each_major, {})


def test_data_survives_and_no_assertion_fails(start_hinted):
    """With its own spinning off, the patched server joins no table and is as good as any other."""
    server = survive(start_hinted, patched_build(), {"max_lwlock_spin_us": 0})
    assert server.observer.value("SHOW debug_assertions") == "on"


def test_exclusive_waiter_gets_through_a_stream_of_sharers(server):
    readers = run_script(server, "SELECT read_pair(1000)")
    wait_until(lambda: len(server.pgbench_backends()) == CLIENTS, "the sharers")
    for turn in range(1, 501):
        assert server.waiter.value("SELECT write_pair(1)") == str(turn)
    assert finish(readers)
    counts = server.stats()["tranches"]["AutoFile"]
    assert counts["won"] + counts["timeouts"] + counts["off_cpu"]
