# SPDX-License-Identifier: MIT
"""Sessions, statements and the server's own counts, against what the server says in SQL."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

import pytest

from tests.harness import Cluster, run, scratch, spawn, stop, wait_until
from tests.trace.scheduling import cpu_ns
from tests.trace.timing import check_time_near, repeats_if_stolen
from tests.trace.tracer import PGSTALL

SECOND = 10**9
TIMED, BY_WAL, REQUESTED = 1, 2, 3


class Recorded:
    """The intervals of a recording that runs for the length of a `with`."""

    def __init__(self, cluster, *arguments):
        self.file = scratch("sessions") / "recording"
        self._lines = []
        self._process = spawn([PGSTALL, "record", "-p", cluster.pid, "-o", self.file, "-i", "0.1",
                               "--hot", "off", *arguments])
        wait_until(lambda: self.file.exists() and self.intervals, "an interval", 300, period=0.02)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.send_signal(signal.SIGINT)
        status = self._process.wait(60)
        stop(self._process)
        assert status == 0

    @property
    def intervals(self):
        self._lines += map(json.loads, self.file.read_text().split("\n")[len(self._lines):-1])
        return [line for line in self._lines if line.get("span") == 1]

    def advance(self):
        """Waits for an interval that began after the call, and returns it."""
        now = time.time_ns()
        wait_until(lambda: self.intervals[-1]["start_ns"] > now, "an interval", period=0.02)
        return self.intervals[-1]

    def sum(self, name, part="tallies"):
        return sum(line["activity"].get(part, {}).get(name, 0) for line in self.intervals)

    def rows(self, table):
        """With the members of each row's identity among its own."""
        return [row | (line["actors"][row["waiter"] - 1] if "waiter" in row else {})
                for line in self.intervals for row in line.get(table, [])]


@pytest.fixture(scope="module")
def cluster(each_major):
    with Cluster(each_major.stripped, {
            "shared_preload_libraries": "pg_stat_statements", "pg_stat_statements.max": 137,
            "log_checkpoints": "on", "max_wal_size": "32MB",
            "min_wal_size": "32MB", "commit_delay": 7}) as server:
        server.sql("CREATE TABLE items AS SELECT 1 AS n")
        yield server


@pytest.fixture(scope="module")
def recorded(cluster):
    with Recorded(cluster) as recording:
        yield recording


def await_event(cluster, pid, event):
    wait_until(lambda: cluster.sql(f"SELECT wait_event FROM pg_stat_activity WHERE pid = {pid}")
               == event, f"{pid} to wait for {event}", period=0.02)


def test_settings_are_those_of_pg_settings(cluster, recorded):
    ours = recorded.advance()["activity"]["settings"]
    with cluster.session() as session:
        theirs = dict(session.query("SELECT name, setting FROM pg_settings"))
    theirs["io_workers"] = theirs.get("io_max_workers", theirs.get("io_workers"))
    assert ours == {name: theirs[name] or "''" for name in ours}
    assert len(ours) == (11 if cluster.build.major >= 18 else 9)


def test_commits_and_connections_are_counted_exactly(cluster, recorded):
    script = scratch("sessions") / "script.sql"
    script.write_text("SELECT 1;\nSELECT txid_current();\n")
    recorded.advance()
    commits, connections = recorded.sum("commits"), recorded.sum("connections")
    cluster.pgbench("-n", "-C", "-t", 20, "-f", script).wait()
    recorded.advance()
    assert recorded.sum("commits") - commits == 20
    # pgbench connects once more, to look around.
    assert recorded.sum("connections") - connections == 21
    assert recorded.sum("postmaster", "cpu_by_kind") > 0


def test_a_blocked_session_its_statement_and_the_stall(cluster, recorded):
    with cluster.session() as holder, cluster.session() as waiter:
        holder.query("SET application_name = 'forgetful'; BEGIN; UPDATE items SET n = 2")
        assert not recorded.advance()["activity"].get("longest_no_commit_ns")
        waiter.query("SET application_name = 'patient'")
        began = time.time_ns()
        waiter.send("UPDATE items SET n = 314159")
        await_event(cluster, waiter.pid, "transactionid")
        wait_until(lambda: recorded.sum("no_commit_ns"), "a stall", period=0.05)
        activity = recorded.advance()["activity"]
        xid, age = holder.query("SELECT backend_xid, extract(epoch FROM clock_timestamp() - now())"
                                " FROM pg_stat_activity WHERE pid = pg_backend_pid()")[0]
        holder.query("ROLLBACK")
        waiter.receive()
        blocked_ns = time.time_ns() - began
    assert SECOND <= activity["longest_no_commit_ns"] <= blocked_ns
    assert activity["headcounts"]["blocked"] == activity["headcounts"]["active"] == 1
    oldest = activity["long_transactions"]["oldest_writer"]
    assert SECOND <= oldest.pop("age_ns") <= float(age) * SECOND
    assert oldest == {"pid": holder.pid, "xid": int(xid), "xid_age": 2, "client": "local",
                      "state": "idle in transaction", "application": "forgetful"}

    rows = [row for row in recorded.rows("sessions") if row["wait_type"] == "Lock"]
    assert {(row["pid"], row["application"], row["client"], row["wait"]) for row in rows} == {
        (waiter.pid, "patient", "local", "transactionid")}
    longest = max(line["length_ns"] for line in recorded.intervals)
    assert SECOND <= sum(row["active_ns"] for row in rows) <= blocked_ns + longest
    assert holder.pid not in {row["pid"] for row in recorded.rows("sessions")
                              if row["wait_type"] == "Client"}
    assert {row["text"] for row in recorded.rows("statements")
            if row["wait_type"] == "Lock"} == {"UPDATE"}
    assert "UPDATE items" not in recorded.file.read_text()


def test_the_backend_whose_subtransactions_overflowed(cluster, recorded):
    with cluster.session() as older, cluster.session() as session:
        older.query("BEGIN; SELECT txid_current()")
        session.query("BEGIN;" + "SAVEPOINT s; INSERT INTO items VALUES (0);" * 65)
        seen = recorded.advance()["activity"]["long_transactions"]
        session.query("ROLLBACK")
        older.query("ROLLBACK")
    assert (seen["oldest"]["pid"], seen["oldest_overflowed"]["pid"]) == (older.pid, session.pid)


def test_parallel_workers_count_under_their_leader(cluster, recorded):
    force = "debug_parallel_query" if cluster.build.major >= 16 else "force_parallel_mode"
    with cluster.session() as session:
        recorded.advance()
        connections = recorded.sum("connections")
        session.query(f"SET {force} = on; SELECT pg_sleep(0.5)")
        recorded.advance()
    rows = [row for row in recorded.rows("sessions") if row["wait"] == "PgSleep"]
    assert rows and all((row["pid"], row["backend_type"], row["workers_ns"]) == (
        session.pid, "client backend", row["active_ns"]) for row in rows)
    assert (recorded.sum("parallel_workers"), recorded.sum("connections")) == (1, connections)
    assert recorded.sum("parallel_worker", "cpu_by_kind") > 0


def test_checkpoints_and_their_causes(cluster, recorded):
    def cause():
        return recorded.advance()["activity"]["gauges"]["checkpoint_cause"]

    cluster.sql("CHECKPOINT")
    assert (cause(), recorded.sum("checkpoints")) == (REQUESTED, 1)
    while "checkpoint starting: wal" not in cluster.log():
        cluster.sql("INSERT INTO items VALUES (0); SELECT pg_switch_wal()")
        recorded.advance()
    wait_until(lambda: recorded.sum("checkpoints") == 2, "the checkpoint", period=0.02)
    assert cause() == BY_WAL


@pytest.mark.slow
def test_a_timed_checkpoint(build):
    with Cluster(build, {"checkpoint_timeout": 30}) as cluster, Recorded(cluster) as recorded:
        cluster.sql("CREATE TABLE items AS SELECT 1")
        wait_until(lambda: recorded.sum("checkpoints"), "the checkpoint", 60, period=0.5)
        assert recorded.advance()["activity"]["gauges"]["checkpoint_cause"] == TIMED


def test_statements_have_texts_on_request_but_never_their_constants(build):
    with Cluster(build) as cluster, Recorded(cluster, "--query-text") as recorded, \
            cluster.session() as session:
        for secret in ("first", "second"):
            session.query(f"SELECT /* {secret} */ pg_sleep(0.4), '{secret}'")
    assert {(row["text"], row["fingerprint"] != 0) for row in recorded.rows("statements")
            if row["wait"] == "PgSleep"} == {("SELECT pg_sleep(?), ?", True)}


def move_all(members, group):
    """Returns whether none is left. A backend whose client has gone may exit meanwhile."""
    for member in members.read_text().split():
        with contextlib.suppress(ProcessLookupError):
            (group / "cgroup.procs").write_text(member)
    return not members.read_text()


@contextlib.contextmanager
def under_quota(pid, millicpus):
    """The quota is on the parent of the cgroup that the process is in."""
    top = Path("/sys/fs/cgroup")
    first_version = (top / "cpu/cpu.cfs_quota_us").exists()
    top = top / "cpu" if first_version else top
    outer = top / f"pgstall-test-{os.getpid()}"
    with contextlib.ExitStack() as undo:
        try:
            for group in (outer, outer / "inner"):
                group.mkdir()
                undo.callback(group.rmdir)
            (outer / ("cpu.cfs_quota_us" if first_version else "cpu.max")).write_text(
                str(100 * millicpus))
        except OSError as error:
            pytest.skip(f"cannot make a cgroup with a CPU quota: {error}")
        members = outer / "inner/cgroup.procs"
        members.write_text(str(pid))
        undo.callback(wait_until, lambda: move_all(members, top), "the cgroup to empty")
        yield outer


@pytest.mark.timed
@repeats_if_stolen
def test_the_quota_of_an_ancestor_and_its_throttling(build):
    """pgstall counts stolen time as time on a CPU, and the kernel's own account does not."""
    def throttled_periods():
        lines = (group / "cpu.stat").read_text().splitlines()
        return int(dict(line.split() for line in lines)["nr_throttled"])

    with Cluster(build) as cluster, under_quota(cluster.pid, 50) as group, \
            cluster.session() as session, Recorded(cluster) as recorded:
        before, cpu_before = throttled_periods(), cpu_ns(session.pid)
        while throttled_periods() < before + 3:
            session.query("SELECT count(*) FROM generate_series(1, 100000)")
        gauges = recorded.advance()["activity"]["gauges"]
        assert 3 <= recorded.sum("throttled_periods") <= throttled_periods()
        check_time_near(recorded.sum("client_backend", "cpu_by_kind"),
                        cpu_ns(session.pid) - cpu_before, 0.1, gauges)
    assert gauges["cpu_quota"] == 50 and recorded.sum("throttled_ns") > 0


@pytest.mark.slow
def test_more_blocked_sessions_than_a_poll_reads_add_up(build):
    clients = 300
    script = scratch("sessions") / "script.sql"
    script.write_text("SELECT pg_advisory_lock(1);\n")
    with Cluster(build, {"max_connections": clients + 10}) as cluster, cluster.session() as holder:
        holder.query("SELECT pg_advisory_lock(1)")
        cluster.pgbench("-n", "-c", clients, "-T", 600, "-f", script)
        wait_until(lambda: holder.value("SELECT count(*) FROM pg_locks WHERE NOT granted")
                   == str(clients), "all to wait", 120)
        with Recorded(cluster) as recorded:
            line = recorded.advance()
        report = json.loads(run([PGSTALL, "report", recorded.file, "--format", "json"]).stdout)
    assert line["activity"]["headcounts"]["blocked"] == clients
    assert len(line["sessions"]) <= 34 and len(report["statements"]) == 1
    for table in ("sessions", "statements"):
        assert sum(row["active_ns"] for row in line[table]) == (
            clients * line["activity"]["tallies"]["sampled_ns"])
