# SPDX-License-Identifier: MIT
"""The page's words and tables: names stay text, and what is not known is not given as nothing."""

import re

import pytest

from tests.harness import run, wait_until
from tests.recording.support import FIXTURE, Recorder, lines_of, report, synthesize, written
from tests.trace.tracer import PGSTALL, refusal, total
from tests.who.support import Scene, dsn_of

from .agreement import check_selection, number
from .support import data_of, recording_of, second

LOCK = "</script><img src=x onerror=\"alert('l')\"><!--"
TABLE = "<b id='t'>\"a\" &amp; </td>"
QUERY = "SELECT '<script>alert(1)</script>'"

# A query id and an address have more digits than a number in JavaScript.
QUERY_ID = -(2**62) - 1


def synthetic(change):
    """Nine seconds of 20 busy locks, after `change` has had each."""
    header, *seconds = lines_of(synthesize(9, factor=5))
    for one in seconds:
        change(one)
    return written([header, *seconds])


@pytest.mark.parametrize("address", ["", "#from=2&to=5"])
def test_names_stay_text(viewer, address):
    def change(one):
        one["locks"][0] |= {
            "name": LOCK, "tags": [{"type": "relation", "field1": 5, "field2": 7, "waits": 1}]}
        one["hash_tables"] = [{"name": TABLE, "lookups": {"count": 5, "ns": 9}}]
        one["names"] = [{"kind": "query", "id": 1, "name": QUERY},
                        {"kind": "relation", "database": 5, "id": 7, "name": TABLE}]

    viewer.open(synthetic(change), address=address)
    assert viewer.table("#locks")[0]["Lock"] == LOCK and LOCK in viewer.text("#timeline")
    assert viewer.table("#hash_tables")[0]["Table"] == TABLE
    viewer.click("#locks [aria-expanded]")
    for words in (QUERY, f"relation {TABLE}", "Running", "≤ 1.05 ms"):
        assert words in viewer.text(".detail")
    assert not viewer.find("img, #t, .detail script")
    viewer.click("#locks [aria-expanded]")
    assert not viewer.find(".detail")


def test_a_sorted_table_and_an_open_lock_follow_the_range(viewer):
    def change(one):
        for actor in one["actors"]:
            actor["query_id"] += QUERY_ID

    path = synthetic(change)
    viewer.open(path)
    viewer.click("#locks [aria-expanded]")
    viewer.click("#locks th", 3)
    viewer.go(2, 5)
    expected = check_selection(viewer, path)
    waits = {row["name"]: row["waits"] for row in expected["locks"]}
    assert [waits[row["Lock"]] for row in viewer.table("#locks")] == sorted(waits.values())[::-1]

    [lock] = [row for row in report("--from", 2, "--to", 5, "--by", "query", path)["locks"]
              if row["name"] == "Lock0"]
    groups = {int(row["Query"].removeprefix("query id ")): row for row in viewer.table(".groups")}
    assert {*groups} == {QUERY_ID + 1, QUERY_ID + 2, QUERY_ID + 3}
    assert lock["wait_ns"] == number(groups[lock["query_id"]]["Waited"])
    for query_id, row in groups.items():
        assert number(row["Caused"]) == total(
            [one for one in lock["holders"] if one["query_id"] == query_id], "wait_ns")

    viewer.click("#locks th", 3)
    assert [waits[row["Lock"]] for row in viewer.table("#locks")] == sorted(waits.values())


def test_a_lock_is_compared_with_itself_across_a_restart(viewer):
    def change(one):
        for lock in one["locks"]:
            lock["address"] += 4096 * (one["index"] >= 5)

    path = synthetic(change)
    viewer.open(path, address="#from=5&to=9&compare=calm")
    assert report("--to", 5, path)["locks"][0]["wait_ns"] / 5e9 == number(
        viewer.table("#locks")[0]["In the calm"])


@pytest.mark.parametrize("old_kernel", [False, True], ids=["dropped", "old kernel"])
def test_without_holders_nobody_is_said_to_have_caused_nothing(viewer, old_kernel):
    def change(one):
        # One such interval leaves a sum without true shares.
        one["conditions"]["basic_tracer"] = old_kernel and one["index"] == 2
        for lock in one["locks"]:
            lock |= {"holders": [], "unexamined_ns": 0 if old_kernel else lock["wait_ns"]}

    viewer.open(synthetic(change), address="#from=1&to=5")
    assert viewer.table("#locks")[0]["Holder"].startswith("n/a")
    viewer.click("#locks [aria-expanded]")
    assert [row["Caused"] for row in viewer.table(".groups")] == ["n/a"]
    assert viewer.text(".detail > div").split()[:2] in (["Holders", "n/a"], ["Holders", "n/a:"])


@pytest.mark.parametrize("by", ["lock", "class", "backend"])
def test_no_raw_figure_or_internal_name_shows(viewer, by):
    header, *seconds = lines_of(FIXTURE)
    seconds = [one for one in seconds if one["span"] == 1]
    for one in seconds:
        one["lost"] = {"wait_table": 1234567, "memory_reads": 2}
        one.setdefault("locks", []).extend(
            {"kind": kind, "name": "ProcArray", "waits": 1, "wait_ns": 10**9 - 1,
             "max_ns": 10**9 - 1, "histogram": [2**30, 1]}
            for kind in ("wait_list", "buffer_header", "group_update"))
    viewer.open("--by", by, written([header, *seconds]), address="#from=0.5&to=99")
    viewer.click("#more summary")
    viewer.click("#locks [aria-expanded]")
    assert "LWLock's wait-list lock" in [row["note"] for row in viewer.table("#locks")]
    text = viewer.text("body")
    assert not re.findall(r"NaN|undefined|null|Infinity|\d{7}|\d\.\d{4}|\de[+-]\d|0x[\da-f]{8}|"
                          r"wait_list|buffer_header|group_update|wait_table|_ns\b", text)


def test_a_server_that_commits_nothing_for_lack_of_work_has_no_red(viewer):
    viewer.open(recording_of(30 * [second(0, {})]))
    assert "Nobody waited" in viewer.text("#locks") and "No episodes" in viewer.text("#episodes")
    assert viewer.js("""return charts.filter(({ graph }) => graph).filter(({ graph }) => {
        const { data } = graph.hidden_ctx_.getImageData(0, 0, graph.width_, graph.height_);
        return data.some((red, i) => i % 4 === 0 && red > 2 * data[i + 1] + 40);
    }).length""") == 0
    assert "Stalled" not in viewer.legend(1)


def test_an_interval_with_nothing_measured(viewer):
    header, first, *_ = lines_of(FIXTURE)
    viewer.open(written([header, {name: first[name]
                                  for name in ("index", "span", "start_ns", "length_ns")}]))
    assert viewer.figures()["Commits a second"] == viewer.legend(1)["Commits"] == "n/a"


def test_a_count_of_holders_says_if_some_were_left_out():
    def holder(pids):
        def change(one):
            lock = one["locks"][0]
            lock["holders"] = [[pid, "running", lock["wait_ns"] // 4, 0] for pid in pids]
        return data_of(synthetic(change))["view"]["tables"]["locks"]["rows"][0]["holder"]

    assert holder([1, 2, 3, 4]) == "running 100% (4 pids)"
    assert holder([1, 2, 3, 0]) == "running 100% (3+ pids)"


def test_the_heat_map_has_every_wait():
    path = synthesize(9)
    assert sum(sum(heat) for *_, heat in data_of(path)["excerpt"]["steps"]) == total(
        report(path)["locks"], "waits")


def test_no_file_is_overwritten_unasked(tmp_path):
    recording, page = written(FIXTURE.read_bytes()), tmp_path / "page.html"
    page.write_text("mine")
    assert "--force" in refusal("report", "--html", page, recording)
    assert "is the recording" in refusal("report", "--html", recording, "--force", recording)
    assert (page.read_text(), recording.read_bytes()) == ("mine", FIXTURE.read_bytes())
    run([PGSTALL, "report", "--html", page, "--force", recording])
    assert "Permission is hereby granted" in page.read_text()


def test_a_real_table_with_markup_in_its_name(viewer, root, build):
    quoted = '"%s"' % TABLE.replace('"', '""')
    with Scene(build) as scene:
        scene.holder.query(f"CREATE TABLE {quoted} AS SELECT 1")
        scene.holder.query(f"CREATE VIEW plain AS TABLE {quoted}")
        scene.waiter.query("TABLE plain")
        with Recorder(scene, "--dsn", dsn_of(scene), "--hot", "off") as recorder:
            def is_named():
                """A name is asked for when its first wait is seen, and comes with a later one."""
                scene.contend(f"hold_page($${quoted}$$, 0, false)", "TABLE plain")
                return "<b id=" in recorder.path.read_text()

            wait_until(is_named, "the table's name", period=0.1)
    viewer.open(recorder.path)
    assert "<b id='t'>" in viewer.text("#locks") and not viewer.find("#t")
