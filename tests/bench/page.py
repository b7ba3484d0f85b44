# SPDX-License-Identifier: MIT
"""How long the page of a day's recording takes to open, and to answer a selection.

The day is made of a real server's seconds, recorded with default options: calm, with a stall and
a crowd in every hour. A time runs until the browser has painted the charts, verdict and tables.
The peer is `pgstall report --from --to` on the same range, which is what the page saves.
"""

import argparse
import json
import os
import random
import re
import shutil
import statistics
import time
from pathlib import Path
from typing import Any

from tests.harness import default_build, run, scratch
from tests.page.incident import stage_incident
from tests.page.support import replayed
from tests.recording.browser import start_browser
from tests.trace.tracer import PGSTALL

from .report import HOUR, repeat

DAY = 24 * HOUR

# With an address, the milliseconds from going there; without, from asking for the page.
PAINTED = """const [address, done] = arguments, start = address ? performance.now() : 0;
    const check = () => document.body.ariaBusy ? setTimeout(check) : requestAnimationFrame(
        () => setTimeout(() => done(performance.now() - start)));
    if (!address) check();
    addEventListener("hashchange", check, { once: true });
    if (address) location.hash = address;"""


def make_day(recording: Path) -> None:
    build = default_build()
    assert build, "there is no PostgreSQL to record"
    incident = stage_incident(build, "1s")
    calm, stalled, crowded = ([*incident.phases[name]] for name in ("calm", "stalled", "crowded"))
    hour = [*60 * calm, *stalled, *60 * calm, *6 * crowded, *60 * calm][:HOUR]
    shutil.move(repeat(replayed(incident.path, hour), 24), recording)


def make_page(recording: Path, page: Path) -> None:
    usage = run(["time", "-f", "%U s of CPU time and %M kB", PGSTALL, "report", "--html", page,
                 recording], timeout=1800).stderr
    print(f"Writing the page took {usage.strip()}.")


def painted_ms(browser: Any, address: str = "") -> float:
    ms: float = browser.execute_async_script(PAINTED, address)
    assert "could not" not in browser.find_element("css selector", ".summary").text
    return ms


def open_ms(browser: Any, url: str) -> float:
    browser.get("about:blank")
    browser.get(url)
    return painted_ms(browser)


def show(title: str, times: list[float]) -> float:
    median = statistics.median(times)
    print(f"| {title} | {len(times)} | {median:.0f} ms ({min(times):.0f}–{max(times):.0f}) |",
          flush=True)
    return median


def measure(browser: Any, recording: Path, page: Path, rounds: int) -> None:
    """Each selection is new to the page, so none finds its lines already decoded."""
    dice = random.Random(1)
    times: dict[str, list[float]] = {}

    def stretch(seconds: int) -> tuple[int, int]:
        start = dice.randrange(1, DAY - seconds)
        return start, start + seconds

    for _ in range(rounds):
        times.setdefault("Opening", []).append(open_ms(browser, page.as_uri()))
        episodes = [re.findall(r"=([\d.]+)", link.get_attribute("hash"))
                    for link in browser.find_elements("css selector", "#episodes a")]
        kinds: list[tuple[str, Any, str]] = [
            ("An episode", dice.choice(episodes), ""), ("5 minutes", stretch(300), ""),
            ("An hour", stretch(HOUR), ""), ("An hour, A/A", stretch(HOUR), ""),
            ("An hour, compared", stretch(HOUR), "&compare=calm"),
            ("20 hours", stretch(20 * HOUR), "")]
        dice.shuffle(kinds)
        for title, (start, end), more in kinds:
            times.setdefault(title, []).append(painted_ms(browser, f"from={start}&to={end}{more}"))
        start, end = stretch(HOUR)
        began = time.monotonic()
        json.loads(run([PGSTALL, "report", "--format", "json", "--from", start, "--to", end,
                        recording]).stdout)
        times.setdefault("An hour, by `report`", []).append(1000 * (time.monotonic() - began))

    print("\n| | Runs | Time |\n|---|---|---|")
    medians = {title: show(title, times[title]) for title in sorted(times)}
    peer, again = (medians[f"An hour, {arm}"] / medians["An hour"]
                   for arm in ("by `report`", "A/A"))
    print(f"\nFor an hour, the page is {peer:.1f} times as fast as `report` (A/A: {again:.2f}).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--browser", choices=["chromium", "firefox"], default="chromium")
    parser.add_argument("--keep", type=Path, metavar="FOLDER",
                        help="keep the day and its page there, or use those that are there")
    options = parser.parse_args()

    folder = (options.keep or scratch("day")).resolve()
    recording, page = folder / "day.jsonl", folder / "day.html"
    if not recording.exists():
        folder.mkdir(exist_ok=True)
        make_day(recording)
    if not page.exists():
        make_page(recording, page)
    print(f"The day is {os.path.getsize(recording) / 1e9:.2f} GB,"
          f" and its page {os.path.getsize(page) / 1e6:.1f} MB.")
    if options.rounds:
        browser = start_browser(options.browser)
        assert browser, f"install {options.browser} and its driver"
        with browser:
            measure(browser, recording, page, options.rounds)


if __name__ == "__main__":
    main()
