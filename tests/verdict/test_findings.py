# SPDX-License-Identifier: MIT
"""Each finding appears under a load that has its cause, and not under a like one that lacks it."""

import contextlib
import re
import time

import pytest

from tests.harness import wait_until
from tests.trace.scheduling import favoured, starved, stopped, throttled
from tests.trace.stage import Stage
from tests.trace.tracer import Trace

from .loads import CASES, prepare, running
from .watch import Watch, checked, findings

pytestmark = pytest.mark.usefixtures("root")

QUICK = {"subtransaction_cache", "full_page_writes", "fast_path_overflow"}

CONTROL_REPORTS = 2

# Of a backend that waits for a page, in pg_stat_activity.
SIGHTINGS = 100


@pytest.mark.parametrize("name", [
    pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in CASES])
def test_finding_of_a_load(build, start_cluster, name):
    """The control gets at least as many chances to show the finding as the trigger needed."""
    def start():
        cluster = start_cluster(build, case.settings)
        prepare(cluster, case)
        return cluster

    def check_control(cluster, watch, reports):
        with running(cluster, case.control):
            for verdict in watch.busy_verdicts(reports):
                assert name not in findings(verdict), findings(verdict)[name]

    case = CASES[name]
    with Watch(cluster := start()) as watch:
        check_control(cluster, watch, CONTROL_REPORTS)
        with running(cluster, case.trigger):
            needed = len(watch.verdicts_until(lambda verdict: re.search(
                case.evidence, findings(verdict).get(name, {}).get("evidence", ""))))
    if needed > CONTROL_REPORTS:
        # A trigger leaves its cause behind, such as a recent checkpoint.
        cluster.close()
        with Watch(cluster := start()) as watch:
            check_control(cluster, watch, needed - CONTROL_REPORTS)


def test_hot_page_is_named_in_a_text_report(build, start_cluster):
    def has_waited_enough():
        sightings.append(int(session.value(
            "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'BufferContent'"
            " OR wait_event_type = 'Buffer'")))
        return sum(sightings) >= SIGHTINGS

    sightings = []
    cluster = start_cluster(build)
    prepare(cluster, CASES["hot_page"])
    file = cluster.sql("SELECT pg_relation_filenode('counters')")
    with Trace(cluster, "--hot", "off", "--verbose", format="text") as trace:
        with running(cluster, CASES["hot_page"].trigger), cluster.session() as session:
            wait_until(has_waited_enough, "waits for the page", period=0.05)
    assert re.search(rf"One page of a table is hot.*\n(.+\n)+Where +block 0 of .*\b{file}\b",
                     trace.output)


@pytest.fixture(scope="module")
def stage(build):
    with Stage(build) as cluster:
        yield cluster


def findings_of_one_wait(stage, manner, state):
    lock = stage.lock("spinlock")
    with Trace(stage, "--hot", "off") as trace:
        began = time.monotonic()
        with stage.held(lock, manner), state(stage.holder.pid):
            stage.start_waiting(lock)
            # For at least as long as the staging took, so that the wait is most of the report.
            time.sleep(max(time.monotonic() - began, 0.3))
        stage.seen()
    return findings(checked(trace.report))


@pytest.mark.parametrize("name, manner, state", [
    ("preempted_holders", "running", starved),
    ("throttled_holders", "running", lambda _, pid: throttled(pid)),
    ("stopped_holders", "running", lambda _, pid: stopped(pid)),
    ("faulting_holders", "faulting", lambda *_: contextlib.nullcontext()),
], ids=lambda value: value if isinstance(value, str) else "")
def test_finding_of_a_holder(stage, name, manner, state):
    found = findings_of_one_wait(stage, manner, lambda pid: state(stage, pid))
    assert next(iter(found), None) == name, found
    if name == "faulting_holders":
        assert "not in huge pages" in found[name]["evidence"]


def test_holder_that_keeps_its_cpu_is_no_finding_of_a_holder(stage):
    found = findings_of_one_wait(stage, "sleeping", favoured)
    # The holder naps under no wait event, and on a busy machine for over a second.
    assert found.keys() <= {"no_wait_event", "long_hold"}


def test_wait_is_stuck_only_after_a_second(stage):
    lock = stage.lock("lwlock")
    with Watch(stage) as watch:
        stage.contend(lock, 0.5)
        watch.next_verdict()
        brief = len(watch.output.splitlines())
        with stage.held(lock):
            stage.start_waiting(lock)
            finding = watch.until_found("stuck_waits")
        stage.seen()
    assert f"pid {stage.waiter.pid} " in finding["evidence"]
    assert finding["wait_ns"] < 1e9, "only the part within the report counts"
    assert not any("stuck_waits" in findings(checked(report)) for report in watch.reports[:brief])


@pytest.mark.parametrize("waits, expected", [(25, True), (1, False)])
def test_lock_without_a_rule_is_named_if_often_waited_for(stage, waits, expected):
    lock = stage.lock("lwlock")
    with Trace(stage, "--hot", "off") as trace:
        for _ in range(waits):
            stage.contend(lock, 0.6 / waits)
    found = findings(checked(trace.report))
    assert ("contended_lock" in found) == expected
    assert not expected or "25 waits for known_waits" in found["contended_lock"]["evidence"]
