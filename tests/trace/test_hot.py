# SPDX-License-Identifier: MIT
"""The probes on LWLockAcquire and hash_search_with_hash_value."""

import collections
import fcntl
import os
import signal
from pathlib import Path

import pytest

from tests.harness import scratch, wait_until
from tests.harness.bpftrace import Bpftrace

from .breakpoints import has_hot_probe, is_hash_search_probed
from .scheduling import favoured
from .stage import Stage, task_state
from .timing import check_time, check_time_near, repeats_if_stolen
from .tracer import UNGUARDED, Trace, row_for, rows_named, table_named, total

# In all, and in one trace: with fewer, a single window would stand for much of the load.
WINDOWS, WINDOWS_A_TRACE = 12, 3


def test_exact_counts(each_major):
    with Stage(each_major) as stage:
        lock = stage.lock("lwlock")
        with Trace(stage, "--hot", "exact") as trace:
            stage.waiter.query(f"SELECT acquire({lock}, 1000), look_up('shared', 2000),"
                               " look_up('local', 300)")
            stage.sql(f"SELECT acquire({lock}, 500), look_up('local', 400)")
            stage.contend(lock)
    report = trace.report
    row = row_for(report, lock)
    assert report["hot"] == "exact"
    assert (row["acquires"], row["acquires_blocked"], row["waits"]) == (1502, 1, 1)
    # The sleep took 20 ms, but none of it on a CPU.
    assert row["acquire_ns"] < 10e6 and row["acquire_cycles"] is not None
    tables = [table_named(report, f"known_waits {name}") for name in ("shared", "local")]
    assert [(table["lookups"], table["shared"]) for table in tables] == [(2000, True), (700, False)]
    assert not any(report["lost"].values()), report["lost"]


@repeats_if_stolen
def test_lookup_time_is_net_of_the_probes(stage):
    with Trace(stage, "--hot", "exact") as trace, favoured(stage.waiter.pid):
        slow_ns = int(stage.waiter.value("SELECT look_up('slow', 2000)"))
        stage.waiter.query("SELECT look_up('shared', 50000)")
    slow, quick = (table_named(trace.report, f"known_waits {name}") for name in ("slow", "shared"))
    assert (slow["lookups"], quick["lookups"]) == (2000, 50000)
    check_time_near(slow["time_ns"], slow_ns, 0.1, slow)
    # Such a lookup takes some 20 ns; the probes around it take fifty times that.
    check_time(quick["time_ns"], 0, 50000 * trace.report["probe_floor_ns"] / 2, quick)


def test_exact_warns_of_its_cost_and_of_other_clusters(stage, build, start_cluster):
    other = start_cluster(build)
    with Trace(stage, "--hot", "exact") as trace:
        pass
    assert "exact" in trace.errors and str(other.pid) in trace.errors


def test_off_measures_nothing_and_says_so(stage):
    lock = stage.lock("lwlock")
    with Trace(stage, "--hot", "off") as trace:
        stage.contend(lock)
    row = row_for(trace.report, lock)
    assert (trace.report["hot"], row["acquires"], row["hot_overlap_waits"]) == ("off", None, 0)
    assert not trace.report["hash_tables"]


def sample(cluster, start_load):
    """Traces runs of pgbench until they have had enough windows, however busy the machine is.

    Gives the reports that count, and the number of transactions that they cover.
    """
    reports, counts = [], []

    def has_enough():
        with Trace(cluster, *UNGUARDED) as trace:
            count = start_load("-T", 2).wait().transactions
        assert trace.report["hot"] == "sampled"
        if trace.report["hot_windows"] >= WINDOWS_A_TRACE:
            reports.append(trace.report)
            counts.append(count)
        return total(reports, "hot_windows") >= WINDOWS

    wait_until(has_enough, f"{WINDOWS} sampling windows")
    return reports, sum(counts)


@pytest.mark.slow
def test_sampled_estimates_of_known_counts(stage):
    lock = stage.lock("lwlock")
    script = scratch("script") / "script.sql"
    script.write_text(f"SELECT acquire({lock}, 10), look_up('shared', 20);")
    reports, count = sample(stage, lambda *length: stage.pgbench(
        "-n", "-M", "prepared", "-c", 8, "-j", 2, *length, "-f", script))
    acquires = sum(total(rows_named(report, "known_waits"), "acquires") for report in reports)
    lookups = sum(table_named(report, "known_waits shared")["lookups"] for report in reports)
    assert (acquires, lookups) == pytest.approx((10 * count, 20 * count), rel=0.25)


@pytest.mark.slow
def test_sampled_estimates_of_select_only(cluster):
    """Each transaction does the same work, which bpftrace counts in a run of its own."""
    cluster.prepare("select-only")
    probe = f"uprobe:{cluster.build.postgres}"
    with Bpftrace(f"{probe}:LWLockAcquire {{ @acquires = count(); }}"
                  f"{probe}:hash_search_with_hash_value {{ @lookups = count(); }}") as oracle:
        counted = cluster.load("select-only", 1, "-t", 10000).wait().transactions
    reports, sampled = sample(cluster, lambda *length: cluster.load("select-only", 8, *length))

    for rows, field in ("locks", "acquires"), ("hash_tables", "lookups"):
        assert sum(total(report[rows], field) for report in reports) == pytest.approx(
            oracle.maps[f"@{field}"] / counted * sampled, rel=0.25), field
    # The probes would make a lookup seem to take ten times as long.
    for report in reports:
        assert total(report["hash_tables"], "time_ns") < 0.15 * total(report["profile"], "cpu_ns")
    assert table_named(reports[0], "Shared Buffer Lookup Table")["shared"]
    assert not table_named(reports[0], "LOCALLOCK hash")["shared"]


@pytest.fixture
def backends(stage):
    """Two that are busy, for the sampler to choose."""
    with stage.load("select-only", 2):
        yield stage.pgbench_backends()
    stage.await_pgbench_exit()


def any_hot_probe(stage, backends):
    return any(has_hot_probe(stage, pid) for pid in backends)


def await_window(stage, backends):
    wait_until(lambda: any_hot_probe(stage, backends), "a sampling window", 30, period=0)


def test_waits_that_overlap_a_window_are_flagged(stage, backends):
    lock = stage.lock("lwlock")
    with Trace(stage, *UNGUARDED) as trace:
        stage.contend(lock, 0.3, meanwhile=lambda: await_window(stage, backends))
    row = row_for(trace.report, lock)
    assert (row["waits"], row["hot_overlap_waits"]) == (1, 1)


def test_ctrl_z_leaves_no_hot_probe(stage, backends):
    # The kernel would not stop a process group that is alone in its session.
    with Trace(stage, *UNGUARDED, start_new_session=False, process_group=0) as trace:
        for _ in range(3):
            await_window(stage, backends)
            trace.process.send_signal(signal.SIGTSTP)
            wait_until(lambda: task_state(trace.process.pid) == "T", "pgstall to stop")
            left = any_hot_probe(stage, backends)
            trace.process.send_signal(signal.SIGCONT)
            assert not left
        await_window(stage, backends)


def test_ctrl_z_leaves_no_exact_probe(stage):
    with Trace(stage, "--hot", "exact", start_new_session=False, process_group=0) as trace:
        assert is_hash_search_probed(stage)
        trace.process.send_signal(signal.SIGTSTP)
        wait_until(lambda: task_state(trace.process.pid) == "T", "pgstall to stop")
        left = is_hash_search_probed(stage)
        trace.process.send_signal(signal.SIGCONT)
        assert not left


def test_blocked_output_leaves_no_hot_probe(stage, backends):
    def is_blocked():
        return "pipe_write" in Path(f"/proc/{trace.process.pid}/wchan").read_text()

    def stays_unprobed():
        probed.append(any_hot_probe(stage, backends))
        return not any(probed)

    probed = collections.deque([True], maxlen=30)
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)))
    with open(reader, "rb") as pipe:
        trace = Trace(stage, "-i", "100ms", *UNGUARDED, format="csv", stdout=writer)
        os.close(writer)
        with trace:
            wait_until(is_blocked, "pgstall to block on its output")
            # A window may have been on its way. It must end without the thread that is blocked.
            wait_until(stays_unprobed, "the last window to end", 10, period=0.01)
            assert is_blocked()
            trace.process.send_signal(signal.SIGINT)
            assert b"wait_ns" in pipe.read()
            trace.process.wait(60)
