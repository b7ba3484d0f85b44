# SPDX-License-Identifier: MIT
"""The sampled profile and hold times, against the backends' own clocks and against perf."""

import collections
import re
import signal
import subprocess
from dataclasses import dataclass

import pytest

from tests.harness import run, scratch, spawn, wait_until

from .scheduling import stopped
from .stage import Stage
from .timing import check_time_near, repeats_if_stolen
from .tracer import Trace, is_for, row_for, table_named, total

# Few samples are needed where a backend does one thing for many periods on end.
ROUNDS, RUNNING_US, FREE_US = 5, 60_000, 30_000


@dataclass
class Clocks:
    """What a holder measured."""

    held_ns: int
    held_cpu_ns: int
    free_cpu_ns: int


def declare(stage):
    stage.holder.query("CREATE OR REPLACE FUNCTION hold_timed(text, int, int, int, int, int)"
                       " RETURNS text AS 'known_waits' LANGUAGE C STRICT")


def start_holding(session, lock, rounds=ROUNDS, running_us=RUNNING_US, sleeping_us=0,
                  free_us=FREE_US):
    session.send(f"SELECT hold_timed({lock}, {rounds}, {running_us}, {sleeping_us}, {free_us})")


def clocks_of(session):
    return Clocks(*map(int, session.receive()[0][0].split()))


def hold(stage, lock, **how):
    start_holding(stage.holder, lock, **how)
    return clocks_of(stage.holder)


def held_row(report, lock):
    [row] = [row for row in report["locks"] if is_for(row, lock) and row["held_ns"]]
    return row


def function_named(report, name):
    [row] = [row for row in report["profile"] if row["function"] == name]
    return row


@pytest.fixture(scope="module")
def stage(build):
    with Stage(build) as cluster:
        declare(cluster)
        yield cluster


@repeats_if_stolen
def test_hold_times_of_locks_that_nobody_waits_for(each_major):
    with Stage(each_major) as stage:
        declare(stage)
        locks = [stage.lock(kind) for kind in ("lwlock", "content", "spinlock")]
        with Trace(stage) as trace:
            clocks = [hold(stage, lock) for lock in locks]
    report = trace.report
    for lock, own in zip(locks, clocks):
        row = held_row(report, lock)
        assert (row["waits"], row["held_functions"][0]["function"]) == (0, "burn_holding"), row
        check_time_near(row["held_ns"] - row["held_off_cpu_ns"], own.held_cpu_ns, 0.15, row)
        check_time_near(row["held_ns"], own.held_ns, 0.15, row)
        assert total(row["held_functions"], "cpu_ns") == pytest.approx(
            row["held_ns"] - row["held_off_cpu_ns"], abs=1)
    assert held_row(report, locks[1])["page"]["block"] == locks[1].number
    for name, ns in (("burn_holding", sum(own.held_cpu_ns for own in clocks)),
                     ("burn_freely", sum(own.free_cpu_ns for own in clocks))):
        row = function_named(report, name)
        assert row["file"] == "known_waits.so"
        check_time_near(row["cpu_ns"], ns, 0.15, row)
    assert not report["lost"]["samples"] and report["overhead"]["cost_ns"]["samples"] > 0


@repeats_if_stolen
def test_hold_time_is_summed_over_holders_on_and_off_a_cpu(stage):
    lock = stage.lock("lwlock")
    with Trace(stage) as trace:
        for session in stage.holder, stage.waiter:
            start_holding(session, lock, running_us=30_000, sleeping_us=30_000, free_us=10_000)
        clocks = [clocks_of(session) for session in (stage.holder, stage.waiter)]
    row = held_row(trace.report, lock)
    check_time_near(row["held_ns"], sum(own.held_ns for own in clocks), 0.15, (row, clocks))


def test_a_spinlocks_holds_are_in_the_row_of_its_waits(stage):
    lock = stage.lock("spinlock")
    with Trace(stage) as trace:
        stage.contend(lock, 0.1, "running")
        stage.contend(header := stage.lock("buffer_header"))
    assert row_for(trace.report, lock) == held_row(trace.report, lock)
    assert row_for(trace.report, header)["held_ns"] is None


@repeats_if_stolen
def test_lookup_time_covers_what_the_lookups_call(stage):
    """These comparisons spend their time in libc, the vDSO and the kernel."""
    with Trace(stage) as trace:
        slow_ns = int(stage.waiter.value("SELECT look_up('slow', 12000)"))
    check_time_near(table_named(trace.report, "known_waits slow")["time_ns"], slow_ns, 0.15,
                    trace.report["hash_tables"])
    files = {row["file"] for row in trace.report["profile"] if row["function"] != "(others)"}
    assert "[kernel]" in files and not re.search("ffff[0-9a-f]{12}", trace.output)


@pytest.mark.slow
@repeats_if_stolen
def test_counters_reach_functions_locks_and_tables(stage):
    """Software events stand in for the PMU's: each slow lookup takes one page fault."""
    lock = stage.lock("lwlock")
    with Trace(stage, "--cycle-event", "task-clock", "--stall-event", "page-faults",
               "--sample-rate", 997) as trace:
        own = hold(stage, lock)
        stage.waiter.query("SELECT look_up('slow', 8000)")
    report = trace.report
    assert not report["lost"]["samples"]
    check_time_near(held_row(report, lock)["held_cycles"], own.held_cpu_ns, 0.15, report["locks"])
    check_time_near(function_named(report, "burn_freely")["cycles"], own.free_cpu_ns, 0.15, own)
    for row in table_named(report, "known_waits slow"), function_named(report, "compare_slowly"):
        assert row["stalled_cycles"] == pytest.approx(8000, rel=0.25), row


def test_folded_stacks_lead_from_main_to_the_function(stage):
    with Trace(stage, format="folded-cpu") as trace:
        own = hold(stage, stage.lock("lwlock"))
    stacks = dict(line.rsplit(" ", 1) for line in trace.output.splitlines())
    burning = {stack: int(ns) for stack, ns in stacks.items() if stack.endswith(";burn_holding")}
    check_time_near(sum(burning.values()), own.held_cpu_ns, 0.15, stacks)
    if "frame pointers" not in trace.errors:
        assert all(re.search(";PostgresMain;.*;hold_timed;burn_holding$", stack)
                   for stack in burning), burning


@pytest.mark.slow
def test_without_samples_no_time_is_given(stage):
    lock = stage.lock("lwlock")
    with Trace(stage, "--sample-rate", "off") as trace:
        stage.contend(lock, 0.05)
    assert (trace.report["profile"], row_for(trace.report, lock)["held_ns"]) == (None, None)


@pytest.mark.slow
def test_samples_that_find_no_room_are_counted(stage):
    with Trace(stage, "--sample-rate", 5000, "--by", "caller") as trace:
        with stopped(trace.process.pid):
            hold(stage, stage.lock("lwlock"), rounds=10)
    assert trace.report["lost"]["samples"] > 0


def perf_shares(data, pids):
    """Each function's share of perf's samples in those processes."""
    lines = run(["perf", "script", "-i", data, "-F", "pid,ip,sym"]).stdout.splitlines()
    names = [words[2] for words in map(str.split, lines) if int(words[0]) in pids]
    # Of libc's several names for a function, perf and pgstall prefer different ones.
    counts = collections.Counter(name.removeprefix("__libc_") for name in names)
    return {name: count / len(names) for name, count in counts.items()}


@pytest.mark.slow
def test_the_profile_agrees_with_perf(cluster):
    """perf samples by CPU. By task, it would restart its timer at each switch, and miss those."""
    data = scratch("perf") / "data"
    with cluster.load("select-only", 8):
        pids = cluster.pgbench_backends()
        perf = spawn(["perf", "record", "-a", "-e", "cpu-clock", "-F", 1499, "-N", "-B",
                      "-o", data], stderr=subprocess.DEVNULL)
        wait_until(lambda: data.exists() and data.stat().st_size, "perf to start")
        trace = Trace(cluster, "-d", 40)
        trace.finish(None)
        perf.send_signal(signal.SIGINT)
        perf.wait(60)
    cluster.await_pgbench_exit()
    report, theirs = trace.report, perf_shares(data, pids)
    all_ns = total(report["profile"], "cpu_ns")
    ours = collections.Counter()
    for row in report["profile"]:
        ours[row["function"]] += (row["cpu_ns"] or 0) / all_ns
    large = {name: share for name, share in theirs.items() if share >= 0.02 and name != "[unknown]"}
    print({name: (round(ours[name], 4), round(share, 4)) for name, share in large.items()})
    assert large and {name: ours[name] for name in large} == pytest.approx(large, rel=0.25)

    # A lookup's time has that of its comparisons and copies too.
    lookups = total(report["hash_tables"], "time_ns") / all_ns
    helpers = sum(share for name, share in theirs.items() if re.search("mem(cmp|cpy|move)", name))
    own = theirs["hash_search_with_hash_value"]
    print(f"lookups {lookups:.4f}; by perf {own:.4f}, and {helpers:.4f} in what they may call")
    assert 0.75 * own <= lookups <= 1.25 * (own + helpers) + 0.005
