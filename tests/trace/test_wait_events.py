# SPDX-License-Identifier: MIT
"""Every sleep, timed by its wait event, against clocks, the server's counts and its own views."""

import collections
import os
import time

import pytest

from tests.harness import Cluster, wait_until
from tests.harness.wait_sampling import wait_sampling_settings

from .scheduling import stopped
from .stage import await_state
from .tracer import Trace, total


def event(report, name):
    [row] = [row for row in report["wait_events"] if row["name"] == name]
    return row


def await_event(cluster, pid, name):
    wait_until(lambda: cluster.sql(f"SELECT wait_event FROM pg_stat_activity WHERE pid = {pid}")
               == name, f"the event {name}")
    await_state(pid, "S")


def test_counts_and_times_of_naps(stage):
    with Trace(stage) as trace:
        start = time.monotonic_ns()
        stage.holder.query("SELECT pg_sleep(0.002) FROM generate_series(1, 50)")
        at_most_ns = time.monotonic_ns() - start
    row = event(trace.report, "PgSleep")
    assert (row["type"], row["open"], row["background_ns"]) == ("Timeout", 0, 0)
    # pg_sleep goes round again if the timer was early by its own clock.
    assert 50 <= row["waits"] == total(row["histogram"], "count") <= 100
    assert 50 * 1_900_000 <= row["ns"] <= at_most_ns and row["runqueue_ns"] < row["ns"]
    idle = event(trace.report, "CheckpointerMain")
    assert idle["background_ns"] == idle["ns"] > 0


def test_an_open_wait_fills_each_interval_once(stage):
    """It began before the trace, and ends within it."""
    stage.holder.query("SELECT pg_advisory_lock(1); SET deadlock_timeout = '1h'")
    stage.waiter.query("SET deadlock_timeout = '1h'")
    stage.waiter.send("SELECT pg_advisory_xact_lock(1)")
    await_event(stage, stage.waiter.pid, "advisory")
    with Trace(stage, "-i", "100ms") as trace:
        trace.await_reports(4)
        stage.holder.query("SELECT pg_advisory_unlock(1)")
        stage.waiter.receive()
    rows = [(event(report, "advisory"), report["seconds"] * 1e9) for report in trace.reports
            if any(row["name"] == "advisory" for row in report["wait_events"])]
    for row, length_ns in rows[:4]:
        assert (row["open"], row["waits"]) == (1, 0)
        assert row["ns"] == pytest.approx(length_ns, abs=2000)
    last, length_ns = rows[-1]
    assert (last["open"], last["waits"]) == (0, 1) and last["ns"] <= length_ns + 2000
    assert last["max_ns"] >= total((row for row, _ in rows), "ns")


def test_a_client_that_does_not_read_is_not_idle(stage):
    """The hook does not read the event of most sleeps that await a client."""
    with stage.session() as session, Trace(stage) as trace:
        for _ in range(40):
            session.query("SELECT 1")
        session.send("COPY (SELECT repeat('x', 1000) FROM generate_series(1, 5000)) TO STDOUT")
        await_event(stage, session.pid, "ClientWrite")
        time.sleep(0.1)
        trace.finish()
    row = event(trace.report, "ClientWrite")
    assert row["open"] == 1 and row["ns"] >= 100_000_000


def test_the_sleeps_of_one_sync_are_one_wait(build):
    commits = 100
    with Cluster(build, {"fsync": "on", "wal_sync_method": "fsync"}) as cluster:
        session = cluster.session()
        session.query("CREATE TABLE rows (number int)")
        with Trace(cluster) as trace:
            for _ in range(commits):
                session.query("INSERT INTO rows VALUES (1)")
    rows = [row for row in trace.report["wait_events"] if row["name"].lower() == "walsync"]
    if not rows:
        pytest.skip("a sync never sleeps on the file system of the tests")
    # The WAL writer can flush a record ahead of its commit.
    assert 0.9 * commits <= rows[0]["waits"] <= 1.1 * commits, rows


def test_a_stalled_reader_loses_no_time(stage):
    with Trace(stage) as trace, stopped(trace.process.pid):
        stage.holder.query("SELECT pg_sleep(0.3)")
    assert event(trace.report, "PgSleep")["ns"] >= 299_000_000


def test_other_programs_cost_the_server_nothing(stage):
    switches = 20000
    with Trace(stage, "--hot", "off") as trace:
        there, back = os.pipe(), os.pipe()
        if not (child := os.fork()):
            for _ in range(switches):
                os.write(back[1], os.read(there[0], 1))
            os._exit(0)
        for _ in range(switches):
            os.write(there[1], b"x")
            os.read(back[0], 1)
        os.waitpid(child, 0)
    for descriptor in (*there, *back):
        os.close(descriptor)
    # No hook can run in 25 ns, and a single run that is timed stands for up to 6 ms.
    assert trace.report["overhead"]["cost_ns"]["hooks"] < 25 * 4 * switches + 6_100_000


def shares_of(counts):
    return {name: count / sum(counts.values()) for name, count in counts.items()}


@pytest.mark.slow
def test_shares_agree_with_pg_stat_activity_and_pg_wait_sampling(build, tmp_path):
    """Each client naps for 20 ms under one lock, then for 40 ms without it."""
    if not (settings := wait_sampling_settings(build)):
        pytest.skip(f"there is no pg_wait_sampling for {build}")
    script = tmp_path / "script.sql"
    script.write_text("SELECT pg_advisory_xact_lock(1), pg_sleep(0.02);\nSELECT pg_sleep(0.04);")
    names = "('advisory', 'PgSleep')"
    with Cluster(build, settings) as cluster:
        session = cluster.session()
        session.query("CREATE FUNCTION profile(OUT pid int, OUT type text, OUT event text,"
                      " OUT query bigint, OUT count bigint) RETURNS SETOF record"
                      " AS 'pg_wait_sampling', 'pg_wait_sampling_get_profile' LANGUAGE C")
        cluster.pgbench("-n", "-c", 6, "-T", 600, "-f", script)
        viewed = collections.Counter()
        with Trace(cluster) as trace:
            for _ in range(500):
                viewed.update(name for [name] in session.query(
                    f"SELECT wait_event FROM pg_stat_activity WHERE wait_event IN {names}"))
                time.sleep(0.007)
        sampled = {name: int(count) for name, count in session.query(
            f"SELECT event, sum(count) FROM profile() WHERE event IN {names} GROUP BY 1")}
    timed = {name: event(trace.report, name)["ns"] for name in viewed}
    assert len(timed) == 2
    assert shares_of(timed) == pytest.approx(shares_of(viewed), abs=0.03)
    assert shares_of(timed) == pytest.approx(shares_of(sampled), abs=0.03)
    assert sum(timed.values()) / 1e9 == pytest.approx(
        trace.report["seconds"] * sum(viewed.values()) / 500, rel=0.05)
