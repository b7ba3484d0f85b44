# SPDX-License-Identifier: MIT
"""What pgstall makes of a server that is not as it expects: it says so, and reports the rest."""

import os
import signal

import pytest

from tests.harness import find_builds, run, wait_until
from tests.server.misfits import claiming_major

from .stage import CUE_HOLDING, CUE_ROBBED, CUE_WAITING, Stage, cpu_ns
from .tracer import PGSTALL, Trace, row_for, rows_at_site, rows_named


@pytest.fixture
def newest():
    return max(find_builds(), key=lambda build: build.major)


def doctor(stage):
    return run([PGSTALL, "doctor", "-p", stage.pid], check=False)


def test_more_sleeps_than_there_was_time_for_are_null_and_lost(stage):
    lock, waiter = stage.lock("spinlock"), stage.waiter
    with Trace(stage) as trace:
        with stage.held(lock):
            waiter.send(f"SELECT overstate_sleeps({lock})")
            stage.await_cue(waiter, CUE_WAITING)
            spinning = cpu_ns(waiter.pid) + 8_000_000
            wait_until(lambda: cpu_ns(waiter.pid) > spinning, "the waiter to spin")
            os.kill(waiter.pid, signal.SIGRTMIN)
            stage.await_cue(waiter, CUE_ROBBED)
        waiter.receive()
    row = row_for(trace.report, lock)
    assert (row["waits"], row["spins"], row["sleeps"]) == (1, None, None)
    assert trace.report["lost"]["impossible_values"] == 1


def test_fewer_than_no_spins_are_null_and_lost(stage):
    with Trace(stage) as trace:
        stage.waiter.query("SELECT understate_spins()")
    [row] = rows_at_site(trace.report, "understate_spins")
    assert (row["waits"], row["spins"], row["sleeps"]) == (1, None, None)
    assert trace.report["lost"]["impossible_values"] == 1


def test_doctor_finds_its_probes_in_agreement_with_the_server(stage):
    lock = stage.lock("lwlock")
    assert "n/a   a check of the probes" in doctor(stage).stdout
    with stage.held(lock):
        stage.start_waiting(lock)
        result = doctor(stage)
    stage.seen()
    assert result.returncode == 0 and "ok    the probes reported all 20 sightings" in result.stdout


def test_doctor_fails_if_a_sleeper_goes_unreported(stage):
    stage.holder.send("SELECT pretend('lwlock', 0)")
    stage.await_cue(stage.holder, CUE_HOLDING)
    result = doctor(stage)
    stage.let_go(stage.holder)
    stage.holder.receive()
    assert result.returncode == 1
    assert f"FAIL  pid {stage.holder.pid} slept for known_waits, and no probe" in result.stdout


def trace_both(stage, *options):
    locks = stage.lock("spinlock"), stage.lock("lwlock")
    with Trace(stage, *options) as trace:
        for lock in locks:
            stage.contend(lock)
    rows = [row_for(trace.report, lock) for lock in locks]
    assert [(row["name"], row["waits"]) for row in rows] == [("known_waits+0", 1),
                                                             ("known_waits", 1)]
    return trace.report, rows[1]


def test_sleeps_of_a_spin_loop_without_a_probe_are_counted(newest):
    if newest.major < 16:
        pytest.skip("a spin loop's sleep has a wait event from PostgreSQL 16")
    with Stage(newest) as stage, Trace(stage) as trace:
        stage.waiter.query("SELECT sleep_unprobed(3)")
    [row] = rows_named(trace.report, "spinlocks", "spinlock")
    assert (row["sleeps"], row["lower_bound"], row["address"]) == (3, True, None)


def test_a_newer_major_gets_a_true_message_and_what_needs_no_layout(newest):
    with Stage(claiming_major(newest, 99)) as stage:
        report, lwlock = trace_both(stage)
        result = doctor(stage)
        hang = run([PGSTALL, "blockers", "-p", stage.pid]).stdout
    [gap] = [gap for gap in report["unavailable"] if "99 is newer" in gap["reason"]]
    assert "modes" in gap["what"] and lwlock["modes"]["unknown"] == 1
    assert result.returncode == 0 and gap["reason"] in result.stdout
    assert "99 is newer" in " ".join(hang.split()) and "Nobody waits" not in hang
