# SPDX-License-Identifier: MIT
"""pgstall diff, on recordings whose difference is known."""

import json
import statistics

import pytest

from tests.harness import run
from tests.trace.tracer import PGSTALL, refusal

from .support import FIXTURE, intervals_of, lines_of, synthesize, vital, written


@pytest.fixture(scope="module")
def before():
    return synthesize(30)


@pytest.fixture(scope="module")
def tripled():
    return synthesize(30, seed=2, factor=3)


def diff(*arguments):
    result = run([PGSTALL, "diff", "--format", "json", *arguments], check=False)
    return result.returncode, json.loads(result.stdout)


def test_the_changed_lock_comes_first_with_its_rates(before, tripled):
    status, result = diff(before, tripled)
    lock = result["locks"][0]
    assert (status, lock["name"], lock["wait_ns_per_commit"]["outcome"]) == (0, "Lock0", "more")
    variance = 0
    for side, path in (("a", before), ("b", tripled)):
        seconds = intervals_of(path)
        times = [row["wait_ns"] for one in seconds for row in one["locks"]
                 if row["name"] == "Lock0"]
        assert lock["wait_ns_per_second"][side] == pytest.approx(sum(times) / 30)
        assert lock["wait_ns_per_commit"][side] == pytest.approx(
            sum(times) / vital(seconds, "transactions"))
        variance += statistics.variance(sum(times[i:i + 3]) / 3 for i in range(0, 30, 3)) / 10
    # Student's t for 9 to 18 degrees of freedom.
    assert 2.87 < lock["wait_ns_per_second"]["noise"] / variance**0.5 < 3.26
    assert diff(tripled, before)[1]["locks"][0]["wait_ns_per_commit"]["outcome"] == "less"


def test_runs_of_one_kind_differ_by_noise(before):
    outcomes = []
    for seed in range(3, 13):
        status, result = diff("--fail-over", "10", before, synthesize(12, seed))
        assert status == 0
        outcomes += [lock["wait_ns_per_commit"]["outcome"] for lock in result["locks"]]
    assert outcomes.count("noise") >= 0.97 * len(outcomes) > 0


def test_exit_statuses(before, tripled):
    text = run([PGSTALL, "diff", "--fail-over", "50%", before, tripled], check=False)
    assert text.returncode == 3 and max(map(len, text.stdout.splitlines())) <= 100
    assert [line.split()[0] for line in text.stdout.splitlines() if "FAIL" in line] == ["Lock0"]
    assert diff("--fail-over", "300", before, tripled)[0] == 0
    assert diff("--fail-over", "0", tripled, before)[0] == 0
    assert diff("--fail-over", "50", "--to", "3s", before, tripled)[0] == 1
    assert "cannot open" in refusal("diff", "--fail-over", "50", before, "missing", status=1)
    assert "percentage" in refusal("diff", "--fail-over", "-5", before, before)


def test_fewer_commits_for_the_same_waiting_is_worse(before):
    lines = lines_of(before)
    for line in lines[1:]:
        line["vitals"]["transactions"] //= 2
    status, result = diff("--fail-over", "50", before, written(lines))
    assert (status, result["commits_per_second"]["outcome"]) == (3, "less")
    assert result["all"]["wait_ns_per_second"]["outcome"] == "noise"

    for line in lines[1:]:
        del line["vitals"]
    status, result = diff("--fail-over", "50", before, written(lines))
    assert (status, result["judged_per"]) == (0, "second")
    assert result["all"]["wait_ns_per_commit"]["b"] is None


def test_locks_match_across_builds():
    lines = lines_of(FIXTURE)
    for row in (row for line in lines for row in line.get("locks", [])):
        row["address"] = row.get("address", 0) + 4096
        row["name"] = row["name"].replace("+", "+1").replace("ProcArrayG", "ProcarrayG")
        if row["kind"] == "spinlock":
            row |= {"line": row["line"] + 7, "file": "moved.c"}
    locks = diff(FIXTURE, written(lines))[1]["locks"]
    assert len({lock["function"] for lock in locks if lock["name"] == "XLOG Ctl"}) > 1
    for lock in locks:
        assert lock["waits_per_second"]["a"] == lock["waits_per_second"]["b"], lock


def test_a_second_span_is_refused():
    """Lines are chosen by the first, and divided into batches by the one that the parser keeps."""
    path = written(synthesize(1).read_bytes()[:-2] + b',"span":0}\n')
    assert "a field is given twice (span)" in refusal("diff", path, path, status=1)


CALM, STALL = (FIXTURE.with_name(f"checkpoint-{name}.jsonl") for name in ("calm", "stall"))


def test_a_checkpoints_stall_is_a_regression():
    status, result = diff("--fail-over", "20", CALM, STALL)
    stalls, seconds = result["stalls"], intervals_of(STALL)
    assert (status, stalls["new"], stalls["longest_wait_for"]["b"]) == (3, True, "WALWrite")
    assert stalls["longest_wait_ns"]["b"] == max(row.get("max_ns", 0) for one in seconds
                                                 for row in one["locks"])
    assert stalls["no_commit_ns"] == {"a": 0, "b": vital(seconds, "stalled_ns"), "outcome": "more",
                                      "failed": True}
    text = run([PGSTALL, "diff", CALM, STALL]).stdout
    assert "B has a new stall" in text and "FAIL" not in text
    status, result = diff("--fail-over", "20", STALL, CALM)
    assert (status, result["stalls"]["longest_wait_ns"]["outcome"]) == (0, "less")
    assert diff("--fail-over", "0", STALL, STALL)[0] == 0


def test_calm_runs_have_no_stall_though_their_worst_waits_differ_tenfold():
    header, *seconds = lines_of(CALM)
    halves = [written([header, *part]) for part in (seconds[:5], seconds[5:9])]
    for pair in halves, halves[::-1]:
        stalls = diff("--fail-over", "0", *pair)[1]["stalls"]
        longest = [stalls["longest_wait_ns"][side] for side in "ab"]
        assert max(longest) > 10 * min(longest) and not stalls["new"]


@pytest.mark.parametrize("blocked", [0, 8])
def test_time_without_commits_is_a_stall_only_if_backends_had_work(blocked):
    header, *seconds = lines_of(CALM)
    for one in seconds[5:8]:
        one["vitals"] = {"counted_ns": 10**9, "stalled_ns": 10**9}
        one["locks"] = []
        one["activity"] = {"tallies": {"polls": 4}, "sleeps": {"heavyweight": 4 * blocked}}
    status, result = diff("--fail-over", "50", CALM, written([header, *seconds]))
    assert (status, result["stalls"]["no_commit_ns"]["b"]) == ((3, 3e9) if blocked else (0, 0))


@pytest.mark.parametrize("event, background, stalls", [
    ("Lock:relation", 0, True), ("IO:WALSync", 0, True), ("IO:DataFileSync", 1, False),
    ("Client:ClientRead", 0, False), ("Timeout:PgSleep", 0, False)])
def test_a_long_wait_event_is_a_stall_if_it_kept_a_client_waiting(event, background, stalls):
    def with_events(*rows):
        header, *seconds = lines_of(CALM)[:5]
        for one in seconds:
            one["conditions"]["has_wait_events"] = True
        seconds[-1]["wait_events"] = rows
        return written([header, *seconds])

    type, name = event.split(":")
    after = with_events({"type": type, "name": name, "ns": 10**9, "max_ns": 4 * 10**9, "open": 1,
                         "background_ns": background * 10**9})
    status, result = diff("--fail-over", "50", with_events(), after)
    assert (status, result["stalls"]["longest_wait_for"]["b"] == event) == (3 * stalls, stalls)
    # A recording without wait events cannot show that it lacked that wait.
    status, result = diff("--fail-over", "50", "--to", "4s", CALM, after)
    assert (status, result["stalls"]["waits"]) == (0, "locks")
