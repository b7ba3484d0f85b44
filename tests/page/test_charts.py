# SPDX-License-Identifier: MIT
"""What the charts draw and read out, for loads whose every second is known."""

import re

import pytest

from tests.recording.support import FIXTURE

from .support import S, START_NS, recording_of, second

CALM = second(1000, {"CPU": 1})
BOXES = """return [...document.querySelectorAll("#timeline .legend > span, .chart, #verdict")].map(
    (node) => node.getBoundingClientRect()).map(({ x, y }) => [x, y]);"""
TOO_WIDE = """return [...document.querySelectorAll("section *")].filter((node) => {
    const { left, right, width } = node.getBoundingClientRect();
    return width && !node.closest(".chart") && (left < 0 || right > arguments[0]);
}).map((node) => node.outerHTML.slice(0, 200));"""


def during(**tallies):
    return CALM | {"activity": {"tallies": CALM["activity"]["tallies"] | tallies}}


@pytest.fixture(scope="module")
def stairs():
    """Second n has n + 1 sessions waiting for a row, and 10 ** n commits."""
    return recording_of(second(10**n, {"CPU": 1, "IO:WALSync": 2, "Lock:tuple": n + 1})
                        for n in range(6))


def test_a_hover_reads_the_second_under_it_and_moves_nothing(viewer, stairs):
    viewer.open(stairs)
    assert viewer.legend()["Lock:tuple"] == "3.5"
    places = viewer.js(BOXES)
    for n, commits in (0, "1"), (2, "100"), (5, "100k"):
        for within in 0.05, 0.95:
            viewer.hover(n + within)
            assert viewer.legend()["Lock:tuple"] == f"{n + 1}.0"
            assert viewer.legend(1)["Commits"] == commits
            assert viewer.text(".moment").startswith(f"00:00:0{n}")
            assert viewer.js(BOXES) == places


def test_the_stack_has_the_legends_colours_and_a_line_at_the_cpus(viewer, stairs):
    viewer.open(stairs)
    for theme in ["light", "dark"] if viewer.is_chromium else ["light"]:
        if viewer.is_chromium:
            viewer.set_theme(theme)
        background = viewer.js("return getComputedStyle(document.body).backgroundColor")
        assert (int(re.findall(r"\d+", background)[0]) < 128) == (theme == "dark")
        swatches = viewer.swatches()
        assert len({*map(tuple, swatches.values())}) == len(swatches) == 4
        for name, height in ("CPU", 0.5), ("IO:WALSync", 2.5), ("Lock:tuple", 5.5):
            assert viewer.pixel(0, 2.5, height) == swatches[name]
        assert viewer.pixel(0, 2.5, 6.5) not in swatches.values()
        assert viewer.pixel(1, 5.5, 50000) == viewer.swatches(1)["Commits"]
        # The line is dashed, and may be rounded to the next row of pixels.
        ink = [228, 232, 238, 255] if theme == "dark" else [27, 33, 41, 255]
        assert [sessions for sessions in (3, 4, 5) if any(
            viewer.pixel(0, 3.5 + n / 40, sessions - lower) == ink
            for n in range(3) for lower in (0, 0.055))] == [4]


def test_an_interval_without_a_poll_leaves_no_hole(viewer):
    unpolled = CALM | {"activity": {}, "sessions": []}
    viewer.open(recording_of([CALM, unpolled, second(9, {"Lock:tuple": 3}), unpolled, None, None,
                              CALM]))
    assert viewer.pixel(0, 1.5, 2.5) == viewer.swatches()["Lock:tuple"]
    viewer.hover(3.5)
    assert viewer.legend()["CPU"] == "n/a"


def test_checkpoints_gaps_and_restarts_are_marked_at_their_time(viewer):
    gap = {"count": 1, "restarts": 1, "ns": 2 * S, "longest_ns": 2 * S,
           "longest_start_ns": START_NS + 5 * S}
    viewer.open(recording_of([
        CALM, during(checkpoint_write_ns=S), during(checkpoint_sync_ns=S), CALM,
        CALM | {"vitals": CALM["vitals"] | {"autovacuum_ns": S}}, None, None,
        CALM | {"gaps": gap}, CALM]))
    swatches = viewer.swatches(2)

    def marks(height):
        return [[name for name in swatches if viewer.pixel(2, n + 0.5, height) == swatches[name]]
                for n in range(9)]

    untraced = [["Not traced"], ["Not traced"], [], []]
    assert marks(0.75) == [[], ["Checkpoint writes"], ["Checkpoint syncs"], [], [], *untraced]
    assert marks(0.25) == [[], [], [], [], ["Autovacuum"], *untraced]
    assert viewer.pixel(0, 6, 0.5) == swatches["Not traced"]
    assert "restarted: a gap of 2 s from 00:00:05" in viewer.text("#range-notes")
    assert "restart" in viewer.js("""const words = [];
        charts[0].graph.hidden_ctx_.fillText = (text) => words.push(text);
        drawCharts();
        return words;""")
    viewer.hover(6)
    assert viewer.legend()["CPU"] == "n/a" and "not traced" in viewer.text(".moment")


def test_a_short_collapse_shows_in_an_hour(viewer):
    bad = second(200, {"CPU": 1, "LWLock:LockManager": 30})
    viewer.open(recording_of([*1000 * [CALM], bad, *852 * [CALM], *20 * [bad], *1727 * [CALM]]))
    [episode] = viewer.texts("#episodes a")
    assert episode == ("00:30:53, 20 s, commits down 80%, active sessions 1.0 → 31.0, "
                       "LWLock:LockManager")
    # A column is about ten seconds wide, and even one bad second has its full height and depth.
    for column in viewer.js("""return [1000.5, 1863].map((time) => charts[0].columns.find(
            ({ end }) => end > time)).map(({ start, end }) => (start + end) / 2)"""):
        assert viewer.pixel(0, column, 29) == viewer.swatches()["LWLock:LockManager"]
        assert viewer.pixel(1, column, 100) == viewer.swatches(1)["Commits"]
        assert viewer.pixel(1, column, 400) != viewer.swatches(1)["Commits"]
    assert "average of a range with an episode" in viewer.text("#verdict")
    viewer.click("#episodes a")
    assert viewer.selection() == (1853, 1873) and "average of a" not in viewer.text("#verdict")
    viewer.click("#compare")
    assert "The calm is 00:29:53 to 00:30:53" in viewer.text("#range-notes")
    assert viewer.texts("#figures small")[:2] == ["calm: 1k", "calm: 1.0"]


def test_an_episode_that_is_not_listed_is_still_no_calm(viewer):
    bad = second(0, {"Lock:tuple": 9})
    viewer.open(recording_of([*20 * [*20 * [CALM], bad, bad], *30 * [CALM], bad, *30 * [CALM]]),
                address="#from=491&to=501&compare=calm")
    assert "The 20 worst of 21 episodes" in viewer.text("#episodes")
    assert "The calm is 00:07:51 to 00:08:11" in viewer.text("#range-notes")


def test_on_a_phone_no_swipe_blanks_the_chart(viewer, stairs):
    viewer.be_a_phone()
    viewer.open(stairs)
    x, y = viewer.position(2.5)
    viewer.stroke("touch", [x, y])
    assert viewer.legend()["Lock:tuple"] == "3.0"
    viewer.stroke("touch", [x, y + 60], [x, y], [x + 1, y - 60])
    assert "#" not in viewer.browser.current_url
    assert viewer.pixel(0, 2.5, 5.5) == viewer.swatches()["Lock:tuple"]
    viewer.drag("touch", 5.2, 1.8)
    assert viewer.selection() == (2, 5)
    assert viewer.pixel(0, 2.5, 5.5) == viewer.swatches()["Lock:tuple"]


def test_no_lock_and_no_title_is_broken_in_two(viewer):
    def broken():
        return viewer.js("""return [...document.querySelectorAll("#locks button")].filter((one) => {
            const words = document.createRange();
            words.selectNodeContents(one);
            return /^\\S+$/.test(one.textContent) && words.getClientRects().length > 1;
        }).map((one) => one.textContent)""")

    viewer.open(FIXTURE.with_stem("callers"), address="#from=1&to=2&compare=calm")
    viewer.click("#locks [aria-expanded]")
    viewer.js("document.body.style.width = '900px'")
    assert broken() == []
    viewer.js("document.body.style.width = ''")
    viewer.be_a_phone()
    viewer.settle()
    assert {"Waits", "Caused"} <= {*viewer.texts(".groups th")} - {*broken()}


def test_on_a_phone_nothing_overflows(viewer):
    viewer.be_a_phone()
    viewer.open(FIXTURE.with_stem("callers"), address="#from=1&to=2&compare=calm")
    viewer.click("#more summary")
    viewer.click("#locks [aria-expanded]")
    viewer.click("option:last-child")
    assert viewer.find(".groups th")[0].text == "Caller"
    width = 360 if viewer.is_chromium else viewer.js("return innerWidth")
    assert viewer.js("return document.documentElement.scrollWidth") <= width <= 500
    assert viewer.js(TOO_WIDE, width) == []
