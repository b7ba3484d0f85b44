# SPDX-License-Identifier: MIT
"""An interval holds what happened within it, however slowly pgstall gets to read it."""

import time

import pytest

from tests.harness import Cluster, run
from tests.production.resources import map_named
from tests.recording.support import Recorder, intervals_of

from .scheduling import CPUS, throttled
from .tracer import Trace, is_for, total


def check_possible(intervals, backends):
    for interval in intervals:
        length_ns, activity = interval["length_ns"], interval["activity"]
        asleep_ns = sum(row.get("ns", 0) - row.get("runqueue_ns", 0) - row.get("background_ns", 0)
                        for row in interval["wait_events"])
        assert activity.get("cpu_ns", 0) <= 1.01 * len(CPUS) * length_ns, interval
        assert interval["backend_ns"] == pytest.approx(backends * length_ns, rel=0.001), interval
        assert asleep_ns <= interval["backend_ns"], interval


def test_a_poll_that_takes_seconds(build):
    """A quota stops pgstall in the midst of a poll, as a crowd of busy backends can."""
    with Cluster(build) as cluster:
        cluster.load("select-only", 8)
        with Recorder(cluster) as recorder:
            with throttled(recorder.process.pid):
                time.sleep(2)
            time.sleep(0.5)
    intervals = intervals_of(recorder.path)
    assert max(interval["length_ns"] for interval in intervals) > 0.5e9
    check_possible(intervals, 8)


@pytest.mark.slow
def test_two_thousand_busy_connections(build, many_descriptors):
    with Cluster(build, {"max_connections": 2020}) as cluster:
        cluster.prepare("select-only")
        cluster.load("select-only", 2000)
        # Attaching meets backends that have not had a CPU for seconds, which is the hard case.
        for seconds in [2, 2, 2, 2, 10]:
            with Recorder(cluster) as recorder:
                time.sleep(seconds)
            check_possible(intervals_of(recorder.path), 2000)


def test_a_map_that_cannot_be_drained_is_counted(stage):
    """Its rows stay in the kernel, and must not be counted anew at each poll."""
    lock = stage.lock("lwlock")
    with Trace(stage, "-i", 0.1) as trace:
        run(["bpftool", "map", "freeze", "id", map_named(trace.process.pid, "waits")])
        for _ in range(4):
            stage.contend(lock)
            trace.await_reports(2)
    assert any(report["lost"]["map_reads"] for report in trace.reports)
    assert total((row for report in trace.reports for row in report["locks"] if is_for(row, lock)),
                 "waits") <= 4
