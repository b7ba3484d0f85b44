# SPDX-License-Identifier: MIT
"""A cluster in which a test makes sessions wait for heavyweight locks."""

from typing import Any, Mapping, Optional

from tests.harness import Build, Cluster, Session, wait_until

# Nothing here is to be cancelled or reordered, and a parallel plan is to be had for the asking.
_SETTINGS = {"deadlock_timeout": "1h", "max_prepared_transactions": 3, "parallel_setup_cost": 0,
             "parallel_tuple_cost": 0}


class Queues(Cluster):
    """Its own session, `oracle`, takes no part in any wait."""

    def __init__(self, build: Build, settings: Optional[Mapping[str, object]] = None,
                 **options: Any):
        super().__init__(build, {**_SETTINGS, **(settings or {})}, **options)
        self.oracle = self.session()

    def __enter__(self) -> "Queues":
        return self

    def tables(self, *names: str) -> None:
        for name in names:
            self.oracle.query(f"CREATE TABLE {name} (id int PRIMARY KEY, n int);"
                              f"INSERT INTO {name} SELECT generate_series(1, 3), 0")

    def oid(self, name: str) -> int:
        return int(self.oracle.value(f"SELECT '{name}'::regclass::oid"))

    def holder(self, sql: str, application: str = "psql") -> Session:
        """A session that has run statements in a transaction, and left that open."""
        session = self.session()
        session.query(f"SET application_name = '{application}'; BEGIN; {sql}")
        return session

    def await_waiting(self, pid: int) -> None:
        """Until the process, or a worker of its, sleeps in the queue of a lock."""
        wait_until(lambda: self.oracle.value(
            f"SELECT count(*) > 0 FROM pg_stat_activity WHERE {pid} IN (pid, leader_pid)"
            " AND wait_event_type = 'Lock'") == "t", "a wait for a lock", period=0.002)

    def waiter(self, sql: str, session: Optional[Session] = None) -> Session:
        session = session or self.session()
        session.send(sql)
        self.await_waiting(session.pid)
        return session

    def blocking(self) -> dict[int, set[int]]:
        """pg_blocking_pids() of every process that waits."""
        rows = self.oracle.query("SELECT pid, array_to_string(pg_blocking_pids(pid), ' ')"
                                 " FROM pg_locks WHERE NOT granted")
        return {int(pid): {int(each) for each in pids.split()} for pid, pids in rows}

    def blocked_by_roots(self) -> dict[int, int]:
        """How many processes pg_blocking_pids() leads to each process that waits for nobody."""
        blocking = self.blocking()
        leaders = {int(pid): int(leader) for pid, leader in self.oracle.query(
            "SELECT pid, coalesce(leader_pid, pid) FROM pg_stat_activity")}
        groups = {leaders[pid]: blockers for pid, blockers in blocking.items()}
        counts: dict[int, int] = {}
        for blockers in blocking.values():
            reached, frontier = set(), set(blockers)
            while frontier:
                reached |= frontier
                frontier = {pid for each in frontier for pid in groups.get(each, ())} - reached
            for root in reached - groups.keys():
                counts[root] = counts.get(root, 0) + 1
        return counts
