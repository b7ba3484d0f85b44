# SPDX-License-Identifier: MIT
"""Every output, for a recording that has as much of everything as can be, and for old ones."""

import copy
import csv
import json
import re

import pytest

from tests.harness import BUILD, TOP, run
from tests.recording.support import FIXTURE, intervals_of, lines_of, report, written
from tests.trace.tracer import PGSTALL

SECOND = 10**9
STALL = FIXTURE.with_name("checkpoint-stall.jsonl")
EVENTS, OWNERS = 400, 60
NEW_TABLES = ("wait_events", "lock_roots", "sessions", "statements", "profile", "hint_spins")


def text(*arguments):
    return run([PGSTALL, "report", *arguments]).stdout


def crowded_interval():
    one = copy.deepcopy(intervals_of(FIXTURE)[0])
    long = "long_name_" * 6
    one["conditions"] |= {f"has_{table}": True for table in NEW_TABLES} | {"inner_pid": 1}
    one["actors"] = [{"query_id": -2**62 - n, "database": n + 1, "user": n + 1,
                      "backend_type": f"{n}{long}", "application": f"{n}{long}",
                      "client": f"2001:db8::{n}"} for n in range(OWNERS)]
    one["locks"] = [{"kind": "lwlock", "name": f"{n}{long}", "address": 128 * (n + 1),
                     "page": {"database": 5, "relfilenode": 2**31, "block": n}, "waiter": n + 1,
                     "waits": 1, "wait_ns": SECOND, "max_ns": SECOND, "histogram": [2**30, 1],
                     "modes": {"shared": 1}, "open": 1, "open_ns": SECOND,
                     "holders": [[4000000 + n, "preempted", SECOND, n + 1, 3000000]]}
                    for n in range(OWNERS)]
    one["wait_events"] = [{"type": "IO", "name": f"{n}{long}", "ns": SECOND, "waits": 2, "open": 1,
                           "max_ns": 2**29, "histogram": [2**20, 1, 2**29, 1]}
                          for n in range(EVENTS)]
    waits = [{"wait_type": "CPU", "wait": "CPU", "active_ns": SECOND // 4},
             {"wait_type": "Lock", "wait": "tuple", "active_ns": SECOND * 3 // 4}]
    one["sessions"] = [{"pid": 4000000 + n, "inner_pid": 3000000, "waiter": n + 1} | wait
                       for n in range(OWNERS) for wait in waits]
    one["statements"] = [{"fingerprint": 2**40 + n, "text": "=UPDATE " + long * 2} | wait
                         for n in range(OWNERS) for wait in waits]
    root = {"pid": 812, "session_state": "idle in transaction", "application": long,
            "mode": "AccessShareLock", "transaction_ns": 90 * SECOND}
    one["lock_roots"] = [{"pid": 812 + n, "cause": "relation", "wait_ns": SECOND, "polls": 4,
                          "tag": {"type": "relation", "field1": 5, "field2": 16384 + n},
                          "most_blocked": 9, "blocked_now": 9, "root": root, "first_waiter": root,
                          "behind_first": 8, "blocking_ns": SECOND} for n in range(20)]
    one["lost"] = {reason: 12345 for reason in report(FIXTURE)["lost"]}
    one["unavailable"] = [{"what": f"{n}{long}", "reason": long * 4} for n in range(24)]
    one["activity"]["tallies"] |= {"checkpoint_write_ns": 1, "checkpoint_sync_ns": SECOND // 2,
                                   "sampled_ns": SECOND, "commits_ns": SECOND, "commits": 250,
                                   "no_commit_ns": SECOND, "checkpoints": 1}
    one["activity"]["headcounts"] = {"blocked": 9}
    one["vitals"]["autovacuum_ns"] = SECOND
    return one | {"server_exited": True, "crash_restarts": 1, "backend_ns": 500 * SECOND,
                  "open_waits": []}


@pytest.fixture(scope="module")
def crowded():
    return written([lines_of(FIXTURE)[0], crowded_interval()])


def assert_is_one_screen(output):
    lines = output.splitlines()
    assert len(lines) <= 40 and max(map(len, lines)) <= 100, output
    assert lines[0].startswith("VERDICT"), output


@pytest.mark.parametrize("by", ["lock", "class", "query", "database", "user", "backend",
                                "application", "client"])
def test_the_fullest_report_fits_and_keeps_its_losses_and_its_grouping(crowded, by):
    output = text("--by", by, crowded)
    assert_is_one_screen(output)
    words = " ".join(output.split())
    assert all(f"12345 ({reason})" in words for reason in report(crowded)["lost"])
    assert "The server exited" in words and "after a crash" in words
    assert re.search(rf"^{'LOCK' if by == 'class' else by.upper()} .*\n\S", output, re.M), output


@pytest.mark.parametrize("recording", sorted(FIXTURE.parent.glob("*.jsonl")),
                         ids=lambda it: it.stem)
def test_an_ordinary_report_is_the_verdict_then_time_then_locks(recording):
    output = text(recording)
    assert_is_one_screen(output)
    assert output.index("ON CPU") < output.index("\nLOCK ")
    first = output.split("\nLOCK ")[1].splitlines()[1]
    assert first.startswith(report(recording)["locks"][0]["name"])


def test_top_and_verbose_lift_the_limit(crowded):
    assert text("--top", 50, crowded).count("\nIO:") == 50
    verbose = text("--verbose", crowded)
    assert verbose.startswith("VERDICT") and max(map(len, verbose.splitlines())) <= 100, verbose
    for heading in "WAIT EVENT", "LOCK", "STATEMENT", "SESSION":
        assert f"\n{heading} " in verbose
    assert "75% Lock:tuple, 25% CPU" in verbose and re.search(r"\|#+\|", verbose)


def test_no_holder_share_comes_from_a_sliver():
    [row, *_] = report(STALL)["locks"]
    assert 0.8 < row["unexamined_ns"] / row["wait_ns"] < 0.9
    assert re.search(r"^WALWrite .* n/a: the overhead guard", text(STALL), re.M)
    verbose = text("--verbose", "--top", 1, STALL)
    assert "holders: n/a" in verbose and "the holder was" not in verbose
    groups = text("--by", "backend", STALL).split("\nBACKEND ")[1].split("\n\n")[0]
    assert "%" not in groups, groups


def test_what_an_old_recording_did_not_measure_is_null():
    old = report(FIXTURE)
    assert [old[table] for table in NEW_TABLES] == [None] * len(NEW_TABLES)
    activity = old["activity"]
    assert activity.pop("checkpoints")["begun"] is None
    assert {*activity.values(), *old["origin"].values()} == {None}
    assert {row["held_ns"] for row in old["locks"]} == {None}
    page = run([BUILD / "tests/golden/metrics", FIXTURE]).stdout
    assert not re.search(r"^pgstall_(wait_event|commits|blocked|active|checkpoints)", page, re.M)


def test_json_and_csv_have_the_new_tables(crowded):
    whole = json.loads(text("--format", "json", crowded))
    assert len(whole["sessions"]) == len(whole["statements"]) == OWNERS
    session = whole["sessions"][0]
    assert (session["active_ns"], session["cpu_ns"]) == (SECOND, SECOND // 4)
    assert session["spent_on"][0] == {"type": "Lock", "name": "tuple", "ns": SECOND * 3 // 4}
    assert session["client"] == f"2001:db8::{session['pid'] - 4000000}"
    assert (whole["wait_events"][0]["p50_ns"], whole["wait_events"][0]["p99_ns"]) == (2**20, 2**29)
    assert whole["activity"]["commits"]["count"] == 250

    lines = text("--format", "csv", crowded).splitlines()
    header, rows = lines[0].split(","), list(csv.DictReader(lines, strict=True))
    assert len(set(header)) == len(header)
    assert sum(int(row["wait_ns"] or 0) for row in rows) == OWNERS * SECOND
    for kind, count in {"wait_event": EVENTS, "session": OWNERS, "statement": OWNERS,
                        "lock_root": 20}.items():
        assert sum(int(row["ns"]) for row in rows if row["kind"] == kind) == count * SECOND
    last = {row["kind"]: row for row in rows}
    assert last["statement"]["query"].startswith("'=UPDATE")
    assert last["session"]["spent_on"] == "Lock:tuple:750000000 CPU:CPU:250000000"
    assert (last["lock_root"]["pid"], last["lock_root"]["session_state"]) == (
        "812", "idle in transaction")


def test_metrics_are_bounded_lose_no_time_and_feed_the_rules(crowded):
    page = run([BUILD / "tests/golden/metrics", crowded]).stdout
    sums = re.findall(r"^pgstall_wait_event_seconds_sum\{.*\} (\S+)$", page, re.M)
    assert (len(sums), sum(map(float, sums))) == (257, EVENTS)
    for sample in ("pgstall_commits_total 250", "pgstall_blocked_sessions 9",
                   "pgstall_blocker_age_seconds 90", "pgstall_checkpoints_total 1"):
        assert f"\n{sample}\n" in page
    # The first is there only while a server is attached.
    known = {"pgstall_guard_level", *re.findall(r"^# TYPE (\w+)", page, re.M)}
    for file in (TOP / "user/dist/monitoring").iterdir():
        assert {re.sub("_(sum|count|bucket)$", "", name)
                for name in re.findall(r"pgstall_\w+", file.read_text())} <= known
