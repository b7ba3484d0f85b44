# SPDX-License-Identifier: MIT
"""For each finding that plain SQL can cause: a load that does, and a like one that does not."""

import contextlib
import os
from dataclasses import dataclass, field
from typing import Iterator, Mapping

from tests.harness import TOP, Cluster, scratch, spawn, stop, wait_until
from tests.harness.cluster import WORKLOADS

SCRIPTS = TOP / "tests/verdict/cases"
STATEMENTS = {"shared_preload_libraries": "pg_stat_statements"}


@dataclass(frozen=True)
class Load:
    """A pgbench script. `beside` runs in a transaction that stays open meanwhile.

    On a few CPUs, backends meet at a briefly held lock only if its holder loses its CPU for long.
    `hogs` is a number of other programs that see to that.
    """

    script: str
    clients: int = 32
    protocol: str = "prepared"
    beside: str = ""
    options: str = ""
    hogs: int = 0


@dataclass(frozen=True)
class Case:
    trigger: Load
    control: Load
    evidence: str  # a regular expression
    setup: str = ""
    settings: Mapping[str, object] = field(default_factory=dict)


def shared(name: str) -> str:
    return (WORKLOADS / f"{name}.sql").read_text()


def prepare(cluster: Cluster, case: Case) -> None:
    file = scratch("setup") / "setup.sql"
    file.write_text(case.setup)
    cluster.sql_file(file)


@contextlib.contextmanager
def hogging(count: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            hog = spawn(["sh", "-c", "while :; do :; done"])
            stack.callback(stop, hog)
            stack.callback(hog.wait)
            stack.callback(hog.kill)
        yield


@contextlib.contextmanager
def running(cluster: Cluster, load: Load, *arguments: object) -> Iterator[None]:
    """Every client has connected by the start of the `with`, and is gone by its end."""
    script = scratch("load") / "script.sql"
    script.write_text(load.script)
    with cluster.session() as watcher, cluster.session() as beside:
        def clients() -> int:
            return int(watcher.value("SELECT count(*) FROM pg_stat_activity"
                                     " WHERE application_name = 'pgbench'"))

        if load.beside:
            beside.query(f"BEGIN; {load.beside}")
            # Snapshots look up only what is older than some finished transaction.
            watcher.query("SELECT txid_current()")
        with cluster.pgbench("-n", "-M", load.protocol, "-c", load.clients, "-T", 600, "-f", script,
                             *arguments, f"options='{load.options}'") as pgbench:
            wait_until(lambda: pgbench.process.poll() is not None or clients() >= load.clients,
                       "pgbench to connect", period=0.02)
            with hogging(load.hogs):
                yield
            if pgbench.process.poll() is not None:
                pgbench.wait()
        watcher.query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                      " WHERE application_name = 'pgbench'")
        wait_until(lambda: not clients(), "pgbench's backends to exit", period=0.02)


def loop(body: str, times: int = 100) -> str:
    return f"DO $$ DECLARE n float; BEGIN FOR i IN 1..{times} LOOP {body}; END LOOP; END $$;"


COUNTERS = shared("hot-page.setup") + """
    CREATE UNLOGGED TABLE spread (id int PRIMARY KEY, hits bigint, pad text) WITH (fillfactor = 10);
    INSERT INTO spread SELECT n, 0, repeat('x', 500) FROM generate_series(0, 31) n;"""

# Empty pages cost no disk. A page's partition is the hash of its tag, modulo 128.
PAGES = """
    CREATE TABLE pages ();
    SELECT format('COPY (SELECT WHERE false) TO PROGRAM ''truncate -s 1G %s''',
                  pg_relation_filepath('pages')) \\gexec
    CREATE FUNCTION hash(bytea) RETURNS int AS 'hashvarlena' LANGUAGE internal;
    CREATE FUNCTION word(n bigint) RETURNS bytea AS $$ SELECT set_byte(set_byte(
        '\\x00000000', 0, n::int % 256), 1, n::int / 256) $$ LANGUAGE sql;
    CREATE TABLE blocks AS SELECT n, format('(%s,1)', n)::tid place, hash(tag || word(n)) & 127 part
        FROM generate_series(0, 49999) n, (
            SELECT word(1663) || word(oid::bigint) || word(pg_relation_filenode('pages')::bigint)
                || word(0) tag FROM pg_database WHERE datname = 'postgres' OFFSET 0) file;
    CREATE TABLE in_one_partition AS SELECT place FROM blocks WHERE part = 7;
    CREATE TABLE in_all_partitions AS SELECT place FROM blocks WHERE n < 2000;
    CREATE TABLE few AS SELECT format('(%s,1)', n % 10)::tid place FROM generate_series(1, 400) n;
    ANALYZE in_one_partition, in_all_partitions, few;"""
FEW_BUFFERS = {"shared_buffers": "1MB"}


def read_pages(places: str, hogs: int = 0) -> Load:
    return Load(f"SELECT count((SELECT 1 FROM pages WHERE ctid = place))"
                f" FROM (SELECT place FROM {places} ORDER BY random() LIMIT 400) shuffled;",
                16, hogs=hogs)


# 70,000 subtransactions fill more pages of pg_subtrans than its cache has.
SAVEPOINTS = """
    CREATE UNLOGGED TABLE saved (n int);
    CREATE UNLOGGED TABLE marks (n int, shuffled int);
    CREATE INDEX ON marks (shuffled);
    CREATE FUNCTION save(rounds int) RETURNS void AS $$ BEGIN FOR i IN 1..rounds LOOP
        BEGIN
            INSERT INTO saved VALUES (i);
            IF i % 50 = 0 THEN INSERT INTO marks VALUES (i, hashint4(i)); END IF;
        EXCEPTION WHEN others THEN NULL; END;
    END LOOP; END $$ LANGUAGE plpgsql;"""
SCAN_MARKS = "SELECT count(*) FROM (SELECT n FROM marks ORDER BY shuffled OFFSET 0) s;"
BY_INDEX = "-c enable_sort=off"

PARENTS = """
    CREATE UNLOGGED TABLE parents (id int PRIMARY KEY, pad text) WITH (fillfactor = 10);
    INSERT INTO parents SELECT n, repeat('x', 500) FROM generate_series(0, 999) n;"""


def visit_parents(clause: str) -> str:
    return f"""SELECT count((SELECT id FROM parents WHERE id = picked {clause}))
        FROM (SELECT (random() * 999)::int picked FROM generate_series(1, 200)) s;"""


def emit_wal(size: int) -> str:
    return (f"SELECT count(pg_logical_emit_message(false, '', repeat('x', {size})))"
            " FROM generate_series(1, 100);")


def set_one_of(count: int) -> Load:
    """Each name makes another statement."""
    return Load(f"\\set n random(1, {count})\nSET test.n:n = 1;", protocol="simple")


WIDE_ROWS = """
    CREATE TABLE wide (id int PRIMARY KEY, hits int, pad text) WITH (fillfactor = 90);
    ALTER TABLE wide ALTER pad SET STORAGE PLAIN;
    INSERT INTO wide SELECT n, 0, repeat('x', 50) FROM generate_series(0, 159999) n;"""
TOUCH_WIDE_ROWS = """UPDATE wide SET hits = hits + 1 WHERE id = ANY (ARRAY(
    SELECT (random() * 4999)::int * 32 + :client_id FROM generate_series(1, 10)));"""
CHECKPOINTS = "\\if :client_id = 0\nCHECKPOINT;\n\\else\n{}\n\\endif"

SNAPSHOTS = loop("PERFORM txid_current(); FOR j IN 1..30 LOOP n := random(); END LOOP; COMMIT")
TRACKED = loop("PERFORM 1", 1000)

CASES = {
    "fast_path_overflow": Case(
        Load(shared("lock-manager")),
        Load("SELECT 1 FROM events_0 WHERE kind = -1;"),
        r"run out of fast-path slots \(it has (16|64)\)", shared("lock-manager.setup")),
    "hot_page": Case(
        Load(loop("PERFORM FROM counters FOR KEY SHARE; COMMIT", 20)),
        Load(loop("PERFORM FROM spread FOR KEY SHARE; COMMIT", 20)),
        r"BufferContent.* one page", COUNTERS),
    "page_contention": Case(
        Load("INSERT INTO rising SELECT nextval('keys') FROM generate_series(1, 200);"),
        Load("SELECT count(*) FROM (SELECT * FROM rising ORDER BY id DESC LIMIT 200) last;"),
        r"spread over \d+ pages.* one relation",
        "CREATE UNLOGGED TABLE rising (id bigint PRIMARY KEY); CREATE SEQUENCE keys;"),
    "buffer_churn": Case(
        read_pages("in_all_partitions", hogs=6), read_pages("few", hogs=6),
        r"accesses missed.* shared_buffers is 1 MB", PAGES, FEW_BUFFERS),
    "cold_buffers": Case(
        Load((SCRIPTS / "cold-pool.sql").read_text(), hogs=6), Load(TRACKED, hogs=6),
        r"still had unused buffers", (SCRIPTS / "cold-pool.setup.sql").read_text(),
        {"shared_buffers": "4GB"}),
    "hot_mapping_partition": Case(
        read_pages("in_one_partition"), read_pages("in_all_partitions"),
        r"partition 7 alone", PAGES, FEW_BUFFERS),
    "wal_flush": Case(
        Load(shared("wal-write")),
        Load(shared("wal-write"), options="-c synchronous_commit=off"),
        r"WAL was flushed", shared("wal-write.setup"),
        # The delay makes a flush slow even where TMPDIR is in memory.
        {"fsync": "on", "commit_delay": 500}),
    "wal_insertion": Case(
        Load(emit_wal(2000)),
        Load("SELECT count(repeat('x', 2000 + n)) FROM generate_series(1, 100) n;"),
        r"records and [\d.]+ MB of WAL"),
    "full_page_writes": Case(
        Load(CHECKPOINTS.format(TOUCH_WIDE_ROWS)), Load(TOUCH_WIDE_ROWS),
        r"full-page images.* checkpoint began", WIDE_ROWS, {"shared_buffers": "64MB"}),
    "too_many_connections": Case(
        Load(SNAPSHOTS, 90, hogs=4), Load(SNAPSHOTS, 2, hogs=4),
        r"all 9\d backends \(max_connections is 100\)"),
    "subtransaction_cache": Case(
        Load(SCAN_MARKS, beside="SELECT save(70000)", options=BY_INDEX),
        Load(SCAN_MARKS, beside="SELECT save(60)", options=BY_INDEX),
        r"1\.0 backends had more than 64 subtransactions", SAVEPOINTS),
    "multixact_cache": Case(
        Load(visit_parents("FOR KEY SHARE"), beside="SELECT FROM parents FOR KEY SHARE"),
        Load(visit_parents(""), beside="SELECT FROM parents FOR KEY SHARE"),
        r"(?i)multixact", PARENTS),
    "statement_eviction": Case(
        set_one_of(10**9), set_one_of(10), r"filled up", settings=STATEMENTS),
    "hot_statement": Case(
        Load(TRACKED, 48, options="-c pg_stat_statements.track=all", hogs=12),
        Load(TRACKED, 48, options="-c pg_stat_statements.track=none", hogs=12),
        r"spinlock of one statement", settings=STATEMENTS),
}


@contextlib.contextmanager
def stalled_read(cluster: Cluster) -> Iterator[None]:
    """One backend waits for a file, as on a dead disk: template1's relation map is now a pipe."""
    file = cluster.data_dir / "base/1/pg_filenode.map"
    content = file.read_bytes()
    file.unlink()
    os.mkfifo(file)
    file.chmod(0o666)
    with open(file, "r+b", buffering=0) as pipe:
        psql = spawn([cluster.build.bindir / "psql", "-X", "-c", "", "template1"],
                     env=cluster.client_environment())
        try:
            yield
        finally:
            file.unlink()
            file.write_bytes(content)
            file.chmod(0o666)
            pipe.write(content)
    psql.wait(60)
    stop(psql)
