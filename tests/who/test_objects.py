# SPDX-License-Identifier: MIT
"""On every build, stripped: the page or lock tag of a wait, and the queries on both sides."""

from collections import Counter

import pytest

from tests.trace.tracer import UNGUARDED, Trace, rows_named, total

from .support import Scene, callers, dsn_of, libpq_environment

READ = "SELECT * FROM wide WHERE ctid = '(3,1)'"
LOCKS = "SELECT locktype, coalesce(relation::regclass::text, transactionid::text, objid::text)"


@pytest.fixture(scope="module")
def scene(each_build):
    with Scene(each_build.stripped) as scene:
        scene.waiter.query("CREATE TABLE wide AS SELECT generate_series(1, 2000) n")
        scene.waiter.query("VACUUM FULL wide")  # so that its relfilenode is not its oid
        scene.waiter.query("CREATE TABLE guarded ()")
        yield scene


def take_locks(scene, step):
    """Takes and releases locks, by `step`. Gives those that pg_locks showed."""
    waiter = scene.waiter
    waiter.query("BEGIN")
    for sql in ("SELECT pg_advisory_lock(42)", "LOCK guarded IN SHARE MODE",
                "SELECT txid_current()"):
        step(sql)
    shown = scene.holder.query(f"{LOCKS} FROM pg_locks WHERE pid = {waiter.pid} AND NOT fastpath")
    step("SELECT pg_advisory_unlock(42)")
    step("COMMIT")
    return {tuple(row) for row in shown}


@pytest.fixture(scope="module")
def story(scene):
    """One trace, since attaching takes longer than the waits."""
    # Caches are warmed first, so that a step waits for its own lock and no other.
    take_locks(scene, scene.waiter.query)
    scene.waiter.query(READ)
    with Trace(scene, "--by", "query", "--dsn", dsn_of(scene), "--query-text", "--hot", "off",
               *UNGUARDED, env=libpq_environment(scene)) as trace:
        locks = take_locks(scene, lambda sql: scene.contend("hold_lock_manager()", sql))
        scene.contend("hold_page('wide', 3, false)", READ)
        scene.contend("hold_page('wide', 3, true)", READ, asleep_in="sleep|select|timeout")
    return trace.report, locks


def test_lock_tags_match_pg_locks(story):
    report, shown = story
    rows = rows_named(report, "LockManager")
    tags, waits = [tag for row in rows for tag in row["lock_tags"]], Counter()
    for tag in tags:
        # The tracer's own login locks its database and shared catalogs.
        if tag["type"] not in ("object", "relation") or tag["fields"][0]:
            waits[tag["type"], tag["object"]] += tag["waits"]
    assert {kind for kind, _ in shown} == {"advisory", "relation", "transactionid"}
    assert set(waits) == shown and waits["advisory", "42"] == 2
    # Each of the five steps waited, and has a tag. A wait of that login may have none.
    assert total(rows, "waits") >= total(tags, "waits") >= sum(waits.values()) >= 5
    assert all(row["partition"] in range(16) for row in rows)


@pytest.mark.parametrize("kind", ["lwlock", "buffer_header"])
def test_page(scene, story, kind):
    [[tablespace, database, node]] = scene.holder.query(
        "SELECT dattablespace, oid, pg_relation_filenode('wide') FROM pg_database"
        " WHERE datname = current_database()")
    pages = [row["page"] for row in story[0]["locks"]
             if row["kind"] == kind and row["page"] and row["waits"]]
    assert pages == [{"tablespace": int(tablespace), "database": int(database), "fork": "main",
                      "database_name": "postgres", "relfilenode": int(node), "block": 3,
                      "relation": "wide"}]


def test_query_ids_match_pg_stat_statements(scene, story):
    def statement(pattern):
        [[number, text]] = scene.holder.query(
            f"SELECT queryid, query FROM pg_stat_statements WHERE query LIKE '{pattern}'")
        return (int(number), text) if scene.build.major > 13 else (None, None)

    [row] = (row for row in rows_named(story[0], "BufferContent") if row["waits"])
    assert (row["query_id"], row["query"]) == statement("SELECT * FROM wide%")
    assert {(holder["pid"], holder["query_id"], holder["query"]) for holder in row["holders"]
            if holder["pid"]} == {(scene.holder.pid, *statement("SELECT hold_page%"))}


def test_immediate_caller(scene):
    """Only Debian's build has frame pointers."""
    scene.waiter.query("SELECT pg_advisory_lock(1)")
    with Trace(scene, "--by", "caller", "--hot", "off") as trace:
        scene.contend("hold_lock_manager()", "SELECT pg_advisory_unlock(1)")
    [row] = (row for row in rows_named(trace.report, "LockManager") if row["waits"])
    assert callers(row)[0] == "LockRelease"
