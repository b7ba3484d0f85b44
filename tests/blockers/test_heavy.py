# SPDX-License-Identifier: MIT
"""Heavyweight locks in `blockers` and in a trace, against pg_blocking_pids() and pg_locks."""

import random
import time
from types import SimpleNamespace

import pytest

from tests.harness import run, wait_until
from tests.trace.tracer import PGSTALL, Trace

from .queues import Queues
from .scene import Scene, blockers, blockers_text, stop_process

MODES = ["ACCESS SHARE", "ROW SHARE", "ROW EXCLUSIVE", "SHARE UPDATE EXCLUSIVE", "SHARE",
         "SHARE ROW EXCLUSIVE", "EXCLUSIVE", "ACCESS EXCLUSIVE"]


def waiters_of(report):
    return {waiter["pid"]: {**waiter, "type": lock["type"]}
            for lock in report["heavyweight_locks"] for waiter in lock["waiters"]}


def blocking_of(report):
    return {pid: set(waiter["blocked_by"]) for pid, waiter in waiters_of(report).items()}


def root_of(report, session):
    [root] = [root for root in report["roots"] if root["pid"] == session.pid]
    return root


def row_of(report, session):
    [row] = [row for row in report["lock_roots"] if row["pid"] == session.pid]
    return row


def stage_tables(server, it):
    # The readers' locks are in their fast-path slots until the ALTER TABLE asks for its own.
    it.idle = server.holder("SELECT * FROM orders", "billing")
    it.younger = server.holder("SELECT * FROM orders")
    server.holder("SELECT * FROM stock")
    it.alter = server.waiter("ALTER TABLE orders ADD x int", server.holder("SELECT 1", "migrate"))
    it.readers = [server.waiter("SELECT * FROM orders") for _ in range(3)]

    it.vacuum_blocker = server.holder("UPDATE indexed SET n = 1 WHERE id = 1")
    it.indexer = server.waiter("CREATE INDEX CONCURRENTLY ON indexed (n)")


def stage_rows(server, it):
    it.updater = server.holder("SAVEPOINT s; UPDATE stock SET n = 1 WHERE id = 1")
    it.next_updater = server.waiter("UPDATE stock SET n = 2 WHERE id = 1",
                                    server.holder("LOCK TABLE chained"))
    it.last_updater = server.waiter("UPDATE stock SET n = 3 WHERE id = 1")
    it.chained = server.waiter("SELECT * FROM chained")

    it.inserter = server.holder("INSERT INTO users VALUES (7, 0)")
    it.duplicate = server.waiter("INSERT INTO users VALUES (7, 1)")


def stage_others(server, it):
    it.adviser = server.holder("SELECT pg_advisory_lock(42); COMMIT")
    it.advised = server.waiter("SELECT pg_advisory_lock_shared(42)")

    for gid in "other", "transfer 17":
        server.holder(f"INSERT INTO ledger VALUES ({10 + len(gid)}, 0);"
                      f"PREPARE TRANSACTION '{gid}'").close()
    it.behind_prepared = server.waiter("INSERT INTO ledger VALUES (21, 0)")

    it.left, it.right = (server.holder(f"LOCK TABLE {name}") for name in ("north", "south"))
    server.waiter("LOCK TABLE south", it.left)
    server.waiter("LOCK TABLE north", it.right)
    it.behind_cycle = server.waiter("SELECT * FROM north")


def stage_parallel(server, it):
    server.oracle.query("ALTER TABLE wide SET (parallel_workers = 2);"
                        "CREATE FUNCTION peek(int) RETURNS bool PARALLEL SAFE LANGUAGE plpgsql AS"
                        " 'BEGIN RETURN (SELECT count(*) > 0 FROM narrow); END'")
    it.narrow = server.holder("LOCK TABLE narrow")
    it.leader = server.waiter("SELECT count(*) FROM wide WHERE peek(id)",
                              server.holder("SET parallel_leader_participation = off"))
    it.behind_group = server.waiter("TRUNCATE wide")


@pytest.fixture(scope="module")
def jam(each_major):
    with Queues(each_major.stripped) as server:
        it = SimpleNamespace(major=each_major.major)
        server.tables("orders", "stock", "chained", "users", "ledger", "north", "south", "wide",
                      "narrow", "indexed")
        it.began = time.monotonic()
        for stage in stage_tables, stage_rows, stage_others, stage_parallel:
            stage(server, it)
        it.staged = time.monotonic()
        time.sleep(1)  # A root gets a row of its own, and advice, once it is that old.
        it.report, it.text = blockers(server.pid), " ".join(blockers_text(server.pid).split())
        it.read = time.monotonic()
        with Trace(server, "-d", "600ms") as trace:
            trace.finish(None)
        it.trace = trace.report
        it.trace_text = run([PGSTALL, "trace", "-p", server.pid, "-d", "300ms"]).stdout
        it.blocking, it.roots = server.blocking(), server.blocked_by_roots()
        it.locks = server.oracle.query("SELECT pid, locktype, mode FROM pg_locks WHERE NOT granted")
        it.orders = server.oid("orders")
        it.xid = int(server.oracle.value(
            "SELECT transaction FROM pg_prepared_xacts WHERE gid = 'transfer 17'"))
    return it


def test_every_waiter_agrees_with_the_server(jam):
    assert blocking_of(jam.report) == jam.blocking and len(jam.blocking) == 16
    assert sorted([str(pid), waiter["type"], waiter["mode"]]
                  for pid, waiter in waiters_of(jam.report).items()) == sorted(jam.locks)
    assert f"16 of {jam.report['processes']} processes waiting" in jam.text


def test_roots_count_everybody_behind_them(jam):
    assert {root["pid"] or 0: root["blocks"] for root in jam.report["roots"]
            if root["session_state"] != "deadlocked"} == jam.roots
    assert [root["pid"] for root in jam.report["roots"][:2]] == [jam.idle.pid, jam.younger.pid]


def test_idle_transaction_before_an_alter_table(jam):
    root = root_of(jam.report, jam.idle)
    assert (root["session_state"], root["application"]) == ("idle in transaction", "billing")
    assert 1 <= root["transaction_ns"] / 1e9 <= jam.read - jam.began
    [hold] = root["holds"]
    assert (hold["mode"], hold["relation"]["oid"], hold["object"]) == (
        "AccessShareLock", jam.orders, "orders")
    for words in (f'Root blocker of 4 processes: pid {jam.idle.pid} "billing", idle in transaction',
                  f"pg_terminate_backend({jam.idle.pid})", f"pg_cancel_backend({jam.alter.pid})",
                  f"Holds AccessShareLock on orders Also held by pid {jam.younger.pid}",
                  f'pid {jam.alter.pid} "migrate" waits for AccessExclusiveLock on orders',
                  f"{jam.readers[2].pid} queue for AccessShareLock on orders"):
        assert words in jam.text


def test_each_wait_has_its_real_object(jam):
    waiters = waiters_of(jam.report)
    for session, cause, words in ((jam.next_updater, "row", "rows of stock"),
                                  (jam.last_updater, "row", "rows of stock"),
                                  (jam.duplicate, "key", "a unique key in users_pkey"),
                                  (jam.advised, "advisory", "advisory lock 42"),
                                  (jam.indexer, "transaction", "the end of transaction ")):
        assert waiters[session.pid]["cause"] == cause
        assert waiters[session.pid]["object"].startswith(words)
    assert root_of(jam.report, jam.adviser)["session_state"] == "idle"
    assert (waiters[jam.alter.pid]["wait_ns"] is None) == (jam.major == 13)


def test_prepared_transaction_has_its_gid(jam):
    [root] = [root for root in jam.report["roots"] if root["session_state"] == "prepared"]
    assert (root["pid"], root["gid"], root["prepared_xid"]) == (None, "transfer 17", jam.xid)
    assert 1 <= root["transaction_ns"] / 1e9 <= jam.read - jam.began
    assert "prepared transaction 'transfer 17', prepared" in jam.text


def test_deadlock_is_no_root_but_is_shown(jam):
    [cycle] = [root for root in jam.report["roots"] if root["session_state"] == "deadlocked"]
    assert cycle["pid"] in (jam.left.pid, jam.right.pid) and cycle["blocks"] == 3
    assert "Deadlock that holds up 3 processes" in jam.text


def test_parallel_workers_wait_for_their_leader(jam):
    workers = [waiter for waiter in waiters_of(jam.report).values() if waiter["leader_pid"]]
    assert [worker["leader_pid"] for worker in workers] == [jam.leader.pid]
    assert root_of(jam.report, jam.narrow)["blocks"] == 2


def test_trace_puts_each_waiter_down_to_one_root(jam):
    rows = jam.trace["lock_roots"]
    assert sum(row["blocked_now"] for row in rows) == len(jam.blocking)
    assert all(row["wait_ns"] == row["most_blocked"] * row["blocking_ns"] for row in rows)
    assert {row["pid"]: row["most_blocked"] for row in rows
            if row["pid"] and row["root"]["session_state"] != "deadlocked"} == {
        pid: count for pid, count in jam.roots.items() if pid not in (0, jam.younger.pid)}

    row = row_of(jam.trace, jam.idle)
    assert row["root_doing_ns"]["idle_in_transaction"] == row["wait_ns"]
    assert (row["cause"], row["tag"]["field2"]) == ("relation", jam.orders)
    assert (row["root"]["mode"], row["other_roots"]) == ("AccessShareLock", 1)
    assert (row["first_waiter"]["pid"], row["first_waiter"]["mode"], row["behind_first"]) == (
        jam.alter.pid, "AccessExclusiveLock", 3)
    assert "holds AccessShareLock on orders with 1 more: 4 blocked" in jam.trace_text
    assert [row["gid"] for row in rows if row["prepared_xid"] == jam.xid] == ["transfer 17"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_random_queues_agree_with_the_server(each_major, seed):
    """Every mode against every other, with upgrades, which jump the queue, and with cycles."""
    chance, tables = random.Random(seed), ["a", "b", "c"]
    with Queues(each_major) as server:
        server.tables(*tables)
        free = [server.holder("SELECT 1") for _ in range(14)]
        for step in range(40):
            session = chance.choice(free)
            mode = MODES[int(len(MODES) * chance.random() ** 2)]
            session.send(f"LOCK TABLE {chance.choice(tables)} IN {mode} MODE /* {step} */")
            status = f"FROM pg_stat_activity WHERE pid = {session.pid}"
            wait_until(lambda: server.oracle.value(
                f"SELECT query LIKE '%/* {step} */%' AND (state LIKE 'idle%' OR"
                f" wait_event_type = 'Lock') {status}") == "t", "a lock or a wait", period=0.002)
            # One that is refused as a deadlock lets others go on, which then need a moment.
            if "aborted" in server.oracle.value(f"SELECT state {status}"):
                free.remove(session)
            blocking = server.blocking()
            free = [each for each in free if each.pid not in blocking]
            if not free or step % 8 == 7:
                report = blockers(server.pid)
                assert blocking_of(report) == blocking
                assert {root["pid"]: root["blocks"] for root in report["roots"]
                        if root["session_state"] != "deadlocked"} == server.blocked_by_roots()
            if not free:
                break
        assert blocking


CHURN = {
    "row": ("BEGIN; UPDATE hot SET n = n + 1 WHERE id = 1;\n\\sleep 2 ms\nCOMMIT;", "hot"),
    # Only a transaction that has written WAL flushes it, and so holds the lock for commit_delay.
    "notify": ("BEGIN; INSERT INTO sent DEFAULT VALUES; NOTIFY a; COMMIT;", None),
    "extend": ("INSERT INTO log SELECT repeat('x', 1900) FROM generate_series(1, 200);", "log"),
}


@pytest.mark.parametrize("cause", ["row", *(pytest.param(cause, marks=pytest.mark.slow)
                                            for cause in ("notify", "extend"))])
def test_locks_that_change_hands_have_no_lasting_root(build, cause):
    """Every reading is torn here. None may show a deadlock, an idle holder or another object."""
    script, table = CHURN[cause]
    with Queues(build, {"commit_delay": 2000, "commit_siblings": 0,
                        "fsync": "on" if cause == "notify" else "off"}) as server:
        server.tables("hot")
        server.oracle.query("CREATE TABLE sent (); CREATE UNLOGGED TABLE log (line text);"
                            "ALTER TABLE log ALTER line SET STORAGE PLAIN")
        (server.data_dir / "churn.sql").write_text(script)
        server.pgbench("-n", "-c", 12, "-T", 600, "-f", server.data_dir / "churn.sql")
        wait_until(lambda: len(server.pgbench_backends()) == 12 and server.blocking(), "a queue",
                   period=0.05)
        with Trace(server, "-d", "2s") as trace:
            for _ in range(3):
                assert not [root for root in blockers(server.pid)["roots"]
                            if root["holds"] and root["session_state"] in ("deadlocked", "idle")]
            trace.finish(None)
        oid = server.oid(table) if table else 1262
    rows = trace.report["lock_roots"]
    assert (rows[0]["cause"], rows[0]["tag"]["field2"]) == (cause, oid), rows
    # A host that stalls can make a transaction last.
    assert all(row["root"]["transaction_ns"] >= 9e8 for row in rows
               if row["pid"] and row["root"]["session_state"])
    assert not any(row["root_doing_ns"][doing] for row in rows for doing in ("deadlocked", "idle"))


def test_names_stay_text(build):
    with Queues(build) as server:
        # Only this session, which takes no part, has the table in its cache.
        server.oracle.query('CREATE TABLE U&"a\\001b[2Jb" (n int); TABLE U&"a\\001b[2Jb"')
        server.holder('LOCK U&"a\\001b[2Jb"; PREPARE TRANSACTION E\'g\\x1b[2J\'')
        server.waiter('TRUNCATE U&"a\\001b[2Jb"')
        server.waiter('SELECT * FROM U&"a\\001b[2Jb"')
        text = run([PGSTALL, "blockers", "-p", server.pid]).stdout
    assert "'g?[2J'" in text and "on a?[2Jb" in text and "\x1b" not in text


@pytest.mark.slow
def test_chain_goes_on_through_an_lwlock(build):
    with Scene(build) as scene:
        scene.holder.query("CREATE TABLE orders ()")
        address = scene.lock("lwlock").address
        root, middle, reader = scene.taker(address), scene.session(), scene.session()
        middle.query("BEGIN; LOCK TABLE orders")
        scene.queuer(address, session=middle)
        reader.send("TABLE orders")
        wait_until(lambda: scene.holder.value(f"SELECT pg_blocking_pids({reader.pid})") != "{}",
                   "a wait for the table")
        stop_process(root.pid)
        report, text = blockers(scene.pid), blockers_text(scene.pid)
    assert [(each["pid"], each["blocks"], each["application"]) for each in report["roots"]] == [
        (root.pid, 2, "psql")]
    assert blocking_of(report) == {reader.pid: {middle.pid}}
    assert f'Behind pid {middle.pid} "psql", which waits for known_waits' in text


@pytest.mark.slow
def test_crowd_is_counted_whole_and_told_briefly(build):
    count = 300
    with Queues(build, {"max_connections": count + 20}) as server:
        server.tables("hot")
        root = server.holder("UPDATE hot SET n = 1")
        (server.data_dir / "crowd.sql").write_text("UPDATE hot SET n = 2 WHERE id = 1")
        server.pgbench("-n", "-c", count, "-t", 1, "-f", server.data_dir / "crowd.sql")
        wait_until(lambda: server.oracle.value("SELECT count(*) FROM pg_locks WHERE NOT granted")
                   == str(count), "the crowd to wait", 300, period=0.2)
        report, text, blocking = blockers(server.pid), blockers_text(server.pid), server.blocking()
        with Trace(server, "-d", "1500ms") as trace:
            trace.finish(None)
    assert [(each["pid"], each["blocks"]) for each in report["roots"]] == [(root.pid, count)]
    for pid, waiter in waiters_of(report).items():
        assert waiter["blocked_by_more"] == (len(blocking[pid]) > 100)
        assert len({*waiter["blocked_by"]} & blocking[pid]) == min(len(blocking[pid]), 100)
    assert text.count("\n") < 12 and row_of(trace.report, root)["blocked_now"] == count
