# SPDX-License-Identifier: MIT
"""A sweep's page and picture in a browser: what is drawn is what the JSON says."""

import json

import pytest

from tests.harness import scratch, wait_until

from .saved import MASTER, PATCHED, number, save, shares_of, sweep

browsing = pytest.importorskip("tests.recording.browser", reason="install python3-selenium")

from selenium.webdriver import ActionChains, Keys  # noqa: E402
from selenium.webdriver.common.actions.action_builder import ActionBuilder  # noqa: E402
from selenium.webdriver.common.actions.pointer_input import PointerInput  # noqa: E402

# Where the browser has put each element that matches.
BOXES = """return [...document.querySelectorAll(arguments[0])].map(node => {
    const box = node.getBoundingClientRect();
    return {x: box.x + box.width / 2, y: box.y + box.height / 2, left: box.left, right: box.right,
            top: box.top, bottom: box.bottom, text: node.textContent,
            name: node.getAttribute('class')};
});"""

FIGURES = """return [...document.querySelectorAll(':target .sweeps > div')].map(sweep => ({
    summary: sweep.querySelector('.summary').textContent,
    ...Object.fromEntries([...sweep.querySelectorAll('dl > div')].map(
        figure => [figure.firstChild.textContent, figure.lastChild.textContent]))}));"""


@pytest.fixture(scope="module",
                params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def browser(request):
    with browsing.start_browser(request.param) or pytest.skip(
            f"no {request.param} or no driver: run `sudo make test-slow` on Debian 12") as driver:
        yield driver


@pytest.fixture(scope="module")
def outputs():
    folder = scratch("outputs")
    sweep("--load", save(PATCHED, "patched.json"), "--against", save(MASTER, "master.json"),
          "--save", folder / "both.json", "-o", folder / "both.svg", "--html", folder / "both.html")
    return folder


def sweeps_of(outputs):
    report = json.loads((outputs / "both.json").read_text())
    return [report["against"], report]


def boxes(browser, selector):
    return browser.execute_script(BOXES, selector)


def clients_at(browser, panel, boxes_there):
    columns = boxes(browser, f"#{panel} .column")
    return [next(int(column["text"].split()[0]) for column in columns
                 if column["left"] < box["x"] < column["right"]) for box in boxes_there]


def medians_drawn(browser, panel):
    """The clients of each dot, and its value as the labelled grid lines give it."""
    low, *_, high = boxes(browser, f"#{panel} > path:not(.knee)")
    ceiling = number(boxes(browser, f"#{panel} .tick")[-1]["text"])
    dots = boxes(browser, f"#{panel} .median")
    return clients_at(browser, panel, dots), pytest.approx(
        [ceiling * (low["y"] - dot["y"]) / (low["y"] - high["y"]) for dot in dots],
        abs=ceiling / 200)


@pytest.mark.parametrize("name", ["both.svg", "both.html"])
def test_the_shapes_have_the_figures_of_the_json(browser, outputs, name):
    browser.get((outputs / name).as_uri())
    sweeps = sweeps_of(outputs)
    points = [point for each in sweeps for point in each["points"]]
    clients = [point["clients"] for point in points]
    assert browser.title == "Throughput as clients grow: patched against master"
    for panel, values in {
        "throughput": [point["tps"] for point in points],
        "cpu": [point["cpu_ns_per_transaction"] for point in points],
        "locks": [point["locks"][0]["wait_ns_per_transaction"] for point in points],
    }.items():
        assert medians_drawn(browser, panel) == (clients, values), panel
    assert clients_at(browser, "throughput", boxes(browser, ".knee")) == [
        each["knee_clients"] for each in sweeps]

    low, *_, high = boxes(browser, "#time > path")
    bars = boxes(browser, "#time > rect[class]:not(.column)")
    shares = [(point["clients"], part, pytest.approx(share, abs=0.005)) for point in points
              for part, share in shares_of(point).items() if share]
    assert shares == [(count, bar["name"], (bar["bottom"] - bar["top"]) / (low["y"] - high["y"]))
                      for count, bar in zip(clients_at(browser, "time", bars), bars)]
    assert "ProcArray" not in browser.page_source


@pytest.mark.parametrize("device", ["mouse", "touch", "keys"])
def test_choosing_a_count_shows_its_figures_and_verdicts(browser, outputs, device):
    browser.get("about:blank")
    browser.get((outputs / "both.html").as_uri())
    if device == "keys":
        ActionChains(browser).send_keys(4 * Keys.TAB + Keys.ENTER).perform()
    else:
        column = boxes(browser, "#throughput .column")[3]
        actions = ActionBuilder(browser, mouse=PointerInput(device, device))
        actions.pointer_action.move_to_location(int(column["x"]), int(column["y"])).click()
        actions.perform()
    wait_until(lambda: browser.current_url.endswith("#clients-8"), "the choice", 10)
    for shown, each in zip(browser.execute_script(FIGURES), sweeps_of(outputs), strict=True):
        point = each["points"][3]
        assert shown["summary"] == f"{each['label']}: {point['verdict']['summary']}"
        assert [number(shown[name]) for name in ("tps", "CPU a transaction", "XidGen",
                                                 "Light locks", "Client")] == pytest.approx(
            [point["tps"], point["cpu_ns_per_transaction"],
             point["locks"][0]["wait_ns_per_transaction"], shares_of(point)["locks"],
             shares_of(point)["client"]], rel=0.02)
        assert shown["Client"].startswith("~")


@pytest.mark.parametrize("width", [360, 1200])
def test_no_text_leaves_the_screen_or_its_panel(browser, outputs, width):
    """A window cannot be as narrow as a phone, but a frame can."""
    frame = outputs / f"frame-{width}.html"
    frame.write_text(f"<iframe src='both.html' width={width} height=900></iframe>")
    browser.get(frame.as_uri())
    browser.switch_to.frame(0)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    panels = boxes(browser, "svg")
    assert len({panel["left"] for panel in panels}) == (1 if width < 800 else 2)
    for index, panel in enumerate(panels, 1):
        for text in boxes(browser, f"svg:nth-of-type({index}) text"):
            assert panel["left"] <= text["left"] and text["right"] <= panel["right"], text
            assert 9 < text["bottom"] - text["top"] and text["bottom"] <= panel["bottom"], text
