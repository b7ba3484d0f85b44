# SPDX-License-Identifier: MIT
"""The fallbacks under real loads, beside the server's USDT probes and a tracer that needs none."""

import collections

import pytest

from tests.harness import Cluster, wait_until
from tests.harness.bpftrace import Bpftrace
from tests.trace.breakpoints import read_memory
from tests.trace.scheduling import jostled
from tests.trace.test_workloads import WORKLOADS, oracle_for, waits_for
from tests.trace.tracer import Trace, default_environment, total

from .scenes import AS_5_10, AS_5_15, VARIABLE

pytestmark = pytest.mark.slow

LOSSES = ("task_state", "switches", "wait_table", "memory_reads", "impossible_values")


@pytest.fixture(scope="module")
def loaded(root, build):
    if not build.has_usdt:
        pytest.skip(f"{build} has no USDT probes")
    with Cluster(build, {"shared_preload_libraries": "pg_stat_statements"}) as server:
        yield server


def sums(trace, table, field, kind=None):
    by_name = collections.Counter()
    for report in trace.reports:
        for row in report[table]:
            if row.get("kind") == kind:
                by_name[row["name"]] += row[field]
    return by_name


@pytest.mark.parametrize("workload", ["wal-write", "lock-manager", "wal-insert-spin"])
def test_waits_agree(loaded, workload):
    def trace(lacking):
        return Trace(loaded, "-i", "500ms", "--hot", "off",
                     env=default_environment() | {VARIABLE: lacking})

    def is_found():
        reports = full.reports_so_far()
        return len(reports) >= 6 and waits_for(loaded, reports, bottleneck) >= 3

    clients, bottleneck = WORKLOADS[workload]
    loaded.prepare(workload)
    with (Bpftrace(oracle_for(loaded)) as oracle, trace("") as full, trace(AS_5_15) as lent,
          trace(AS_5_10) as basic):
        with loaded.load(workload, clients), jostled():
            wait_until(is_found, f"waits for {bottleneck}", period=0.25)
        loaded.await_pgbench_exit()

    slept = collections.Counter()
    for address, count in oracle.maps.get("@sleeps", {}).items():
        slept[read_memory(loaded.pid, int(address), 64).split(b"\0")[0].decode()] += count
    for name, fallback in ("5.15", lent), ("5.10", basic):
        # The tracers neither start nor stop together, and the server is never quite idle.
        counted = sums(fallback, "locks", "waits", "lwlock")
        for lock in slept | counted:
            assert counted[lock] == pytest.approx(slept[lock], rel=0.02, abs=1), (name, lock)
        for kind in "lwlock", "spinlock":
            for field, slack in ("waits", 1), ("wait_ns", 1e6):
                found, expected = (sums(each, "locks", field, kind).total()
                                   for each in (fallback, full))
                assert found == pytest.approx(expected, rel=0.02, abs=slack), (name, kind, field)
        found, expected = (sums(each, "wait_events", "ns") for each in (fallback, full))
        assert found["ClientRead"] == pytest.approx(expected["ClientRead"], rel=0.02), name
        lost = {loss: total((report["lost"] for report in fallback.reports), loss)
                for loss in LOSSES}
        assert not any(lost.values()), (name, lost)
