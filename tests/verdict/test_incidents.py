# SPDX-License-Identifier: MIT
"""The verdict on each incident names its cause first, with the culprit and the remedy."""

import json
import re
from dataclasses import dataclass

import pytest

from tests.harness import TOP, run
from tests.trace.tracer import PGSTALL, Trace

from .incidents import INCIDENTS
from .watch import checked


@dataclass(frozen=True)
class Right:
    """The regular expressions are for the summary, and for the rest of the first finding."""

    id: str
    summary: str
    says: tuple[str, ...]
    never: str = "Cause unknown"


RIGHT = {
    "notify": Right("notify_lock", "NOTIFY", ("Lock:object", "Notify less often")),
    "copy_extend": Right("relation_extension", "extend", ("Lock:extend", "sink", "partition")),
    "syncrep": Right("synchronous_standby", "synchronous standby that is absent",
                     ("8 processes still wait for IPC:SyncRep", "standby_names is 'absent'")),
    "fk_multixact": Right("multixact_cache", "foreign keys.* multixacts",
                          ("backfill", "End the long transaction"), "rising key"),
    "aio_workers": Right("io_workers", "too few I/O workers",
                         ("IO:AioIoCompletion", r"Raise io_(max_)?workers \(now 1\)")),
    "subxact": Right("subtransaction_cache", "Subtransaction overflow",
                     ("more than 64", "backfill", "End the long transaction")),
    "connection_storm": Right("connection_storm", r"\d+ new connections a second",
                              (r"postmaster .* CPU for [1-9]\d*%", "pooler")),
    "idle_transaction": Right("idle_transaction", "An idle transaction blocks 15 sessions",
                              ("report", "orders", r"AccessShareLock, and pid \d+ \(migrate\) wants"
                               " AccessExclusiveLock", "14 more wait", "pg_terminate_backend")),
    "hot_row": Right("hot_rows", "same rows", ("orders", "flushing its commit"), "pg_terminate"),
    "slow_fsync": Right("wal_flush", "slow WAL flushes", ("IOPS",), "(?i)full-page|max_wal_size"),
    "checkpoint_stall": Right("checkpoint_stall", "checkpoint", ("synced files", "asked for it"),
                              "connections"),
    "cpu_quota": Right("cpu_quota", r"quota of 0\.2 CPUs", ("cpu.max",), "may use 2"),
    "parallel_workers": Right("parallel_workers", "Parallel workers",
                              ("report", "max_parallel_workers_per_gather"), "fewer connections"),
    "too_many_queries": Right("cpu_shortage", "queue for a CPU", ("pgbench", "fewer connections")),
    "hot_sequence": Right("hot_page", "A sequence is hot", ("CACHE",), "fillfactor"),
    "rising_key": Right("page_contention", "the end of a B-tree index", ("rising key",)),
    "few_statements": Right("statement_eviction", "pg_stat_statements",
                            (r"pg_stat_statements\.max is 100\.",)),
}

QUICK = {"idle_transaction", "syncrep", "slow_fsync", "cpu_quota"}


def words_of(finding):
    return " ".join(finding[part] or "" for part in ("evidence", "object", "who", "next_step"))


@pytest.mark.parametrize("name", [
    pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in RIGHT])
def test_incident(root, build, name):
    with INCIDENTS[name](build) as scene:
        scene.cluster.observe()
    verdict, right = checked(scene.cluster.report()), RIGHT[name]
    text = scene.cluster.text()
    print(text)
    first = verdict["findings"][0]
    assert first["id"] == right.id and re.search(right.summary, verdict["summary"])
    assert first["pid"] == scene.culprit
    assert not scene.culprit or f"pid {scene.culprit}" in verdict["summary"]
    assert [words for words in right.says if not re.search(words, words_of(first))] == []
    assert not re.search(right.never, words_of(first))
    assert verdict["summary"] in " ".join(text.split()) and len(text.splitlines()) <= 40


@pytest.mark.slow
@pytest.mark.parametrize("name", ["idle_transaction", "syncrep"])
def test_incident_that_began_before_the_trace(root, build, name):
    with INCIDENTS[name](build) as scene:
        trace = Trace(scene.cluster, "-d", 1)
        trace.finish(None)
    first = checked(trace.report)["findings"][0]
    assert (first["id"], first["pid"]) == (RIGHT[name].id, scene.culprit) and first["share"] > 0.9


@pytest.mark.slow
def test_healthy_server_gets_no_alarm(root, build):
    with INCIDENTS["healthy"](build) as scene:
        scene.cluster.observe()
    verdict = checked(scene.cluster.report())
    assert verdict["bottleneck"] in ("none", "client") and not verdict["findings"], verdict


def test_format_1_recordings_of_a_checkpoint():
    calm, stall = (checked(json.loads(run(
        [PGSTALL, "report", "--format", "json",
         TOP / f"tests/golden/recordings/checkpoint-{name}.jsonl"]).stdout))
        for name in ("calm", "stall"))
    assert stall["findings"][0]["id"] == "checkpoint_stall" and "checkpoint" in stall["summary"]
    assert "checkpoint" not in json.dumps(calm)
    assert "fewer connections" not in json.dumps([calm, stall])
