# SPDX-License-Identifier: MIT
"""What the verdict reads from a server's memory, against what each major version says in SQL."""

import json
import subprocess
import time

import pytest

from tests.harness import BUILD, TOP, Cluster, spawn, stop, wait_until
from tests.trace.scheduling import CPUS

from .loads import SAVEPOINTS, STATEMENTS

pytestmark = pytest.mark.usefixtures("root")

OFF, ON = 1, 2


@pytest.fixture(scope="module")
def cluster(each_major):
    with Cluster(each_major.stripped, {
            **STATEMENTS, "pg_stat_statements.max": 100, "max_connections": 37, "huge_pages": "off",
            "max_locks_per_transaction": 32, "shared_buffers": "2MB", "wal_compression": "on",
    }) as server:
        server.sql(f"CREATE EXTENSION pg_stat_statements; {SAVEPOINTS}")
        yield server


@pytest.fixture(scope="module")
def sample(cluster):
    """Each call polls once, and gives what has been counted since the call before."""
    process = spawn([BUILD / "tests/verdict/sample", cluster.pid], stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE)

    def poll():
        print(file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    poll()
    yield poll
    stop(process)


def await_sample(sample, **expected):
    """Backends take a moment to get where they were sent."""
    seen = {}

    def agrees():
        seen.update((name, value) for name, value in sample().items() if name in expected)
        return seen == expected

    try:
        wait_until(agrees, "the sample", 20, period=0.01)
    except TimeoutError:
        assert seen == expected


def test_settings(cluster, sample):
    await_sample(sample, GAUGE_CPUS=len(CPUS), GAUGE_MAX_CONNECTIONS=37, GAUGE_MAX_LOCKS=32,
                 GAUGE_FAST_PATH_SLOTS=32 if cluster.build.major >= 18 else 16,
                 GAUGE_SHARED_BUFFER_BYTES=2 << 20, GAUGE_HUGE_PAGES=OFF, GAUGE_WAL_COMPRESSION=ON)


def test_states_of_backends(cluster, sample):
    with cluster.session() as holder, cluster.session() as waiter:
        holder.query("BEGIN; SELECT pg_advisory_xact_lock(1), save(64)")
        waiter.send("SELECT pg_advisory_xact_lock(1)")
        await_sample(sample, TALLY_BACKENDS=2, ASLEEP_HEAVYWEIGHT=1, ASLEEP_IO=0, ASLEEP_OTHER=0,
                     TALLY_IDLE_IN_TRANSACTION=1, TALLY_FAST_PATH_FULL=0, TALLY_SUBXACT_OVERFLOW=0)
        holder.query("SELECT save(1)")
        await_sample(sample, TALLY_SUBXACT_OVERFLOW=1)
        holder.query("COMMIT")
        waiter.receive()

        views = holder.value("SELECT string_agg(oid::regclass::text, ',') FROM pg_class"
                             " WHERE relkind = 'r' AND NOT relisshared")
        waiter.send(f"BEGIN; LOCK {views} IN ACCESS SHARE MODE; SELECT pg_sleep(600)")
        await_sample(sample, TALLY_FAST_PATH_FULL=1, ASLEEP_OTHER=1, ASLEEP_HEAVYWEIGHT=0,
                     TALLY_SUBXACT_OVERFLOW=0, TALLY_IDLE_IN_TRANSACTION=0)
        holder.query(f"SELECT pg_terminate_backend({waiter.pid})")


def test_waiting_for_the_read_of_another_backend_is_io(cluster, sample):
    if cluster.build.major == 13:
        pytest.skip("PostgreSQL 13 waits for that on an LWLock")
    cluster.build.build_extension(TOP / "tests/who/extension")
    with cluster.session() as reader, cluster.session() as waiter:
        reader.query("CREATE FUNCTION hold_io(regclass) RETURNS void AS 'server_locks'"
                     " LANGUAGE C; CREATE TABLE unread AS SELECT 1")
        reader.send("SELECT hold_io('unread')")
        cue = cluster.data_dir / "holding"
        wait_until(cue.exists, "the read to begin")
        waiter.send("TABLE unread")
        wait_until(lambda: cluster.sql("SELECT lower(wait_event) FROM pg_stat_activity WHERE pid"
                                       f" = {waiter.pid}") == "bufferio", "the wait")
        # The other backend naps, under no wait event.
        await_sample(sample, TALLY_BACKENDS=2, ASLEEP_IO=1)
        cue.unlink()
        reader.receive()
        waiter.receive()


def test_checkpoint_and_counters(cluster, sample):
    with cluster.session() as session:
        def explain():
            rows = session.query(
                "EXPLAIN (ANALYZE, BUFFERS, WAL, FORMAT JSON) UPDATE pages SET n = 0")
            return json.loads("".join(row[0] for row in rows))[0]["Plan"]

        session.query("CREATE TABLE pages WITH (fillfactor = 10) AS"
                      " SELECT n, repeat('x', 500) FROM generate_series(1, 400) n")
        explain()
        before = time.time_ns()
        session.query("CHECKPOINT")
        after = time.time_ns()
        seen = sample()
        assert before <= seen["GAUGE_CHECKPOINT_NS"] <= after
        assert 0 < seen["TALLY_CHECKPOINT_WRITE_NS"] <= after - before
        plan = explain()
        seen = sample()
    assert not seen["TALLY_CHECKPOINT_WRITE_NS"]
    # The plan leaves out the planning and the commit.
    for tally, field, slack in [
            ("BUFFER_HITS", "Shared Hit Blocks", 60), ("BUFFER_READS", "Shared Read Blocks", 30),
            ("WAL_RECORDS", "WAL Records", 5), ("WAL_FULL_PAGES", "WAL FPI", 5),
            ("WAL_BYTES", "WAL Bytes", 20000)]:
        assert 100 < plan[field] <= seen[f"TALLY_{tally}"] <= plan[field] + slack, tally


def test_statement_evictions(cluster, sample):
    with cluster.session() as session:
        session.query("SELECT pg_stat_statements_reset()")
        sample()
        session.query("".join(f"SET test.n{n} = 1;" for n in range(50)))
        assert not sample()["TALLY_STATEMENT_EVICTIONS"]
        session.query("".join(f"SET test.n{n} = 1;" for n in range(300)))
        seen = sample()
        assert seen["GAUGE_STATEMENTS"] == int(session.value(
            "SELECT count(*) FROM pg_stat_statements"))
        if cluster.build.major >= 14:
            # That last query may have caused one more.
            evictions = int(session.value("SELECT dealloc FROM pg_stat_statements_info"))
            assert 10 < evictions - 1 <= seen["TALLY_STATEMENT_EVICTIONS"] <= evictions
        else:
            assert seen["TALLY_STATEMENT_EVICTIONS"] == 1
