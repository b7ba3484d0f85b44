# SPDX-License-Identifier: MIT
"""pg_oncpu's spins for LWLocks in a trace. The oracle is pg_oncpu's own view."""

import json
import os
import signal
import struct
from collections import Counter

import pytest

from tests.harness import children, wait_until
from tests.pg_oncpu.hinted import Hinted, Provider
from tests.recording.support import Recorder, report

from .tracer import Trace

VERSION_AT, COUNTERS_AT, ROW_BYTES, SHARD_BYTES = 4, 64, 64, 256 * 64
OTHERS_ROW = 254


@pytest.fixture(scope="module")
def provider(root):
    with Provider() as running:
        yield running


@pytest.fixture
def server(build, provider):
    with Hinted(build, provider.env, {"restart_after_crash": "on"}) as started:
        started.await_provider("bpf")
        yield started


def viewed(server):
    tranches = json.loads(server.sql("SELECT tranches FROM pg_oncpu_stats") or "{}")
    return {name: Counter(counts) for name, counts in tranches.items()}


def traced(*reports):
    tranches = {}
    for row in (row for each in reports for row in each["hint_spins"]):
        tranches.setdefault(row["tranche"], Counter()).update(row["spins"])
    return {name: +counts for name, counts in tranches.items()}


def overwrite(server, at, data):
    """Changes our own server's counters, as a fault in it might."""
    offset = int(server.sql("SELECT off FROM pg_shmem_allocations"
                            " WHERE name = 'pg_oncpu tranches'"))
    with open(f"/proc/{server.pid}/maps", encoding="utf-8") as maps:
        spans = [[int(end, 16) for end in line.split()[0].split("-")]
                 for line in maps if " rw-s " in line]
    start, _ = max(spans, key=lambda span: span[1] - span[0])
    with open(f"/proc/{server.pid}/mem", "r+b", buffering=0) as memory:
        os.pwrite(memory.fileno(), data, start + offset + at)


def count_as_others(server, shard, won):
    overwrite(server, COUNTERS_AT + shard * SHARD_BYTES + OTHERS_ROW * ROW_BYTES,
              struct.pack("Q", won))


def test_traces_and_recordings_have_what_the_view_gained(server):
    server.load("one-tag", 4, "-t", 20).wait()
    server.await_pgbench_exit()
    before = viewed(server).get("LockManager", Counter())
    with Trace(server, "-i", "250ms") as trace, Recorder(server) as recorder:
        load = server.load("one-tag", 4)
        wait_until(lambda: (viewed(server).get("LockManager", Counter()) - before).total(),
                   "contention", period=0.2)
        trace.await_reports(2)
        load.stop()
        server.await_pgbench_exit()
    gained = viewed(server)["LockManager"] - before
    assert traced(*trace.reports)["LockManager"] == gained
    assert traced(report(recorder.path))["LockManager"] == gained


@pytest.mark.slow
def test_counts_that_cannot_be_true_are_lost_and_the_rest_go_on(server):
    with Trace(server, "-i", "250ms") as trace:
        for shard, won in [(0, 7), (0, 3), (31, 1 << 62), (1, 5)]:
            count_as_others(server, shard, won)
            trace.await_reports(2)
    assert traced(*trace.reports)["(others)"] == {"won": 7 + 5}
    assert sum(each["lost"]["impossible_values"] for each in trace.reports) == 2


@pytest.mark.slow
def test_counting_starts_afresh_after_a_crash(server):
    count_as_others(server, 0, 100)
    with Trace(server, "-i", "250ms") as trace:
        old = set(children(server.pid))
        os.kill(server.holder.pid, signal.SIGKILL)
        wait_until(lambda: not old & set(children(server.pid))
                   and server.log().count("ready to accept connections") == 2, "the restart")
        count_as_others(server, 0, 9)
    assert traced(*trace.reports)["(others)"] == {"won": 9}
    assert not any(each["lost"]["impossible_values"] for each in trace.reports)


@pytest.mark.slow
def test_counters_of_another_version_are_unavailable(server):
    overwrite(server, VERSION_AT, struct.pack("I", 1000))
    with Trace(server) as trace:
        pass
    assert trace.report["hint_spins"] is None
    assert "pg_oncpu is of another release" in trace.output


@pytest.mark.slow
def test_a_server_without_pg_oncpu_has_null(stage):
    with Trace(stage) as trace:
        pass
    assert trace.report["hint_spins"] is None and "pg_oncpu is of" not in trace.output
