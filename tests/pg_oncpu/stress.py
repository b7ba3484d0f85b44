# SPDX-License-Identifier: MIT
"""Loads that contend for every kind of lock, and the checks of the data that they leave."""

import contextlib
import signal
from typing import Iterator

from tests.harness import Pgbench, scratch

from .hinted import Trials

CLIENTS = 8
STEP = 50

# Small enough for the loads to evict each other's pages.
SETTINGS = {"shared_buffers": "8MB"}


def finish(pgbench: Pgbench) -> int:
    # This is how pgbench learns that its time is up.
    pgbench.process.send_signal(signal.SIGALRM)
    return pgbench.wait().transactions


def run_script(server: Trials, sql: str) -> Pgbench:
    path = scratch("script") / "script.sql"
    path.write_text(sql)
    return server.pgbench("-n", "-c", CLIENTS, "-T", 600, "-f", path)


def check_data(server: Trials, done: dict[str, int]) -> None:
    """`done` has the transactions that pgbench counted for each load."""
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
    if server.build.major >= 14:
        assert value("SELECT count(*) FROM pg_class, verify_heapam(oid)"
                     " WHERE oid >= 16384 AND relkind = 'r'") == "0"
    assert not [word for word in ("TRAP", "PANIC", "ERROR") if word in server.log()]


@contextlib.contextmanager
def under_stress(server: Trials) -> Iterator[None]:
    """The loads run for the length of the block, and the data is checked after it."""
    server.observer.query("CREATE EXTENSION amcheck")
    loads = {name: server.load(name, CLIENTS)
             for name in ("tpcb", "bulk-insert", "sequence", "one-tag", "wal-insert-spin")}
    for name, function in {"write": "write_pair", "read": "read_pair", "spin": "count_up"}.items():
        loads[name] = run_script(server, f"SELECT {function}({STEP})")
    yield
    check_data(server, {name: finish(pgbench) for name, pgbench in loads.items()})
