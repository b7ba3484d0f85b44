# SPDX-License-Identifier: MIT
"""pgstall's counts stay exact on a hooked server, and its probes and the hook leave each other be.

The view counts each turn that the extension takes, and the waiter reads its own loop state.
"""

import platform

import pytest

from tests.binary.tools import delay_functions
from tests.harness import wait_until
from tests.trace.stage import SLEEP_SOON, task_state
from tests.trace.tracer import Trace, row_for, rows_named, total
from tests.who.support import callers

from .text import changed_bytes, changed_calls, displacements

BREAKPOINT = {"x86_64": 0xcc, "aarch64": 0xd4}[platform.machine()]  # its last byte


def expected_spins(seen, moved, unhooked):
    """`seen.spins` takes every sleep for PostgreSQL's, after exactly SLEEP_SOON turns.

    The hook does not see the first `unhooked` turns.
    """
    own_sleeps = moved["awaits"] + moved["back_offs"]
    own_turns = unhooked + moved["spins"] + moved["lingers"] + moved["yields"] + own_sleeps
    if not moved["stock_waits"]:
        assert (seen.sleeps, seen.spins - seen.sleeps * SLEEP_SOON) == (own_sleeps, own_turns)
        return own_turns
    # PostgreSQL's first sleep comes as soon as the turns so far have reached its limit.
    assert seen.sleeps > own_sleeps
    return seen.spins - own_sleeps * SLEEP_SOON + max(own_turns + 1 - SLEEP_SOON, 0)


def assert_counts_are_exact(server):
    waits = []
    with Trace(server, "--hot", "off") as trace:
        for first, then in [("stock", "stock"), ("yield", "yield"), ("hint", "hint"),
                            ("hint", "stock")]:
            server.set_policy(first)
            server.await_provider("bpf" if first == "hint" else "none")
            lock = server.lock("spinlock")
            with server.decisions() as moved:
                with server.held_and_stopped(lock):
                    server.start_waiting(lock)
                    before = server.stats()["stock_waits"]
                    server.set_policy(then)
                    if first != then:
                        wait_until(lambda: server.stats()["stock_waits"] > before, "the change")
                        wait_until(lambda: task_state(server.waiter.pid) == "S", "a stock sleep")
                seen = server.seen()
            assert bool(moved["awaits"]) == (first == "hint")
            waits.append((lock, seen, moved))
    is_split = len(delay_functions(server.build.postgres)) > 1
    unhooked = SLEEP_SOON - 1 if is_split else 0
    for lock, seen, moved in waits:
        row = row_for(trace.report, lock)
        assert (row["waits"], row["sleeps"]) == (1, seen.sleeps)
        assert row["spins"] == expected_spins(seen, moved, unhooked)


def assert_hook_is_intact(server):
    """The kernel has rewritten the hooked pages twice, and drops a copy that equals the file."""
    for pid in (server.pid, server.waiter.pid, server.session().pid):
        assert changed_calls(server, pid) == displacements(server.build)
    server.set_policy("hint")
    server.await_provider("bpf")
    assert server.wait_for_stopped_holder()["awaits"]


def test_tracer_attaches_later(each_build, start_hinted):
    server = start_hinted(each_build)
    assert_counts_are_exact(server)
    assert_hook_is_intact(server)


def test_probes_are_in_place_before_the_server_starts(build, start_cluster, start_hinted):
    """Tracing one cluster puts breakpoints in every new process that runs the same file."""
    with Trace(start_cluster(build), "--hot", "off"):
        server = start_hinted(build)
        hooked_pages = {at // 4096 for at in displacements(build)}
        assert [at for at, byte in changed_bytes(server, server.pid).items()
                if byte == BREAKPOINT and at // 4096 in hooked_pages]
        assert server.stats()["problem"] is None
        assert_counts_are_exact(server)
    assert_hook_is_intact(server)


@pytest.mark.parametrize("policy", ["stock", "yield", "hint"])
@pytest.mark.parametrize("kind", ["buffer_header", "wait_list"])
def test_locks_without_a_holder_are_still_seen(server, kind, policy):
    server.set_policy(policy)
    lock = server.lock(kind)
    with Trace(server, "--hot", "off") as trace, server.decisions() as moved:
        seen = server.contend(lock)
    [row] = [row for row in trace.report["locks"] if row["kind"] == kind]
    assert row["waits"] == 1
    assert 0 < row["sleeps"] <= seen.switches
    assert row["spins"] > moved["spins"] + moved["yields"]


def test_calls_of_lwlock_acquire_are_all_counted(server):
    """Unprobed, the hook would have taken the lock with LWLockConditionalAcquire."""
    lock = server.lock("lwlock")
    with Trace(server, "--hot", "exact") as trace:
        server.waiter.query(f"SELECT acquire({lock}, 300)")
    assert total(rows_named(trace.report, "known_waits"), "acquires") == 300


@pytest.mark.slow
def test_waiter_keeps_its_caller(each_major, start_hinted):
    server = start_hinted(each_major)
    server.await_provider("bpf")
    lock = server.lock("lwlock")
    with Trace(server, "--hot", "off", "--by", "caller") as trace, server.contenders() as moved:
        server.contend(lock)
    [row] = [row for row in rows_named(trace.report, "known_waits") if row["waits"]]
    assert moved["off_cpu"] + moved["timeouts"] == row["waits"] == 1
    assert callers(row)[0] in ("wait_for", "wait_sleeping")
