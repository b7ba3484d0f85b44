# SPDX-License-Identifier: MIT
"""Heavyweight locks of a server in a container, whose own pids are not the host's."""

import pytest

from tests.blockers.scene import blockers, blockers_text
from tests.harness import wait_until
from tests.trace.tracer import Trace

from .container import Container, inner_pid


@pytest.mark.slow
def test_root_has_both_pids_and_sql_gets_the_inner(build, library):
    with Container(build, library) as container:
        holder, waiter = container.holder, container.waiter
        holder.query("CREATE TABLE orders ()")
        holder.query("BEGIN; TABLE orders; SELECT pg_sleep(1)")
        waiter.send("TRUNCATE orders")
        wait_until(lambda: container.sql("SELECT count(*) FROM pg_locks WHERE NOT granted") == "1",
                   "a wait for the table", period=0.02)
        report, text = blockers(container.pid), blockers_text(container.pid)
        with Trace(container, "-d", "300ms") as trace:
            trace.finish(None)
        both = holder.pid, inner_pid(holder.pid)
    [root], [row] = report["roots"], trace.report["lock_roots"]
    for each in root, row["root"]:
        assert (each["pid"], each["inner_pid"]) == both
        assert each["session_state"] == "idle in transaction"
    assert row["first_waiter"]["pid"] == waiter.pid
    assert f"pg_terminate_backend({both[1]})" in text and "on orders" in text
