# SPDX-License-Identifier: MIT
"""pgstall report, which needs neither root nor a server."""

import collections
import csv
import json
import lzma

import pytest

from tests.harness import publish, run
from tests.trace.tracer import PGSTALL, refusal, total

from .support import FIXTURE, intervals_of, lines_of, report, synthesize, written


@pytest.fixture(scope="module")
def recording():
    return synthesize(135)


def sums(intervals):
    """The oracle: each lock's waits and time, straight from the lines."""
    found = collections.Counter()
    for row in (row for one in intervals for row in one.get("locks", [])):
        found.update({(row["name"], field): row.get(field, 0) for field in ("waits", "wait_ns")})
    return +found


@pytest.mark.parametrize("arguments, first, last", [
    ([], 0, 135),
    (["--from", "7s", "--to", "2m1s"], 7, 121),
    (["--from", "0", "--to", "00:01"], 0, 60),
    (["--from", "0.000s", "--to", "1m"], 0, 60),
    (["--from", "0m", "--to", "1m"], 0, 60),
    (["--from", "23:50", "--to", "00:00:12.700"], 0, 13),
    (["--from", "2026-01-01T02:01:59+02:00"], 119, 135),
    (["--from", "2026-01-01", "--to", "2026-01-01 00:00:01Z"], 0, 1),
])
def test_a_range_is_the_sum_of_its_intervals(recording, arguments, first, last):
    result = report(*arguments, recording)
    assert sums([result]) == sums(intervals_of(recording)[first:last])
    assert result["seconds"] == last - first
    assert result["start"] == f"2026-01-01T00:{first // 60:02}:{first % 60:02}.000Z"


def test_roll_ups_are_used_and_say_the_same(recording):
    header, *lines = recording.read_bytes().splitlines(keepends=True)
    expected = report("--by", "query", recording)
    seconds = [line for line in lines if b'"span":1,' in line]
    assert report("--by", "query", written(b"".join([header, *seconds]))) == expected
    lines[3] = lines[3][:100] + b"\n"
    damaged = written(b"".join([header, *lines]))
    assert report("--by", "query", damaged) == expected
    assert "line 5 is damaged" in refusal("report", "--to", "5s", damaged, status=1)
    del lines[3]
    assert report(written(b"".join([header, *lines])))["seconds"] == 134


def test_groupings_and_formats_keep_the_totals(recording):
    wait_ns = total(report(recording)["locks"], "wait_ns")
    for by in ("class", "query", "database", "user", "backend"):
        assert total(report("--by", by, recording)["locks"], "wait_ns") == wait_ns
    assert {row["query_id"] for row in report("--by", "query", recording)["groups"]} == {1, 2, 3}

    def lines(format):
        return run([PGSTALL, "report", "--format", format, recording]).stdout.splitlines()

    assert sum(int(row["wait_ns"]) for row in csv.DictReader(lines("csv"))) == wait_ns
    assert sum(int(line.split()[-1]) for line in lines("folded")) == wait_ns
    assert "commits a second" in " ".join(lines("text"))


def test_a_recording_of_the_first_release_opens_whole_for_anyone():
    result = json.loads(run([publish(PGSTALL), "report", "--format", "json", publish(FIXTURE)],
                            unprivileged=True).stdout)
    assert sums([result]) == sums(intervals_of(FIXTURE)) and len(sums([result])) > 2
    assert result["hash_tables"] and result["verdict"]["bottleneck"] != "unknown"


@pytest.mark.parametrize("change", [
    lambda data: data.replace(b"\n", b"\r\n"),
    lambda data: b"\xef\xbb\xbf" + data,
    lambda data: b"\n" + data.replace(b"\n", b"\n \n\n"),
    lambda data: data.rstrip(),
    lambda data: b"pgstall: tracing\n" + data + b"pgstall: recorded 12 intervals\n",
    lambda data: data.replace(b'"vitals":{', b'"new":[{}],"vitals":{"newer":1,'),
    lambda data: b"\n".join(json.dumps(json.loads(line), sort_keys=True).encode()
                            for line in data.splitlines()),
], ids=["crlf", "bom", "blank", "no-newline", "messages", "new-fields", "rewritten"])
def test_the_same_recording_saved_differently(change):
    result = run([PGSTALL, "report", "--format", "json", written(change(FIXTURE.read_bytes()))])
    assert (json.loads(result.stdout), result.stderr) == (report(FIXTURE), "")


@pytest.mark.parametrize("tail", [b'{"index":99,"span":1,"start_ns":1,"length_ns":1,"vi', bytes(9)])
def test_a_cut_last_line_is_a_warning(tail):
    result = run([PGSTALL, "report", "--format", "json", written(FIXTURE.read_bytes() + tail)])
    assert json.loads(result.stdout) == report(FIXTURE)
    assert result.stderr.count("cut short") == 1


def test_joined_files_add_up(recording):
    joined = written(recording.read_bytes() + FIXTURE.read_bytes())
    assert sums([report("--mix", joined)]) == sums(intervals_of(recording) + intervals_of(FIXTURE))
    assert "same recording" in refusal("report", recording, recording)


@pytest.mark.parametrize("change, words", [
    (lambda data: data.replace(b'"schema":1', b'"schema":2'), "use a newer pgstall"),
    (lambda data: data + b" " * (17 << 20), "limit of 8 MiB"),
    (lambda data: data + data.splitlines(keepends=True)[1], "repeated or out of order"),
    (lambda data: data.replace(b'"waits":', b'"waits":-'), "not valid (waits)"),
    (lambda data: data.replace(b'"waiter":', b'"waiter":9999'), "not valid (waiter)"),
    (lambda data: data.partition(b"\n")[0], "no whole interval"),
    (lambda data: data.partition(b"\n")[2], "first line"),
    (lambda data: data.decode().encode("utf-16"), "UTF-16"),
    (lambda data: b"nohup: ignoring input\n" + data, "must begin with its header"),
    (lambda data: data.replace(b'"schema":1', b'"schema":1.0'), "plain whole number"),
    (lambda data: data.replace(b'"locks":[', b'"locks":[' + b"{}," * 25001), "limit of 25000 rows"),
    (lzma.compress, "not with gzip or zstd"),
    (lambda _: b'{"schema":1,"locks":[]}\n', "pgstall trace"),
    (lambda _: bytes(20 << 20), "not a pgstall recording"),
    (lambda _: b"", "is empty"),
])
def test_refusals(change, words):
    assert words in refusal("report", written(change(FIXTURE.read_bytes())), status=1)


@pytest.mark.parametrize("arguments, words", [
    (["--from", "1h"], "runs from 2026-01-01T00:00:00.000Z to 2026-01-01T00:02:15.000Z"),
    (["--from", "9s", "--to", "3s"], "the earlier"),
    (["--to", "2026-02-30"], "--to takes"),
    (["--from", "01/02/2026"], "--from takes"),
])
def test_bad_ranges(recording, arguments, words):
    assert words in refusal("report", *arguments, recording)


def test_names_cannot_steer_a_terminal():
    lines = lines_of(FIXTURE)
    for row in (row for line in lines for row in line.get("locks", [])):
        row["name"] = "\x1b[2J\u202e" + "é" * 500
    output = run([PGSTALL, "report", written(lines)]).stdout
    assert "?[2J?é" in output and "\x1b" not in output
