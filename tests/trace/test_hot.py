# SPDX-License-Identifier: MIT
"""The probes on LWLockAcquire and hash_search_with_hash_value."""

import fcntl
import os
import signal
import time

import pytest

from tests.harness import scratch, wait_until
from tests.harness.bpftrace import Bpftrace

from .breakpoints import has_hot_probe, is_hash_search_probed
from .noise import expect, expect_near, noisy
from .stage import Stage, task_state
from .tracer import Trace, row_for, rows_named, table_named, total

SAMPLED_SECONDS = 4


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


@noisy
def test_lookup_time_is_net_of_the_probes(stage):
    with Trace(stage, "--hot", "exact") as trace:
        slow_ns = int(stage.waiter.value("SELECT look_up('slow', 2000)"))
        stage.waiter.query("SELECT look_up('shared', 50000)")
    slow, quick = (table_named(trace.report, f"known_waits {name}") for name in ("slow", "shared"))
    assert (slow["lookups"], quick["lookups"]) == (2000, 50000)
    expect_near(slow["time_ns"], slow_ns, 0.1, slow)
    # Such a lookup takes some 20 ns; the probes around it take fifty times that.
    expect(quick["time_ns"] / 50000 < trace.report["probe_floor_ns"] / 2,
           (quick, trace.report["probe_floor_ns"]))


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


@noisy
def test_sampled_estimates_of_known_counts(stage):
    lock = stage.lock("lwlock")
    script = scratch("script") / "script.sql"
    script.write_text(f"SELECT acquire({lock}, 10), look_up('shared', 20);")
    with Trace(stage) as trace:
        count = stage.pgbench("-n", "-M", "prepared", "-c", 8, "-j", 2, "-T", SAMPLED_SECONDS,
                              "-f", script).wait().transactions
    report = trace.report
    assert report["hot"] == "sampled" and report["hot_windows"] > 0
    expect_near(total(rows_named(report, "known_waits"), "acquires"), 10 * count, 0.25, "acquires")
    expect_near(table_named(report, "known_waits shared")["lookups"], 20 * count, 0.25, "lookups")


@noisy
def test_sampled_estimates_of_select_only(cluster):
    """Each transaction does the same work, which bpftrace counts in a run of its own."""
    cluster.prepare("select-only")
    probe = f"uprobe:{cluster.build.postgres}"
    with Bpftrace(f"{probe}:LWLockAcquire {{ @acquires = count(); }}"
                  f"{probe}:hash_search_with_hash_value {{ @lookups = count(); }}") as oracle:
        counted = cluster.load("select-only", 1, "-t", 10000).wait().transactions
    with Trace(cluster) as trace:
        sampled = cluster.load("select-only", 8, "-T", SAMPLED_SECONDS).wait().transactions

    estimates = {"@acquires": total(trace.report["locks"], "acquires"),
                 "@lookups": total(trace.report["hash_tables"], "lookups")}
    for name, estimate in estimates.items():
        expect_near(estimate, oracle.maps[name] / counted * sampled, 0.25, name)
    assert table_named(trace.report, "Shared Buffer Lookup Table")["shared"]
    assert not table_named(trace.report, "LOCALLOCK hash")["shared"]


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
    with Trace(stage) as trace:
        stage.contend(lock, 0.3, meanwhile=lambda: await_window(stage, backends))
    row = row_for(trace.report, lock)
    assert (row["waits"], row["hot_overlap_waits"]) == (1, 1)


def test_ctrl_z_leaves_no_hot_probe(stage, backends):
    # The kernel would not stop a process group that is alone in its session.
    with Trace(stage, start_new_session=False, process_group=0) as trace:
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


@noisy
def test_blocked_output_leaves_no_hot_probe(stage, backends):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)))
    with open(reader, "rb") as pipe:
        trace = Trace(stage, "-i", "100ms", format="csv", stdout=writer)
        os.close(writer)
        with trace:
            time.sleep(0.3)
            probed = []
            for _ in range(100):
                probed.append(any_hot_probe(stage, backends))
                time.sleep(0.01)
            trace.process.send_signal(signal.SIGINT)
            assert b"wait_ns" in pipe.read()
            trace.process.wait(60)
    expect(sum(probed) <= 20, looks)
