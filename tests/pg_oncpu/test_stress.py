# SPDX-License-Identifier: MIT
"""Data stays sound under every policy, and with a provider that dies or lies.

It proves most on a server with assertions, which PGSTALL_PG_CONFIGS can name.
"""

import signal
import time

import pytest

from tests.harness import wait_until

from .hinted import Provider

pytestmark = pytest.mark.slow

PHASE_S = 2
CLIENTS = 8
STEP = 50


def finish(pgbench):
    # This is how pgbench learns that its time is up.
    pgbench.process.send_signal(signal.SIGALRM)
    return pgbench.wait().transactions


def run_script(server, path, sql, clients):
    path.write_text(sql)
    return server.pgbench("-n", "-c", clients, "-T", 600, "-f", path)


def test_data_survives(each_major, start_hinted, tmp_path):
    provider = Provider()
    server = start_hinted(each_major, {"shared_buffers": "8MB"}, env=provider.env)
    server.observer.query("CREATE EXTENSION amcheck")
    locks = server.observer.value("SELECT lock_addresses()").split()
    loads = {name: server.load(name, CLIENTS)
             for name in ("tpcb", "bulk-insert", "sequence", "one-tag", "wal-insert-spin")}
    loads["write"] = run_script(server, tmp_path / "write", f"SELECT write_pair({STEP})", CLIENTS)
    loads["read"] = run_script(server, tmp_path / "read", f"SELECT read_pair({STEP})", CLIENTS)
    loads["spin"] = run_script(server, tmp_path / "spin", f"SELECT count_up({STEP})", CLIENTS)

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
        done = {name: finish(pgbench) for name, pgbench in loads.items()}

    value = server.observer.value
    assert all(done.values()), done
    assert value("SELECT count_up(0)") == str(done["spin"] * STEP)
    assert value("SELECT read_pair(1)") == str(done["write"] * STEP)
    assert value("SELECT last_value FROM ticket") == str(done["sequence"] * 200)
    assert value("SELECT count(*) FROM feed") == str(done["bulk-insert"] * 100)
    assert server.balanced_transfers() == done["tpcb"]
    # pgbench's three indexes, and those of `feed` and its TOAST table.
    assert value("SELECT count(bt_index_parent_check(indexrelid, true)) FROM pg_index"
                 " WHERE indexrelid >= 16384") == "5"
    if each_major.major >= 14:
        assert value("SELECT count(*) FROM pg_class, verify_heapam(oid)"
                     " WHERE oid >= 16384 AND relkind = 'r'") == "0"
    assert not [word for word in ("TRAP", "PANIC", "ERROR") if word in server.log()]


def test_exclusive_waiter_gets_through_a_stream_of_sharers(server, tmp_path):
    readers = run_script(server, tmp_path / "read", "SELECT read_pair(1000)", CLIENTS)
    wait_until(lambda: len(server.pgbench_backends()) == CLIENTS, "the sharers")
    for turn in range(1, 501):
        assert server.waiter.value("SELECT write_pair(1)") == str(turn)
    assert finish(readers)
    counts = server.stats()["tranches"]["AutoFile"]
    assert counts["won"] + counts["timeouts"] + counts["off_cpu"]
