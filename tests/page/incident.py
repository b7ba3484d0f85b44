# SPDX-License-Identifier: MIT
"""Records a real server that is idle, calm, stalled behind a table lock, and then crowded."""

from dataclasses import dataclass
from pathlib import Path

from tests.harness import Build, Cluster, wait_until
from tests.recording.support import Recorder, intervals_of

CLIENTS = 6


@dataclass
class Incident:
    path: Path
    blocker: int
    phases: dict[str, range]  # intervals that lie wholly in each
    edges: list[float]  # of all intervals, in seconds from the start

    def seconds_of(self, phase: str) -> tuple[float, float]:
        return self.edges[self.phases[phase].start], self.edges[self.phases[phase].stop]


def stage_incident(build: Build, interval: str = "200ms", count: int = 10) -> Incident:
    """The idle and the crowded phase have `count` intervals, and the others twice as many."""
    phases = {}
    with Cluster(build, {"compute_query_id": "on"}) as cluster:
        cluster.prepare("tpcb")
        cluster.prepare("lock-manager")
        blocker = cluster.session()
        with Recorder(cluster, "-i", interval, "--query-text") as recorder:
            def record(phase: str, intervals: int) -> None:
                # The interval that is under way began before the phase.
                first = len(intervals_of(recorder.path)) + 1
                recorder.await_intervals(intervals + 1)
                phases[phase] = range(first, first + intervals)

            record("idle", count)
            cluster.load("tpcb", CLIENTS, "--rate", 200, "--latency-limit", 1000)
            record("calm", 2 * count)
            blocker.query("BEGIN; LOCK pgbench_accounts")
            wait_until(lambda: int(cluster.sql(
                "SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = 'relation'"
            )) == CLIENTS, "every client to wait")
            # Sessions are polled four times a second, and a poll stands for the time before it.
            recorder.await_intervals(3)
            record("stalled", 2 * count)
            recorder.await_intervals(2)
            blocker.query("COMMIT")
            cluster.load("lock-manager", 16)
            record("crowded", count)
    intervals = intervals_of(recorder.path)
    edges = [one["start_ns"] for one in intervals] + [
        intervals[-1]["start_ns"] + intervals[-1]["length_ns"]]
    return Incident(recorder.path, blocker.pid, phases, [(ns - edges[0]) / 1e9 for ns in edges])
