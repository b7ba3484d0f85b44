# SPDX-License-Identifier: MIT
"""A thousand backends, and a storm of connections. tests/bench/scale.py has the costs."""

import math
import time

import pytest

from tests.blockers.scene import blockers, lock_in, pids
from tests.harness import children, scratch, wait_until
from tests.harness.bpftrace import Bpftrace
from tests.trace.stage import Stage
from tests.trace.tracer import UNGUARDED, Trace, is_for, rows_at_site, rows_named, total

BACKENDS = 1000
CONNECTIONS = 240
SPINS = 3


def script_of(text):
    script = scratch("script") / "script.sql"
    script.write_text(text)
    return script


def blamed_ns(rows, pid):
    return total((holder for row in rows for holder in row["holders"] if holder["pid"] == pid),
                 "wait_ns")


def check_nothing_is_lost(report, staged=None):
    """Two CPUs can reach for one slot of a lock's history, which costs a holder but no wait.

    That is rare, and cannot befall the `staged` row, whose lock has only one holder.
    """
    lost = report["lost"]
    other_sleeps = total((row for row in report["locks"] if row is not staged), "sleeps")
    assert lost["holder_table"] <= min(math.ceil(other_sleeps / 1000), 10), (other_sleeps, lost)
    assert not any(count for name, count in lost.items()
                   if not name.startswith(("hot_", "holder_table"))), lost


def test_a_thousand_backends(build, library):
    """Half are there before the trace. Each sleeps once for the LWLock, since all can share it."""
    with Stage(build, {"max_connections": BACKENDS + 20}, library) as stage:
        def await_waiters(event, count):
            waiting = f"SELECT pid FROM pg_stat_activity WHERE wait_event = '{event}'"
            wait_until(lambda: len(stage.waiter.query(waiting)) == count, "the crowd", 300, 0.1)
            return sorted(int(pid) for [pid] in stage.waiter.query(waiting))

        lock = stage.lock("lwlock")
        script = script_of("SELECT pg_advisory_lock_shared(1);\n"
                           f"SELECT acquire({lock}, 1), spin_on_crowd(1, {SPINS});")
        half = ("-n", "-c", BACKENDS // 2, "-j", 2, "-t", 1, "-f", script)
        stage.waiter.query("SELECT pg_advisory_lock(1)")
        loads = [stage.pgbench(*half)]
        await_waiters("advisory", BACKENDS // 2)
        with Trace(stage, *UNGUARDED) as trace:
            with stage.held(lock, "slumbering"):
                stage.waiter.query("SELECT pg_advisory_unlock(1)")
                loads.append(stage.pgbench(*half))
                waiters = await_waiters("known_waits", BACKENDS)
                all_wait = time.monotonic_ns()
                found = lock_in(blockers(stage.pid), lock)
                letting_go = time.monotonic_ns()
            release_ns = time.monotonic_ns() - letting_go
            assert sum(load.wait().transactions for load in loads) == BACKENDS

    assert (pids(found["holders"]), sorted(pids(found["waiters"]))) == ([stage.holder.pid], waiters)
    # They may have waited for its wait list too, which is another row.
    [row] = [row for row in rows_named(trace.report, "known_waits") if row["waits"]]
    assert is_for(row, lock)
    assert (row["waits"], row["modes"]["shared"], row["lower_bound"]) == (BACKENDS, BACKENDS, False)
    assert {holder["pid"] for holder in row["holders"]} <= {None, stage.holder.pid, *waiters}
    assert blamed_ns([row], stage.holder.pid) >= BACKENDS * (letting_go - all_wait), row
    # Only while the crowd is being woken can another process, or none, stand in its way.
    assert (total(row["holders"], "wait_ns") - blamed_ns([row], stage.holder.pid)
            <= BACKENDS * release_ns), row
    assert total(rows_at_site(trace.report, "spin_on_crowd"), "waits") == SPINS * BACKENDS
    check_nothing_is_lost(trace.report, row)


def test_a_storm_of_connections(build, library):
    """Each backend lives for one transaction, far less than the time between two readings."""
    if not build.has_usdt:
        pytest.skip(f"{build} has no USDT probes")
    probe = f"usdt:{build.postgres}:postgresql:lwlock__wait__start {{ @sleeps = count(); }}"
    script = script_of("INSERT INTO storm SELECT generate_series(1, 200);\n"
                       f"SELECT spin_on_crowd(1, {SPINS});")
    with Stage(build, library=library) as stage:
        stage.holder.query("CREATE TABLE storm (number int)")
        idle = len(children(stage.pid))
        with Bpftrace(probe) as oracle, Trace(stage, "--waits", "exact", *UNGUARDED) as trace:
            # A backend takes this lock as it starts, so some are sure to sleep.
            with stage.held(stage.lock("proc_array")):
                load = stage.pgbench("-n", "-C", "-c", 16, "-j", 8, "-t", CONNECTIONS // 16,
                                     "-f", script)
                wait_until(lambda: blockers(stage.pid)["locks"], "a new backend to wait")
            assert load.wait().transactions == CONNECTIONS
            wait_until(lambda: len(children(stage.pid)) == idle, "the backends to exit")

    lwlocks = [row for row in trace.report["locks"] if row["kind"] == "lwlock"]
    assert total(rows_at_site(trace.report, "spin_on_crowd"), "waits") == SPINS * CONNECTIONS
    assert total(lwlocks, "waits") == oracle.maps["@sleeps"]
    assert blamed_ns(rows_named(trace.report, "ProcArray"), stage.holder.pid)
    check_nothing_is_lost(trace.report)
