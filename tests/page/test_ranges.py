# SPDX-License-Identifier: MIT
"""Selecting a range of a real recording: all that the page then shows is that range's report."""

import re

import pytest

from tests.recording.support import FIXTURE, intervals_of, report, vital
from tests.trace.tracer import total

from .agreement import (check_holders, check_selection, check_tables, check_totals, check_verdict,
                        event_label, number, report_between)
from .incident import CLIENTS
from .support import replayed


def check_whole(viewer, *arguments):
    for check in check_verdict, check_totals, check_tables:
        check(viewer, report(*arguments))


def click_episode(viewer, seconds):
    """Returns the words of the one that covers that moment."""
    [link] = [i for i, row in enumerate(viewer.js("return page.episodes.rows"))
              if row["start"] <= seconds < row["end"]]
    viewer.click("#episodes a", link)
    return viewer.text("#episodes [aria-current]")


@pytest.mark.parametrize("device, chart", [("mouse", 0), ("mouse", 1), ("touch", 0)])
def test_a_drag_selects_and_back_undoes_it(viewer, incident, device, chart):
    viewer.open(incident.path)
    viewer.drag(device, *incident.seconds_of("stalled"), chart)
    assert viewer.selection() == pytest.approx(incident.seconds_of("stalled"), abs=0.001)
    check_selection(viewer, incident.path)
    assert f"blocks {CLIENTS} sessions (pid {incident.blocker})" in viewer.text(".summary")
    viewer.back()
    assert "#" not in viewer.browser.current_url
    check_whole(viewer, incident.path)


def test_keys_select(viewer, incident):
    crowded = incident.phases["crowded"]
    viewer.open(incident.path)
    viewer.tab_to_timeline()
    viewer.press("HOME", *crowded.start // 10 * ["PAGE_DOWN"], *crowded.start % 10 * ["RIGHT"])
    viewer.press(*(len(crowded) - 1) * ["RIGHT"], shift=True)
    viewer.press("ENTER")
    assert viewer.selection() == pytest.approx(incident.seconds_of("crowded"), abs=0.001)
    expected = check_selection(viewer, incident.path)
    assert expected["profile"] and expected["statements"] and expected["sessions"]

    start, end = viewer.selection()
    viewer.press("-")
    assert viewer.selection()[1] - viewer.selection()[0] == pytest.approx(2 * (end - start), rel=.2)
    viewer.press("+")
    assert viewer.selection()[1] - viewer.selection()[0] == pytest.approx(end - start, rel=0.3)
    viewer.press("ESCAPE")
    assert viewer.selection() == pytest.approx((0, incident.edges[-1]), abs=0.001)


def test_a_link_shows_its_range(viewer, incident):
    viewer.open(incident.path, address="#from=%.3f&to=%.3f" % incident.seconds_of("crowded"))
    check_holders(viewer, check_selection(viewer, incident.path))
    intervals = [intervals_of(incident.path)[i] for i in incident.phases["crowded"]]
    assert 1e9 * vital(intervals, "transactions") / vital(intervals, "counted_ns") == number(
        viewer.figures()["Commits a second"])

    start, end = viewer.selection()
    viewer.click("#earlier")
    assert viewer.selection() == pytest.approx((2 * start - end, start), abs=0.25)
    check_selection(viewer, incident.path)
    viewer.click("#whole")
    check_whole(viewer, incident.path)


def test_a_lock_has_the_same_time_in_the_verdict_and_the_tables(viewer, incident):
    viewer.open(incident.path)
    viewer.go(*incident.seconds_of("crowded"))
    expected = report_between(*viewer.selection(), incident.path)
    rows = viewer.table("#locks")
    counted = sum(number(row["Until woken"]).expected for row in rows)
    # What the rows lack is a lock's wait that only its wait event saw.
    assert 0 < counted <= 1.01 * expected["verdict"]["time"]["locks"]["ns"]

    viewer.open(FIXTURE.with_name("callers.jsonl"))
    [seconds] = re.findall(r"waits for LockManager took (\S+)s,", viewer.text("#verdict"))
    rows = [row for row in viewer.table("#locks") if row["Lock"].startswith("LockManager[")]
    counted, whole = (sum(number(row[title]).expected for row in rows) / 1e9
                      for title in ("Until woken", "Total"))
    assert counted == pytest.approx(float(seconds), rel=0.01) and whole > 1.05 * counted


def test_a_stall_is_an_episode_and_is_compared_with_the_calm(viewer, incident):
    viewer.open(incident.path)
    middle = sum(incident.seconds_of("stalled")) / 2
    assert "Lock:relation" in click_episode(viewer, middle)
    start, end = viewer.selection()
    assert start < middle < end
    check_selection(viewer, incident.path)
    assert f"pid {incident.blocker}" in viewer.table("#roots")[0]["Blocker"]

    viewer.click("#compare")
    viewer.load(viewer.browser.current_url)
    calm = report_between(*viewer.js("return [drawn.calm.start, drawn.calm.end]"), incident.path)
    assert viewer.js("return drawn.calm.end") <= start + 0.001
    assert f"In the calm: {calm['verdict']['summary']}" in viewer.text("#verdict")
    waits = {event_label(row): row["ns"] - row["background_ns"] for row in calm["wait_events"]}
    for row in viewer.table("#wait_events"):
        assert waits.get(row["Event"], 0) / 1e9 / calm["seconds"] == number(row["In the calm"])


def test_a_stall_on_a_table_lock_fills_the_chart(viewer, incident):
    viewer.open(incident.path)
    middle = sum(incident.seconds_of("stalled")) / 2
    assert viewer.pixel(0, middle, CLIENTS - 0.5) == viewer.swatches()["Lock:relation"]
    assert viewer.pixel(0, middle, CLIENTS + 0.5) != viewer.swatches()["Lock:relation"]
    assert viewer.pixel(1, middle, None) == viewer.swatches(1)["Stalled"]
    viewer.go(*incident.seconds_of("stalled"))
    assert viewer.legend()["Lock:relation"] == f"{CLIENTS}.0"


def test_a_real_idle_server_raises_no_alarm(viewer, incident):
    viewer.open("--to", "%.3fs" % incident.seconds_of("idle")[1], incident.path)
    assert "idle" in viewer.text(".summary") and not viewer.find(".finding, #episodes a")
    assert "Stalled" not in viewer.legend(1)
    assert viewer.figures()["Stalled without commits"] == "0"


def test_a_long_recording_keeps_its_totals_and_says_what_it_sums(viewer, incident):
    """Each interval stands for a second. All but a few are idle, which are short to write."""
    intervals = intervals_of(incident.path)
    idle, calm, stalled = (max(incident.phases[name], key=lambda i: (
        "sessions" in intervals[i], vital([intervals[i]], "transactions")))
        for name in ("idle", "calm", "stalled"))
    path = replayed(incident.path, [*4860 * [idle], *200 * [calm], *20 * [stalled], *20 * [calm],
                                    *4 * [*incident.phases["crowded"]], *5000 * [idle]])
    viewer.open(path)
    check_whole(viewer, path)
    assert re.fullmatch("01:24:20, 20 s, .*, Lock:relation", click_episode(viewer, 5070))
    assert viewer.selection() == (5060, 5080) and "widened" not in viewer.text("#range-notes")
    check_verdict(viewer, report_between(5060, 5080, path))

    viewer.go(1003, 5137)
    assert "steps of 10 s, and the range was widened" in viewer.text("#range-notes")
    start, end = re.findall(r"--from (\S+) --to (\S+)", viewer.text("#range-notes"))[0]
    assert start == "2026-01-01T00:16:40.000Z"
    expected = report("--from", start, "--to", end, path)
    check_totals(viewer, expected)
    assert viewer.text(".summary") == expected["verdict"]["summary"]
    for field, title in ("waits", "Waits"), ("wait_ns", "Total"):
        assert sum(number(row[title]).expected for row in viewer.table("#locks")) == pytest.approx(
            total(expected["locks"], field), rel=0.01)


@pytest.mark.parametrize("name", ["workloads", "callers", "checkpoint-stall"])
def test_ranges_of_the_first_releases_recordings(viewer, name):
    path = FIXTURE.with_stem(name)
    intervals = intervals_of(path)
    starts = [(one["start_ns"] - intervals[0]["start_ns"]) / 1e9 for one in intervals]
    viewer.open(path)
    for first, last in (0, 1), (1, -1), (0, -1):
        viewer.go(round(starts[first], 3), round(starts[last], 3))
        check_selection(viewer, path)
    assert not viewer.find("#sessions")[0].is_displayed()


@pytest.mark.parametrize("address, words", [
    ("#from=3&to=1", "The address needs #from=S&to=S"), ("#from=noon", "The address needs"),
    ("#from=9000&to=9001", "Nothing was recorded in that range")])
def test_a_bad_address_is_explained(viewer, address, words):
    viewer.open(FIXTURE, address=address)
    assert words in viewer.text("body")
    if viewer.find("#whole")[0].is_enabled():
        viewer.click("#whole")
    check_verdict(viewer, report(FIXTURE))
