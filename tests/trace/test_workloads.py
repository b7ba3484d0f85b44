# SPDX-License-Identifier: MIT
"""Real loads with a known bottleneck, against the server's own USDT probes."""

import collections
from pathlib import Path

import pytest

from tests.binary.tools import symbols
from tests.harness import Cluster, wait_until
from tests.harness.bpftrace import Bpftrace

from .breakpoints import read_memory
from .scheduling import jostled
from .tracer import Trace, rows_at_site, rows_named, total

# The clients, and the LWLock or the function whose spinlock they fight over.
WORKLOADS = {
    "lock-manager": (32, "LockManager"),
    "buffer-mapping": (32, "BufferMapping"),
    "wal-write": (32, "WALWrite"),
    "hot-page": (32, "BufferContent"),
    "wal-insert-spin": (16, "GetXLogInsertRecPtr"),
    "statement-spin": (32, "pgss_store"),
}

# Every wait, and those in which the backend then left its CPU to sleep, by the name's address.
ORACLE = """
usdt:POSTGRES:postgresql:lwlock__wait__start { @exact[arg0] = count(); @waiting[tid] = arg0; }
usdt:POSTGRES:postgresql:lwlock__wait__done { delete(@waiting[tid]); }
tracepoint:sched:sched_switch /@waiting[tid] && args->prev_state == 1/ {
    @sleeps[@waiting[tid]] = count(); delete(@waiting[tid]);
}
"""

# The content locks of 19 have no USDT probe, but wait events of their own.
CONTENT_ORACLE = """
tracepoint:sched:sched_switch /args->prev_state == 1 && comm == "postgres"/ {
    $event = *uptr((uint32 *)*uptr((uint64 *)EVENT_POINTER));
    if ($event > 0x4000000 && $event <= 0x4000003) { @content = count(); }
}
"""


def oracle_for(cluster):
    script = ORACLE.replace("POSTGRES", str(cluster.build.postgres))
    if cluster.build.major < 19:
        return script
    start = int(Path(f"/proc/{cluster.pid}/maps").read_text().partition("-")[0], 16)
    pointer = start + symbols(cluster.build.postgres, exported=True)["my_wait_event_info"]
    return script + CONTENT_ORACLE.replace("EVENT_POINTER", str(pointer))


@pytest.fixture(scope="module")
def loaded(each_build):
    if not each_build.has_usdt:
        pytest.skip(f"{each_build} has no USDT probes")
    with Cluster(each_build, {"shared_preload_libraries": "pg_stat_statements"}) as server:
        yield server


def waits_for(cluster, reports, name):
    def rows(report):
        # From 19 a site has only the name of its symbol, and a stripped static function has none.
        if name == "pgss_store" and cluster.build.major >= 19:
            return rows_named(report, "pg_stat_statements hash", "spinlock")
        return rows_named(report, name) + rows_at_site(report, name)

    return sum(total(rows(report), "waits") for report in reports)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_bottleneck_is_found_and_waits_agree_with_usdt(loaded, workload):
    clients, bottleneck = WORKLOADS[workload]
    loaded.prepare(workload)

    with (Bpftrace(oracle_for(loaded)) as oracle,
          Trace(loaded, "-i", "500ms") as default,
          Trace(loaded, "-i", "500ms", "--waits", "exact", "--hot", "off") as exact):
        def is_found():
            reports = default.reports_so_far()
            return len(reports) >= 2 and waits_for(loaded, reports, bottleneck) >= 3

        with loaded.load(workload, clients), jostled():
            wait_until(is_found, f"waits for {bottleneck}", period=0.25)
        loaded.await_pgbench_exit()

    for trace, counting in (default, "sleeps"), (exact, "exact"):
        # The probe gives the name's address. bpftrace could not read a page that is not resident.
        expected, counted = collections.Counter(), collections.Counter()
        if counting == "sleeps":
            expected["BufferContent"] = oracle.maps.get("@content", 0)
        for address, count in oracle.maps.get(f"@{counting}", {}).items():
            expected[read_memory(loaded.pid, int(address), 64).split(b"\0")[0].decode()] += count
        rows = [row for report in trace.reports for row in report["locks"]
                if row["kind"] == "lwlock" and row["waits"]]
        for row in rows:
            if row["name"] != "BufferContent" or loaded.build.major < 19 or counting == "sleeps":
                counted[row["name"]] += row["waits"]
        # The tracers neither start nor stop together, and the server is never quite idle.
        for name in expected | counted:
            assert counted[name] == pytest.approx(expected[name], rel=0.02, abs=1), (name, expected)
        assert sum(counted.values()) == pytest.approx(sum(expected.values()), rel=0.02, abs=1)
        unplaced = total((row for row in rows if not row["address"] and not row["folded"]), "waits")
        assert unplaced <= 0.02 * total(rows, "waits") + 1
        lost = {counter: sum(report["lost"][counter] for report in trace.reports) for counter in
                ("task_state", "switches", "wait_table", "memory_reads", "impossible_values")}
        assert not any(lost.values()), lost
