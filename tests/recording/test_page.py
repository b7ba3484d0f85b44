# SPDX-License-Identifier: MIT
"""pgstall report --html, in a browser."""

import json
import re

import pytest

from tests.harness import run, wait_until
from tests.trace.tracer import PGSTALL, refusal, total
from tests.who.support import Scene, dsn_of

from .support import FIXTURE, Recorder, lines_of, report, synthesize, written

browsing = pytest.importorskip("tests.recording.browser", reason="install python3-selenium")

LOCK = "</script><img src=x onerror=\"alert('l')\"><!--"
TABLE = "<b id='t'>\"a\" &amp; </td>"
QUERY = "SELECT '<script>alert(1)</script>'"

# The colour of a chart's underlay at a moment, so far below its top.
PIXEL = """const [chart, ms, y] = arguments, graph = graphs[chart];
    return [...graph.hidden_ctx_.getImageData(graph.toDomXCoord(ms), y, 1, 1).data];"""


@pytest.fixture(scope="module")
def chromium():
    driver = browsing.start_browser() or pytest.skip("install chromium and chromium-driver")
    with driver:
        yield driver


@pytest.fixture
def browser(chromium):
    browsing.set_theme(chromium, "light")
    yield chromium
    # That includes an attempt to load anything, which the page's policy would refuse.
    assert not [entry for entry in chromium.get_log("browser") if entry["level"] == "SEVERE"]


@pytest.fixture(scope="module")
def eventful():
    """Nine seconds, and so no roll-up, with something else in each."""
    header, *seconds = lines_of(synthesize(9, factor=5))
    for second in seconds:
        second["locks"][0]["name"] = LOCK
        second["locks"][0]["tags"] = [{"type": "relation", "field1": 5, "field2": 7, "waits": 1}]
        second["hash_tables"] = [{"name": TABLE, "lookups": {"count": 5, "ns": 9}}]
        second["names"] = [{"kind": "query", "id": 1, "name": QUERY},
                           {"kind": "relation", "database": 5, "id": 7, "name": TABLE}]
    seconds[2]["activity"] = {"tallies": {"checkpoint_write_ns": 10**9}}
    seconds[3]["activity"] = {"tallies": {"checkpoint_sync_ns": 10**9}}
    seconds[5]["vitals"] |= {"transactions": 0, "stalled_ns": 10**9}
    seconds[7]["vitals"] |= {"autovacuum_ns": 10**9}
    return written([header, *seconds])


def find(browser, selector):
    return browser.find_elements("css selector", selector)


def test_names_stay_text(browser, eventful):
    browsing.open_page(browser, eventful)
    first = find(browser, "#locks [aria-expanded]")[0]
    assert first.text == LOCK and LOCK in find(browser, "#timeline")[0].text
    assert find(browser, "#hash-tables td")[0].text == TABLE
    first.click()
    [detail] = find(browser, ".detail")
    for words in (QUERY, f"relation {TABLE}", "running: pid 10", "≤ 1.05 ms"):
        assert words in detail.text
    assert not find(browser, "img, #t, .detail script")
    first.click()
    assert not find(browser, ".detail")


def test_it_agrees_with_the_json_report_and_sorts(browser, eventful):
    browsing.open_page(browser, eventful)
    expected = report(eventful)
    assert find(browser, ".summary")[0].text == expected["verdict"]["summary"] != ""
    points = browser.execute_script("return points")
    assert sum(sum(point["heat"]) for point in points) == total(expected["locks"], "waits")
    assert sum(sum(point["waiting"]) for point in points) * 1e9 == pytest.approx(
        total(expected["locks"], "wait_ns"), rel=1e-4)

    waits = {row["name"]: row["waits"] for row in expected["locks"]}
    for descending in (True, False):
        find(browser, "#locks th")[1].click()
        shown = [waits[name] for name in browser.execute_script(
            "return [...document.querySelectorAll('[aria-expanded]')].map(b => b.textContent)")]
        assert shown == sorted(waits.values(), reverse=descending)


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_events_are_shaded_at_their_time(browser, eventful, theme):
    browsing.set_theme(browser, theme)
    browsing.open_page(browser, eventful)
    background = find(browser, "body")[0].value_of_css_property("background-color")
    assert (int(re.findall(r"\d+", background)[0]) < 128) == (theme == "dark")
    start = browser.execute_script("return points[0].start")

    def pixel(chart, second, y):
        return browser.execute_script(PIXEL, chart, start + 1000 * second + 500, y)

    # The host's chart is empty but for the shading.
    for phase, second, y in [("write", 2, 20), ("sync", 3, 20), ("stalled", 5, 4),
                             ("autovacuum", 7, 60)]:
        wanted = bytes.fromhex(browser.execute_script("return colour(arguments[0])", phase)[1:])
        assert pixel(3, second, y)[:3] == pytest.approx(list(wanted), abs=6), phase
        assert pixel(3, 0, y)[3] == pixel(3, 8, y)[3] == 0
    assert pixel(2, 0, 40)[3] > 0

    browser.execute_script("graphs[0].updateOptions({dateWindow: arguments[0]})",
                           [start + 1000, start + 4000])
    assert browser.execute_script("return graphs[2].xAxisRange()") == [start + 1000, start + 4000]


@pytest.mark.parametrize("by", ["class", "backend"])
def test_a_real_recording(browser, by):
    browsing.open_page(browser, "--by", by, FIXTURE)
    find(browser, "#locks [aria-expanded]")[0].click()
    assert not re.search("NaN|undefined|null", find(browser, "body")[0].text)
    assert len(find(browser, ".chart")) == 4 and not find(browser, "#sessions")[0].is_displayed()


def test_an_idle_server(browser):
    header, first, *_ = lines_of(FIXTURE)
    bare = {name: first[name] for name in ("index", "span", "start_ns", "length_ns")}
    browsing.open_page(browser, written([header, bare]))
    assert "Nobody waited" in find(browser, "#locks")[0].text
    assert find(browser, "dd")[0].text == "n/a"


def test_a_restart_is_shaded_and_named(browser):
    header, *seconds = lines_of(synthesize(6))
    del seconds[3]
    seconds[3]["gaps"] = {"count": 1, "restarts": 1, "ns": 10**9, "longest_ns": 10**9,
                          "longest_start_ns": seconds[3]["start_ns"] - 10**9}
    browsing.open_page(browser, written([header, *seconds]))
    assert "restarted: a gap of 1.00s from 2026-01-01T00:00:03" in find(browser, "#range")[0].text
    assert "not traced" in find(browser, "#phases")[0].text
    start = seconds[0]["start_ns"] // 10**6
    assert [browser.execute_script(PIXEL, 3, start + ms, 20)[3] for ms in (2500, 3500, 4500)] == [
        0, 255, 0]


def test_a_real_queue_behind_an_idle_transaction(browser, root, build, start_cluster):
    cluster = start_cluster(build)
    cluster.sql("CREATE TABLE orders ()")
    holder, waiter = cluster.session(), cluster.session()
    holder.query("BEGIN; LOCK orders")
    waiter.send("TABLE orders")
    wait_until(lambda: cluster.sql(f"SELECT pg_blocking_pids({waiter.pid})") != "{}", "the wait")
    with Recorder(cluster, "--hot", "off") as recorder:
        recorder.await_intervals(15)
    browsing.open_page(browser, recorder.path)
    assert browser.execute_script("return waits[0]") == "Lock:relation"
    assert browser.execute_script("return points.at(-3).active") == [1, 0]
    for section, words in [("roots", f"pid {holder.pid}"), ("roots", "idle in transaction"),
                           ("wait_events", "Lock:relation"), ("sessions", str(waiter.pid)),
                           ("statements", "100% Lock:relation")]:
        assert words in find(browser, f"#{section}")[0].text
    assert not re.search("NaN|undefined|null", find(browser, "body")[0].text)


def test_a_long_recording_has_few_points():
    lines = [{"index": index, "span": 1, "start_ns": index * 10**9, "length_ns": 10**9,
              "vitals": {"counted_ns": 10**9, "stalled_ns": 10**9 * (index == 1234)}}
             for index in range(4000)]
    page = run([PGSTALL, "report", "--html", "-", written([lines_of(FIXTURE)[0], *lines])]).stdout
    [data] = re.findall('application/json">(.*)</script>', page)
    points = json.loads(data)["timeline"]["points"]
    assert len(points) == 400
    assert [(one["start"], one["stalled"]) for one in points if one["stalled"]] == [(1230000, 0.1)]


def test_no_file_is_overwritten_unasked(tmp_path):
    recording, page = written(FIXTURE.read_bytes()), tmp_path / "page.html"
    page.write_text("mine")
    assert "--force" in refusal("report", "--html", page, recording)
    assert "is the recording" in refusal("report", "--html", recording, "--force", recording)
    assert (page.read_text(), recording.read_bytes()) == ("mine", FIXTURE.read_bytes())
    run([PGSTALL, "report", "--html", page, "--force", recording])
    assert "Permission is hereby granted" in page.read_text()


def test_a_real_table_with_markup_in_its_name(browser, root, build):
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
    browsing.open_page(browser, recorder.path)
    assert "<b id='t'>" in find(browser, "#locks")[0].text and not find(browser, "#t")
