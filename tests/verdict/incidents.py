# SPDX-License-Identifier: MIT
"""Incidents in miniature. Each starts a server, and is under way for the length of a `with`."""

import contextlib
import os
from dataclasses import dataclass
from typing import Callable, ContextManager, Iterator, Optional, Sequence

import pytest

from tests.harness import Build, Cluster, Session, find_builds, wait_until

from .loads import SCRIPTS, STATEMENTS, Load, loop, running, set_one_of
from .recorded import Recorded, Settings, server


@dataclass(frozen=True)
class Scene:
    """`culprit` is the pid that a verdict must name."""

    cluster: Recorded
    culprit: Optional[int] = None


INCIDENTS: dict[str, Callable[[Build], ContextManager[Scene]]] = {}


def incident(stage: Callable[[Build], Iterator[Scene]]) -> None:
    INCIDENTS[stage.__name__] = contextlib.contextmanager(stage)


def script(name: str) -> str:
    file = SCRIPTS / f"{name}.sql"
    return file.read_text() if file.exists() else ""


@contextlib.contextmanager
def case(build: Build, name: str, clients: int, settings: Settings,
         flush_us: int = 0) -> Iterator[Scene]:
    """One of cases/. The session that runs its side script is the culprit."""
    with server(build, settings, script(f"{name}.setup"), flush_us=flush_us) as cluster:
        side = None
        if script(f"{name}.side"):
            side = named_session(cluster, "backfill")
            side.query(script(f"{name}.side"), timeout=300)
        with running(cluster, Load(script(name), clients, "simple")):
            yield Scene(cluster, side.pid if side else None)


def named_session(cluster: Cluster, application: str) -> Session:
    session = cluster.session()
    session.query(f"SET application_name = '{application}'")
    return session


def await_waiters(cluster: Cluster, event: str, count: int) -> None:
    with cluster.session() as session:
        wait_until(lambda: int(session.value(
            f"SELECT count(*) FROM pg_stat_activity WHERE wait_event = '{event}'")) >= count,
            f"{count} to wait for {event}", period=0.02)


def build_of(majors: Sequence[int]) -> Build:
    for major in majors:
        for build in find_builds():
            if build.major == major:
                return build
    pytest.skip(f"no PostgreSQL {majors[0]}: run `sudo make test-builds`")


ASYNCHRONOUS = {"synchronous_commit": "off"}
ORDERS = "CREATE TABLE orders AS SELECT n id, 0 total FROM generate_series(1, 100) n;"
PAYMENTS = "CREATE TABLE payment (n int);"
PAY = "INSERT INTO payment VALUES (1);"
BURN = loop("PERFORM 1", 1000)


@incident
def notify(build: Build) -> Iterator[Scene]:
    with case(build, "notify", 16, {}, flush_us=1000) as scene:
        yield scene


@incident
def copy_extend(build: Build) -> Iterator[Scene]:
    with case(build, "copy-extend", 8, ASYNCHRONOUS) as scene:
        yield scene


@incident
def syncrep(build: Build) -> Iterator[Scene]:
    with case(build, "syncrep", 8, {"synchronous_standby_names": "absent"}) as scene:
        await_waiters(scene.cluster, "SyncRep", 8)
        yield scene


@incident
def fk_multixact(build: Build) -> Iterator[Scene]:
    with case(build, "fk-multixact", 16, ASYNCHRONOUS) as scene:
        yield scene


@incident
def aio_workers(_: Build) -> Iterator[Scene]:
    build = build_of([18, 19])
    workers = {"io_workers": 1} if build.major == 18 else {"io_min_workers": 1, "io_max_workers": 1}
    with case(build, "aio-workers", 6, {
            **workers, "shared_buffers": "32MB", "max_parallel_workers_per_gather": 0,
            "synchronize_seqscans": "off"}) as scene:
        yield scene


@incident
def subxact(build: Build) -> Iterator[Scene]:
    with case(build, "subxact", 8, ASYNCHRONOUS) as scene:
        yield scene


@incident
def connection_storm(build: Build) -> Iterator[Scene]:
    with server(build) as cluster, cluster.pgbench(
            "-n", "-C", "-c", 16, "-j", 16, "-T", 600, "-f", SCRIPTS / "connection-storm.sql"):
        yield Scene(cluster)


@incident
def idle_transaction(build: Build) -> Iterator[Scene]:
    """An ALTER TABLE waits for a transaction that has read the table, and readers wait for it."""
    with server(build, setup=ORDERS) as cluster:
        idle, migration = named_session(cluster, "report"), named_session(cluster, "migrate")
        idle.query("BEGIN; SELECT count(*) FROM orders")
        migration.send("ALTER TABLE orders ADD note text")
        await_waiters(cluster, "relation", 1)
        with running(cluster, Load("SELECT count(*) FROM orders;", 14, "simple")):
            await_waiters(cluster, "relation", 15)
            wait_until(lambda: cluster.sql(
                "SELECT now() - xact_start > '1 s' FROM pg_stat_activity"
                f" WHERE pid = {idle.pid}") == "t", "the transaction to age", period=0.1)
            yield Scene(cluster, idle.pid)


@incident
def hot_row(build: Build) -> Iterator[Scene]:
    with server(build, setup=ORDERS, flush_us=2000) as cluster, running(
            cluster, Load("UPDATE orders SET total = total + 1 WHERE id = 1;", 12)):
        yield Scene(cluster)


@incident
def slow_fsync(build: Build) -> Iterator[Scene]:
    """150 flushes a second, of a few MB of WAL that is mostly images of pages."""
    setup = """CREATE TABLE wide (id int PRIMARY KEY, hits int, pad text) WITH (fillfactor = 80);
        INSERT INTO wide SELECT n, 0, repeat('x', 1500) FROM generate_series(0, 15999) n;
        CHECKPOINT;"""
    load = Load("\\set id random(0, 15999)\nUPDATE wide SET hits = hits + 1 WHERE id = :id;", 8)
    with server(build, setup=setup, flush_us=6667) as cluster, running(cluster, load):
        yield Scene(cluster)


@incident
def checkpoint_stall(build: Build) -> Iterator[Scene]:
    tables = "".join(f"CREATE TABLE t{n} AS SELECT 1;" for n in range(100))
    with server(build, setup=PAYMENTS + tables, flush_us=500) as cluster:
        checkpointer = cluster.sql(
            "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
        with running(cluster, Load(PAY, 8), "-R", 300):
            (cluster.data_dir / "slow").touch()
            cluster.session().send("CHECKPOINT")
            await_waiters(cluster, "DataFileSync", 1)
            yield Scene(cluster, int(checkpointer))
            (cluster.data_dir / "slow").unlink()


@incident
def cpu_quota(build: Build) -> Iterator[Scene]:
    with server(build, quota=0.2) as cluster, running(cluster, Load(BURN, 4)):
        yield Scene(cluster)


@incident
def parallel_workers(build: Build) -> Iterator[Scene]:
    workers = 4 * len(os.sched_getaffinity(0))
    with server(build, {"max_parallel_workers_per_gather": workers, "max_parallel_workers": workers,
                        "max_worker_processes": workers + 2, "parallel_setup_cost": 0},
                f"CREATE UNLOGGED TABLE sales WITH (parallel_workers = {workers}) AS"
                " SELECT n FROM generate_series(1, 200000) n; ANALYZE sales;") as cluster:
        leader = named_session(cluster, "report")
        leader.send("SELECT max(md5(repeat(n::text, 20000))) FROM sales")
        wait_until(lambda: int(cluster.sql(
            "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'parallel worker'"))
            == workers, "the workers", period=0.05)
        yield Scene(cluster, leader.pid)


@incident
def too_many_queries(build: Build) -> Iterator[Scene]:
    with server(build) as cluster, running(cluster, Load(BURN, 6 * len(os.sched_getaffinity(0)))):
        yield Scene(cluster)


@incident
def hot_sequence(build: Build) -> Iterator[Scene]:
    with server(build, ASYNCHRONOUS, "CREATE SEQUENCE ticket;") as cluster, running(
            cluster, Load("SELECT max(nextval('ticket')) FROM generate_series(1, 2000);", 32)):
        yield Scene(cluster)


@incident
def rising_key(build: Build) -> Iterator[Scene]:
    setup = "CREATE UNLOGGED TABLE feed (at timestamptz); CREATE INDEX ON feed (at);"
    load = Load("INSERT INTO feed SELECT clock_timestamp() FROM generate_series(1, 100);")
    with server(build, setup=setup) as cluster, running(cluster, load):
        yield Scene(cluster)


@incident
def few_statements(build: Build) -> Iterator[Scene]:
    with server(build, {**STATEMENTS, "pg_stat_statements.max": 100}) as cluster, running(
            cluster, set_one_of(10**9)):
        yield Scene(cluster)


@incident
def healthy(build: Build) -> Iterator[Scene]:
    with server(build, setup=PAYMENTS, flush_us=500) as cluster, running(
            cluster, Load(PAY, 8), "-R", 100):
        yield Scene(cluster)
