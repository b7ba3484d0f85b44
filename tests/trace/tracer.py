# SPDX-License-Identifier: MIT
"""Runs `pgstall trace`, and holds every JSON report to the rules that all must obey."""

import json
import os
import signal
from typing import Any, Iterable, Optional, Sequence

from tests.harness import BUILD, Cluster, run, scratch, spawn, stop, wait_until

from .stage import Lock

PGSTALL = BUILD / "pgstall"
KINDS = {"spinlock", "lwlock", "buffer_header", "wait_list", "group_update"}
STATES = {"running", "preempted", "throttled", "faulting", "sleeping", "stopped", "exited",
          "unknown"}

# For a test that needs hot sampling, or page faults, under a real load.
UNGUARDED = ("--max-overhead", "off")

Json = dict[str, Any]


def default_environment() -> dict[str, str]:
    """Ours, but with the overhead guard as a user finds it."""
    return {name: value for name, value in os.environ.items() if name != "PGSTALL_MAX_OVERHEAD"}


def _check_row(row: Json) -> None:
    assert row["kind"] in KINDS and row["name"], row
    edges = [bucket["le_ns"] for bucket in row["histogram"]]
    assert edges == sorted(set(edges)), row
    assert total(row["histogram"], "count") == row["waits"], row
    assert row["max_ns"] <= row["wait_ns"] if row["waits"] else not row["wait_ns"], row
    if not row["waits"]:
        return
    assert row["sleep_ns"] is None or row["sleep_ns"] <= row["wait_ns"], row
    assert row["p50_ns"] <= row["p99_ns"] <= row["max_ns"] <= edges[-1], row
    assert edges[-1] <= max(1.25 * row["max_ns"], 100), row
    assert row["wait_ns"] <= sum(b["le_ns"] * b["count"] for b in row["histogram"]), row
    assert row["lower_bound"] == (row["lower_bound_waits"] > 0), row
    if row["kind"] == "lwlock":
        assert sum(row["modes"].values()) == row["waits"], row
    if row["holders"] is not None:
        shares = [holder["wait_ns"] for holder in row["holders"]]
        assert shares == sorted(shares, reverse=True), row
        assert {holder["state"] for holder in row["holders"]} <= STATES, row
        assert sum(shares) + (row["runqueue_ns"] or 0) == row["wait_ns"], row


def parse_report(line: str) -> Json:
    report: Json = json.loads(line)
    assert report["schema"] == 1
    for row in report["locks"]:
        _check_row(row)
    return report


def total(rows: Iterable[Json], field: str) -> int:
    return sum(row[field] or 0 for row in rows)


def rows_named(report: Json, name: str, kind: str = "lwlock") -> list[Json]:
    return [row for row in report["locks"] if (row["name"], row["kind"]) == (name, kind)]


def rows_at_site(report: Json, function: str) -> list[Json]:
    return [row for row in report["locks"] if (row["site"] or {}).get("function") == function]


def is_for(row: Json, lock: Lock) -> bool:
    return row["address"] is not None and int(row["address"], 16) == lock.address


def row_for(report: Json, lock: Lock) -> Json:
    """The one row that has waits, ended or open, for this lock."""
    rows: list[Json] = [row for row in report["locks"]
                        if is_for(row, lock) and (row["waits"] or row["open_waits"])]
    assert len(rows) == 1, f"{len(rows)} rows for {lock!r}: {rows}; lost: {report['lost']}"
    return rows[0]


def table_named(report: Json, name: str) -> Json:
    tables: list[Json] = [table for table in report["hash_tables"] if table["name"] == name]
    assert len(tables) == 1, f"{len(tables)} tables named {name}: {report['hash_tables']}"
    return tables[0]


def refusal(*arguments: object, status: Optional[int] = 2,
            command: Sequence[object] = (PGSTALL,), **options: Any) -> str:
    """The one line with which pgstall must turn these arguments down. None allows status 1 or 2."""
    result = run([*command, *arguments], check=False, timeout=30, **options)
    assert result.returncode in ([status] if status else [1, 2]) and not result.stdout, result
    assert result.stderr.startswith("pgstall: ") and result.stderr.count("\n") == 1, result
    return result.stderr


class Trace:
    """Attached once it is made. The end of a `with` interrupts it and reads its output."""

    def __init__(self, cluster: Optional[Cluster], *arguments: object, format: str = "json",
                 **options: Any):
        """`options` are for spawn(). With no `cluster`, `arguments` must name the server."""
        folder = scratch("trace")
        self._output, self._errors = folder / "output", folder / "errors"
        self._format = format
        self.reports: list[Json] = []
        target = ["-p", cluster.pid] if cluster else []
        with open(self._output, "wb") as output, open(self._errors, "wb") as errors:
            options.setdefault("stdout", output)
            options.setdefault("env", default_environment())
            self.process = spawn([PGSTALL, "trace", *target, "--format", format, *arguments],
                                 stderr=errors, **options)
        wait_until(self._is_attached, "pgstall to attach", 300, period=0.002)

    def _is_attached(self) -> bool:
        ended = self.process.poll() is not None
        attached = any(line.startswith("pgstall: tracing") for line in self.errors.splitlines())
        assert attached or not ended, self.errors
        return attached

    def __enter__(self) -> "Trace":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            stop(self.process)
        else:
            self.finish()

    @property
    def output(self) -> str:
        """Raises unless it is valid UTF-8."""
        return self._output.read_bytes().decode()

    @property
    def errors(self) -> str:
        return self._errors.read_text()

    @property
    def report(self) -> Json:
        [report] = self.reports
        return report

    def reports_so_far(self) -> list[Json]:
        return [parse_report(line) for line in self.output.split("\n")[:-1]]

    def await_reports(self, count: int) -> None:
        """Waits for that many more, in JSON."""
        count += self.output.count("\n")
        wait_until(lambda: self.output.count("\n") >= count, "reports", period=0.02)

    def finish(self, number: Optional[signal.Signals] = signal.SIGINT) -> None:
        """With no signal, waits for pgstall to end by itself."""
        try:
            if number:
                self.process.send_signal(number)
            assert self.process.wait(120) == 0, self.errors
        finally:
            stop(self.process)
        if self._format == "json":
            self.reports = [parse_report(line) for line in self.output.splitlines()]
