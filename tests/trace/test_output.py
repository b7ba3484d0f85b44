# SPDX-License-Identifier: MIT
"""Text, CSV and JSON as a person or a program receives them."""

import csv
import datetime
import io
import os
import pty
import re
import select
import subprocess
import time
import unicodedata

import pytest

from tests.harness import spawn, stop

from .tracer import PGSTALL, UNGUARDED, Trace, row_for

DIRECTION_OVERRIDES = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def width(line):
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in line)


def is_harmless(text):
    return not [character for character in text
                if unicodedata.category(character) == "Cc" or character in DIRECTION_OVERRIDES]


def use_hostile_names(stage):
    stage.contend(stage.lock("hostile", 0))
    stage.waiter.query("SELECT spin_with_hostile_sites(), look_up('hostile', 100000)")


def test_text_ranks_locks_and_draws_histograms(stage):
    with Trace(stage, "--verbose", format="text") as trace:
        stage.contend(stage.lock("predicate"), 0.01)
        stage.contend(stage.lock("dynamic"), 0.4)
        seen = stage.contend(stage.lock("spinlock", 7), 0.1)
        stage.contend(stage.lock("buffer_header"), 0.03)
    assert max(map(width, trace.output.splitlines())) <= 100, trace.output
    text = trace.output[trace.output.index("\nLOCK "):]
    lines = text.splitlines()
    header = next(line for line in lines if "WAITS" in line)
    assert {"TOTAL", "P50", "P99", "MAX", "SPINS", "SLEEPS", "TIME%", "TAIL%"} <= {*header.split()}
    assert text.index("known_waits dynamic") < text.index("PredicateLockManager"), text
    spinlock = next(line for line in lines if "known_waits+7" in line)
    assert str(seen.sleeps) in spinlock.split(), text
    assert "wait_spinning" in text and f"wait.c:{seen.line}" in text, text
    assert ">" in next(line for line in lines if "Buffer Descriptors" in line), text
    assert re.search(r"[#*@█▇]{10}", text), text


def test_the_default_report_is_one_screen_with_the_holder(stage):
    with Trace(stage, format="text") as trace:
        stage.contend(stage.lock("lwlock"), 0.3)
    lines = trace.output.splitlines()
    assert len(lines) <= 40 and lines[0].startswith("VERDICT"), trace.output
    assert re.search(rf"^WAIT EVENT (.*\n)+LOCK .*\nknown_waits.* sleeping \d+% "
                     rf"\(pid {stage.holder.pid}\)", trace.output, re.M), trace.output


def test_top_cuts_only_text(stage):
    locks = [stage.lock(kind) for kind in ("dynamic", "predicate")]
    with Trace(stage, "--top", 1, format="text") as text, Trace(stage, "--top", 1) as json:
        stage.contend(locks[0], 0.3)
        stage.contend(locks[1], 0.001)
    assert "known_waits dynamic" in text.output and "PredicateLockManager" not in text.output
    assert [row_for(json.report, lock)["waits"] for lock in locks] == [1, 1]


@pytest.mark.timed
def test_text_of_a_busy_server_fits_100_columns(stage):
    with stage.load("tpcb", 16), stage.load("wal-insert-spin", 8):
        trace = Trace(stage, "-d", 2, "--top", 100, "--event", "task-clock", *UNGUARDED,
                      "--verbose", format="text")
        trace.finish(None)
    stage.await_pgbench_exit()
    assert max(map(width, trace.output.splitlines())) <= 100, trace.output
    assert "GetXLogInsertRecPtr" in trace.output and "~" in trace.output, trace.output


def test_csv_has_the_figures_of_json(stage):
    spinlock, lwlock = stage.lock("spinlock"), stage.lock("lwlock")
    with Trace(stage, "-i", "100ms", format="csv") as trace:
        seen = stage.contend(spinlock, 0.15)
        stage.contend(lwlock, way="shared")
    table = list(csv.reader(io.StringIO(trace.output), strict=True))
    assert {len(line) for line in table} == {len(table[0])} and table.count(table[0]) == 1

    rows = {int(row["address"], 16): row for row in csv.DictReader(io.StringIO(trace.output))
            if row["waits"] == "1" and row["address"]}
    row = rows[spinlock.address]
    assert (row["kind"], row["spins"], row["sleeps"]) == ("spinlock", str(seen.spins),
                                                          str(seen.sleeps))
    assert "wait_spinning" in row.values() and 0.15e9 <= int(row["wait_ns"]) <= seen.wall_ns
    assert re.fullmatch(r"\d+:1", row["histogram"])
    assert (rows[lwlock.address]["spins"], rows[lwlock.address]["event_count"]) == ("", "")


def test_json_says_when_and_what(stage):
    before = time.time()
    trace = Trace(stage, "-d", "300ms")
    trace.finish(None)
    report = trace.report
    start = datetime.datetime.fromisoformat(report["start"])
    assert start.tzinfo and before - 1 <= start.timestamp() <= time.time()
    assert report["server"] == {"pid": stage.pid, "version": stage.build.version, "exited": False,
                                "inner_pid": None, "crash_restarts": 0}
    assert (report["locks"], report["open_waits"]) == ([], [])


@pytest.mark.parametrize("format", ["text", "csv", "json"])
def test_hostile_names_stay_text(stage, format):
    with Trace(stage, "--hot", "exact", "--verbose", format=format) as trace:
        use_hostile_names(stage)
    assert is_harmless(trace.errors.replace("\n", ""))
    if format == "text":
        lines = trace.output.split("\n")
        assert all(is_harmless(line) and width(line) <= 100 for line in lines), trace.output
        assert sum("=evil" in line for line in lines) >= 3, trace.output
    elif format == "csv":
        table = list(csv.reader(io.StringIO(trace.output), strict=True))
        cells = [cell for line in table for cell in line if "evil" in cell]
        assert {len(line) for line in table} == {len(table[0])} and len(cells) >= 5
        assert all(is_harmless(cell) and cell[0] not in "=+-@" for cell in cells), cells
        # Of a long file name it is the end that is kept.
        assert sum(cell.startswith("'=evil") for cell in cells) >= len(cells) - 1, cells
    else:
        rows = [row for row in trace.report["locks"] if "evil" in row["name"]]
        assert sorted((row["kind"], row["waits"]) for row in rows) == [
            ("lwlock", 1), ("spinlock", 1), ("spinlock", 1)]
        texts = [row["name"] for row in rows + trace.report["hash_tables"]]
        texts += [row["site"][part] or "" for row in rows if row["site"]
                  for part in ("function", "file")]
        assert all(map(is_harmless, texts)) and sum('"q"\\' in text for text in texts) >= 6


def test_progress_line_only_on_a_terminal(stage):
    with Trace(stage, format="text") as piped:
        master, terminal = pty.openpty()
        process = spawn([PGSTALL, "trace", "-p", stage.pid, "-d", 2], stdout=subprocess.PIPE,
                        stderr=terminal, env=os.environ | {"TERM": "xterm"})
        output = process.communicate(timeout=60)[0]
        stop(process)
        shown = os.read(master, 65536).decode() if select.select([master], [], [], 0)[0] else ""
        os.close(master)
        os.close(terminal)
    assert shown.startswith("pgstall: tracing")
    redrawn = [part for part in re.split(r"\r(?!\n)", shown)[1:] if re.search(r"\d", part)]
    assert len(set(redrawn)) >= 2, shown
    assert is_harmless((output + piped.output + piped.errors).replace("\n", ""))
