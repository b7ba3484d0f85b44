# SPDX-License-Identifier: MIT
"""Recordings that are compressed, piped, joined or too large, against gzip(1) and zstd(1)."""

import json
import os
import subprocess

import pytest

from tests.harness import run, scratch
from tests.trace.tracer import PGSTALL, parse_report, refusal

from .support import FIXTURE, intervals_of, lines_of, report, synthesize, unpacked, written

TOOLS = {".gz": "gzip", ".zst": "zstd"}
SECOND = 10**9
SERVER = {"system_id": 7, "host": "db1", "data_dir": "/data"}


@pytest.fixture(scope="module", params=TOOLS)
def suffix(request):
    return request.param


@pytest.fixture(scope="module")
def compressed(suffix):
    """The same as `recording`, as pgstall's own writer compresses it."""
    return synthesize(25, suffix=suffix)


@pytest.fixture(scope="module")
def recording():
    return synthesize(25)


def packed(suffix, data):
    return subprocess.run([TOOLS[suffix]], input=data, capture_output=True, check=True).stdout


def warned(*arguments):
    result = run([PGSTALL, "report", "--format", "json", *arguments])
    return parse_report(result.stdout), result.stderr


def piped(data, *arguments, **options):
    return subprocess.run([PGSTALL, *arguments], input=data, capture_output=True, timeout=60,
                          **options)


def part(first, last, server=SERVER, offset_ns=0, **conditions):
    """The lines of a file that has those seconds, with one wait of a microsecond in each."""
    header = {"format": "pgstall-recording", "schema": 1} | ({"server": server} if server else {})
    return [header, *({
        "index": second - first, "span": 1, "start_ns": second * SECOND + offset_ns,
        "length_ns": SECOND, "conditions": {"pid": 9, "version": "17.1"} | conditions,
        "locks": [{"kind": "lwlock", "name": "A", "waits": 1, "wait_ns": 1000, "max_ns": 1000,
                   "modes": {"exclusive": 1}, "histogram": [1024, 1],
                   "holders": [[0, "unknown", 1000, 0]]}]} for second in range(first, last))]


def test_what_the_writer_packs_the_tools_unpack(recording, compressed, suffix):
    path = compressed
    assert run([TOOLS[suffix], "-dc", path]).stdout == recording.read_text()
    assert path.stat().st_size < recording.stat().st_size / 3
    assert warned(path) == (report(recording), "")
    assert report("--from", "3s", "--to", "22s", path) == report("--from", "3s", "--to", "22s",
                                                                 recording)


def test_members_may_end_anywhere_and_be_of_either_kind(recording):
    data = recording.read_bytes()
    skipped = b"\x50\x2a\x4d\x18\x02\0\0\0hi"
    members = [packed([*TOOLS][i % 3 % 2], data[at:at + 70001])
               for i, at in enumerate(range(0, len(data), 70001))]
    path = written(skipped + b"".join(members) + packed(".gz", b"") + bytes(512))
    assert warned(path) == (report(recording), "")


@pytest.mark.parametrize("share", [0.3, 0.71, 0.99999])
def test_a_truncated_file_keeps_every_whole_line(compressed, suffix, share):
    data = compressed.read_bytes()
    path = written(data[:int(len(data) * share)])
    result, warning = warned(path)
    assert result == report(written(unpacked(path, TOOLS[suffix]).rpartition(b"\n")[0]))
    assert result["seconds"] >= int(25 * share) - 1 and warning.count("cut short") == 1


def test_damage_is_refused(compressed):
    data = compressed.read_bytes()
    assert "is damaged" in refusal("report", written(data[:-1] + bytes([data[-1] ^ 1])), status=1)
    assert "other data follows" in refusal("report", written(data + FIXTURE.read_bytes()), status=1)


@pytest.mark.parametrize("how", ["", *TOOLS])
def test_standard_input_is_read_as_often_as_needed(recording, how, tmp_path):
    data = packed(how, recording.read_bytes()) if how else recording.read_bytes()
    options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    assert json.loads(piped(data, "report", "--format", "json", "-", **options).stdout) == report(
        recording)
    assert piped(data, "report", "--html", "-", "/dev/stdin", **options).stdout.decode() == run(
        [PGSTALL, "report", "--html", "-", recording]).stdout
    assert b"standard input" in piped(data, "diff", "-", recording, **options).stdout
    assert not list(tmp_path.iterdir())


def test_mistakes_with_standard_input(tmp_path):
    assert b"standard input is empty" in piped(b"", "report", "-").stderr
    assert b"only once" in piped(FIXTURE.read_bytes(), "report", "-", "-").stderr
    assert b"set TMPDIR" in piped(b"x", "report", "-", env={"TMPDIR": "/nonexistent"}).stderr
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        assert "not a pgstall recording" in refusal("report", "-", stdin=endless.stdout, status=1)
    copy = written(FIXTURE.read_bytes())
    with open(copy) as source:
        assert "is the recording" in refusal("report", "--force", "--html", copy, "-", stdin=source)


def test_a_file_joined_to_itself_counts_once(recording):
    for path in recording, FIXTURE:
        result, warning = warned(written(path.read_bytes() * 2))
        assert result == report(path) and warning.count("counts once") == 1


@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize("parts, seconds, repeated", [
    ([part(10, 15), part(10, 20)], 10, "5"),
    ([part(13, 16), part(10, 20)], 10, "3"),
    ([part(10, 20), part(17, 25, offset_ns=SECOND // 4)], 15, "3"),
    ([part(20, 30), part(10, 15), part(15, 20)], 20, None)])
def test_overlapping_and_shuffled_parts(parts, seconds, repeated, joined):
    result, warning = warned(*map(written, [sum(parts, [])] if joined else parts))
    assert result["seconds"] == result["locks"][0]["waits"] == seconds
    assert result["start"] == "1970-01-01T00:00:10.000Z" and not result["gaps"]["count"]
    assert f"overlap: {repeated}" in warning if repeated else not warning


def test_time_between_parts_is_a_gap_but_only_once():
    later = part(50, 55)
    later[1]["gaps"] = {"count": 1, "restarts": 1, "ns": 20 * SECOND, "longest_ns": 20 * SECOND,
                        "longest_start_ns": 30 * SECOND}
    result = report(written(later + part(10, 15) + part(25, 30)))
    assert (result["seconds"], result["server"]["pid"]) == (15, 9)
    assert result["gaps"] == {"count": 2, "restarts": 1, "seconds": 30, "longest_seconds": 20,
                              "longest_start": "1970-01-01T00:00:30.000Z"}


@pytest.mark.parametrize("other", [
    {"server": SERVER | {"system_id": 8}}, {"server": SERVER | {"host": "standby"}},
    {"server": SERVER | {"data_dir": "/copy"}}, {"server": None, "version": "15.4"}], ids=str)
def test_different_servers_are_summed_only_on_request(other):
    first, second = part(10, 15), part(15, 20, **other)
    for paths in [written(first), written(second)], [written(first + second)]:
        assert "different servers" in refusal("report", *paths, status=1)
        result, warning = warned("--mix", *paths)
        assert result["seconds"] == 10 and warning.count("different servers") == 1
        assert warned("--from", "5s", *paths)[1] == ""
    assert "both ran" in refusal("report", "--mix", written(first + part(12, 20, **other)),
                                 status=1)


def test_a_new_pid_is_a_restart_only_if_the_header_says_so():
    assert warned(written(part(10, 15) + part(15, 20, pid=10, version="17.2")))[1] == ""
    result, warning = warned(written(part(10, 15, None) + part(15, 20, None, pid=10)))
    assert result["seconds"] == 10 and "may be different servers" in warning
    assert "both ran" in refusal("report", written(part(10, 15, None) + part(12, 20, None, pid=10)),
                                 status=1)


def line_with(padding, span=1, index=99):
    return b'{"index":%d,"span":%d,"start_ns":1,"length_ns":1,"new":[%s0]}\n' % (
        index, span, padding)


@pytest.mark.parametrize("piece, count", [(b"{},", 5_000_000), (b"0,", 1_000_001),
                                          (b" ", 8 << 20), (b" ", 40 << 20)],
                         ids=["15MB", "values", "bytes", "40MB"])
@pytest.mark.unsanitized
def test_a_line_past_the_limits_is_refused_in_little_memory(piece, count):
    path = written(packed(".zst", FIXTURE.read_bytes() + line_with(piece * count)))
    assert "line 15 is over the limit of 8 MiB or 1000000 values" in refusal(
        "report", path, status=1, command=["prlimit", f"--data={48 << 20}", PGSTALL])


def test_a_roll_up_past_the_limits_is_not_needed():
    """The first release wrote lines of up to 16 MiB."""
    path = written(FIXTURE.read_bytes() + line_with(b" " * (15 << 20), span=10, index=0))
    assert warned(path) == (report(FIXTURE), "")


def test_a_failed_page_leaves_the_old_one():
    page = scratch("page") / "page.html"
    page.write_text("mine")
    limited = ["prlimit", "--fsize=9999", PGSTALL]
    assert "old file is unchanged" in refusal("report", "--force", "--html", page, FIXTURE,
                                              status=1, command=limited)
    refusal("report", "--html", page.with_name("new"), FIXTURE, status=1, command=limited)
    assert list(page.parent.iterdir()) == [page] and page.read_text() == "mine"


@pytest.mark.parametrize("path", sorted(FIXTURE.parent.glob("*.jsonl")), ids=lambda path: path.stem)
def test_what_the_first_release_did_not_record_is_not_measured(path):
    assert "server" not in lines_of(path)[0]
    result = report(path)
    assert result["seconds"] == pytest.approx(
        sum(one["length_ns"] for one in intervals_of(path)) / 1e9, abs=1e-5)
    for table in "wait_events", "sessions", "statements", "lock_roots", "profile":
        assert result[table] is None, table
    assert result["origin"]["system_id"] is None


def test_a_table_that_covers_only_part_of_the_time_is_not_measured():
    new = part(15, 20, has_wait_events=True)
    assert report(written(new))["wait_events"] == []
    assert report(written(part(10, 15) + new))["wait_events"] is None
