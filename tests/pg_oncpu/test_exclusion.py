# SPDX-License-Identifier: MIT
"""Hints never decide mutual exclusion, even when their provider dies under load."""

import signal

import pytest

from tests.harness import wait_until

from .hinted import Provider

CLIENTS = 64
STEP = 500


@pytest.fixture
def own_provider(root):
    with Provider() as provider:
        yield provider


def outlive_provider(server, provider, pgbench, is_hinted):
    """Lets the load run with hints, with a dead provider's table, with none, and with new ones."""
    def await_more(counter):
        before = server.stats()[counter]
        wait_until(lambda: server.stats()[counter] > before, f"more {counter}", period=0.02)

    await_more(is_hinted)
    provider.kill()
    server.await_provider("none", server.observer)
    await_more("stock_waits")
    provider.start()
    server.await_provider("bpf", server.observer)
    await_more(is_hinted)
    # This is how pgbench learns that its time is up.
    pgbench.process.send_signal(signal.SIGALRM)
    return pgbench.wait().transactions


def test_counter_stays_exact(build, start_hinted, own_provider, tmp_path):
    server = start_hinted(build, env=own_provider.env)
    (tmp_path / "count.sql").write_text(f"SELECT count_up({STEP})")
    pgbench = server.pgbench("-n", "-c", CLIENTS, "-j", 2, "-T", 600, "-f", tmp_path / "count.sql")
    transactions = outlive_provider(server, own_provider, pgbench, "awaits")
    assert int(server.sql("SELECT count_up(0)")) == transactions * STEP > 0


def test_balances_add_up(build, start_hinted, own_provider):
    """TPC-B alone rarely contends for a spinlock, so a second script fights over the WAL's."""
    server = start_hinted(build, env=own_provider.env)
    pgbench = server.load("wal-insert-spin", CLIENTS // 2)
    transfers = server.load("tpcb", CLIENTS // 2)
    outlive_provider(server, own_provider, pgbench, "spins")
    transfers.process.send_signal(signal.SIGALRM)
    transactions = transfers.wait().transactions
    assert server.balanced_transfers() == transactions > 0
