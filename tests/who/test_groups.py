# SPDX-License-Identifier: MIT
"""--by and --dsn, on one build."""

import os
import signal

import pytest

from tests.harness import Cluster, wait_until
from tests.trace.tracer import UNGUARDED, Trace, refusal, rows_at_site, rows_named, total

from .support import dsn_of, libpq_environment, peak_memory

READ = "SELECT * FROM items"
HOLD = "hold_page('items', 0, false)"


@pytest.fixture(scope="module")
def scene(scene):
    scene.waiter.query("CREATE TABLE items AS SELECT 1 n")
    return scene


def with_dsn(cluster, *arguments, dsn=None, **options):
    return Trace(cluster, "--hot", "off", "--dsn", dsn or dsn_of(cluster), *arguments,
                 env=libpq_environment(cluster), **options)


def waited_for(trace, lock):
    """A holder has a row too, for the time that it held the lock."""
    return [row for row in rows_named(trace.report, lock) if row["waits"]]


def test_hot_page_names_the_table_and_its_block(scene):
    """On a busy machine the clients may never meet by themselves, so the page is held at first."""
    scene.prepare("hot-page")
    with with_dsn(scene) as trace:
        with scene.held("hold_page('counters', 0, false)"):
            pgbench = scene.load("hot-page", 8, "-t", 20)
            wait_until(lambda: scene.waiter.value("SELECT count(*) FROM pg_stat_activity WHERE"
                                                  " wait_event = 'BufferContent'") == "8", "waits")
        pgbench.wait()
    row = rows_named(trace.report, "BufferContent")[0]
    page = row["page"]
    assert (page["relation"], page["fork"], page["block"]) == ("counters", "main", 0)
    assert page["relfilenode"] == int(scene.sql("SELECT pg_relation_filenode('counters')"))
    assert row["waits"] >= 8


def test_the_query_that_causes_the_waits_is_the_top_holder(scene):
    if scene.build.major == 13:
        pytest.skip("PostgreSQL 13 has no query ids")
    with with_dsn(scene, "--by", "query", *UNGUARDED) as trace, \
            with_dsn(scene, "--by", "query", "--query-text", *UNGUARDED, format="text") as text:
        for _ in range(5):
            scene.contend(HOLD, READ)
    holder, victim = (int(scene.sql("SELECT queryid FROM pg_stat_statements"
                                    f" WHERE query LIKE '{pattern}'"))
                      for pattern in ("SELECT hold_page%", READ))
    groups = {group["query_id"]: group for group in trace.report["groups"]}
    assert trace.report["groups"][0] == groups[holder]
    assert groups[holder]["caused_ns"] > 0 == groups[victim]["caused_ns"]
    assert (groups[holder]["waits"], groups[victim]["waits"]) == (0, 5)
    # Text appears only on request.
    assert "SELECT hold_page" not in trace.output and "SELECT hold_page" in text.output
    assert "block 0 of items" in text.output


def test_no_query_id_where_the_server_computes_none(scene):
    if scene.build.major == 13:
        pytest.skip("PostgreSQL 13 has no query ids")
    with scene.session() as waiter:
        waiter.query("SET compute_query_id = off")
        with Trace(scene, "--by", "query", "--hot", "off") as trace:
            scene.contend(HOLD, READ, waiter)
    assert [row["query_id"] for row in waited_for(trace, "BufferContent")] == [None]


def test_user_database_and_backend_type(scene):
    """The waiter is another user in another database, and then the checkpointer."""
    scene.holder.query("CREATE ROLE guest LOGIN; SELECT pg_stat_statements_reset()")
    with scene.session() as waiter:
        waiter.query("\\connect template1 guest\nSELECT pg_advisory_lock(1)")
        waiter.pid = int(waiter.value("SELECT pg_backend_pid()"))
        scene.waiter.query("UPDATE items SET n = 2")
        with with_dsn(scene, "--by", "user", *UNGUARDED) as user, \
                Trace(scene, "--by", "database", "--hot", "off", *UNGUARDED) as database, \
                Trace(scene, "--by", "backend", "--hot", "off", *UNGUARDED) as backend:
            scene.await_login()
            scene.contend("hold_lock_manager()", "SELECT pg_advisory_unlock(1)", waiter)
            with scene.held(HOLD):
                scene.waiter.send("CHECKPOINT")
                wait_until(lambda: scene.sql(
                    "SELECT wait_event FROM pg_stat_activity WHERE backend_type = 'checkpointer'"
                ) == "BufferContent", "the checkpointer to wait")
            scene.waiter.receive()

    def sides(trace, lock, field):
        [row] = waited_for(trace, lock)
        return row[field], *{holder[field] for holder in row["holders"] if holder["pid"]}

    home = int(scene.sql("SELECT oid FROM pg_database WHERE datname = 'postgres'"))
    assert sides(user, "LockManager", "user") == ("guest", "postgres")
    assert sides(database, "LockManager", "database_oid") == (1, home)
    assert sides(backend, "BufferContent", "backend_type") == ("checkpointer", "client backend")


def assert_numbers_stand(scene, trace, reason):
    [row] = (row for report in trace.reports for row in rows_named(report, "BufferContent")
             if row["waits"])
    assert row["page"]["relation"] is None and row["page"]["relfilenode"] == int(
        scene.sql("SELECT pg_relation_filenode('items')"))
    assert any(reason in entry["reason"] for entry in trace.reports[-1]["unavailable"])


def test_wrong_dsn_leaves_numbers(scene, build):
    with Cluster(build) as other, with_dsn(scene, dsn=dsn_of(other)) as trace:
        scene.contend(HOLD, READ)
    assert_numbers_stand(scene, trace, "another cluster")


def test_stuck_server_delays_nothing(scene):
    """Each login hangs for 3 s, in which a tracer that waited for it would report nothing."""
    os.kill(scene.pid, signal.SIGSTOP)
    try:
        with with_dsn(scene, "-i", "0.1") as trace:
            scene.contend(HOLD, READ)
            trace.await_reports(4)
    finally:
        os.kill(scene.pid, signal.SIGCONT)
    assert len(trace.reports) > 2 and max(report["seconds"] for report in trace.reports) < 2.5
    assert_numbers_stand(scene, trace, "did not answer")


@pytest.mark.parametrize("arguments, word", [
    (["--dsn", "no_such_option=1"], "no_such_option"), (["--by", "colour"], "query")])
def test_bad_options(scene, arguments, word):
    assert word in refusal("trace", "-p", scene.pid, "-d", 1, *arguments,
                           env=libpq_environment(scene))


@pytest.mark.unsanitized("ASan holds on to freed memory")
@pytest.mark.slow
def test_a_million_query_ids(scene):
    count = 1_000_000
    with Trace(scene, "--by", "query", "--hot", "off") as trace:
        before = peak_memory(trace.process.pid)
        scene.waiter.query(f"SELECT spin_as_queries({count})", timeout=300)
        grown = peak_memory(trace.process.pid) - before
    rows = rows_at_site(trace.report, "spin_as_queries")
    assert total(rows, "waits") == count and not any(trace.report["lost"].values())
    assert len(trace.report["locks"]) < 10_000 and grown < 64 << 20


def test_application_client_and_pid(scene):
    """A pooler changes the name between one wait and the next."""
    scene.holder.query("SET application_name = 'hog'")
    with Trace(scene, "--by", "application", "--hot", "off") as application, \
            Trace(scene, "--by", "client", "--hot", "off") as client, \
            Trace(scene, "--by", "pid", "--hot", "off") as pid:
        for name in ("a long name", "short", "short"):
            scene.waiter.query(f"SET application_name = '{name}'")
            scene.contend(HOLD, READ)
    assert {row["application"]: row["waits"] for row in waited_for(application, "BufferContent")
            } == {"a long name": 1, "short": 2}
    assert application.report["groups"][0]["application"] == "hog"
    assert [(row["client"], row["waits"]) for row in waited_for(client, "BufferContent")] == [
        ("local", 3)]
    assert pid.report["by"] == "backend"
