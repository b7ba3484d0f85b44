# SPDX-License-Identifier: MIT
"""A provider that refuses or hangs is named in the log, once, and holds nobody up."""

import errno
import os
import signal
import time

import pytest

from tests.harness import wait_until

from .hinted import Provider

# liboncpu looks for a provider again after this long.
RETRY_S = 0.25


def await_log(server, text):
    """Only a statement has a backend look at its provider."""
    wait_until(lambda: server.stats() and text in server.log(), f"'{text}' in the log", period=0.02)


def test_each_refusal_is_logged_with_its_own_cause(build, start_hinted, root):
    provider = Provider()
    server = start_hinted(build, env=provider.env)
    for number, cause in [(errno.EDQUOT, "no more tables for this user"),
                          (errno.EPROTO, "another version"), (errno.ENOSPC, "table is full")]:
        with provider.lying("refuse", number):
            await_log(server, cause)
            assert server.waiter.value("SELECT count_up(0)") == "0"
        assert server.log().count(cause) == 1


@pytest.mark.slow
def test_hung_provider_is_logged(build, start_hinted, root):
    with Provider() as provider:
        server = start_hinted(build, env=provider.env)
        server.await_provider("bpf")
        os.kill(provider.process.pid, signal.SIGSTOP)
        await_log(server, "does not answer")


def test_postmaster_starts_without_a_hung_provider(build, start_hinted, root):
    with Provider() as provider:
        os.kill(provider.process.pid, signal.SIGSTOP)
        server = start_hinted(build, env=provider.env)
        [warning] = server.warnings()
        assert "does not answer" in warning


@pytest.mark.slow
def test_nobody_joins_inside_a_wait(build, start_hinted, root):
    provider = Provider()
    server = start_hinted(build, env=provider.env)
    lock = server.lock("spinlock")
    with server.held(lock), provider.lying("refuse", errno.EDQUOT) as joiners:
        server.start_waiting(lock)
        time.sleep(RETRY_S)
        joiners()
        time.sleep(2 * RETRY_S)
        await_log(server, "no more tables")
        asked = joiners()
    assert server.seen().sleeps
    assert server.observer.pid in asked and server.waiter.pid not in asked
