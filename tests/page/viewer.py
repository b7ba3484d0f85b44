# SPDX-License-Identifier: MIT
"""Uses a page as a person does, and reads what it shows."""

from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.common.keys import Keys

from tests.harness import wait_until
from tests.recording.browser import set_theme

from .support import page_of

Colour = list[int]

# In Firefox a driver's scripts see the window's properties, but not the page's constants.
_WATCH = """window.errors = [];
    document.body.append(Object.assign(document.createElement("script"), { text: `
        Object.assign(window, { page, msOf });
        Object.defineProperties(window, { charts: { value: charts }, drawn: { get: () => drawn } });
    ` }));
    for (const name of ["error", "unhandledrejection", "securitypolicyviolation"])
        addEventListener(name, (event) => errors.push(`${name}: ${event.message ?? event.reason}`));
"""

# A change of address reaches the page in a task of its own, which comes before a timer's.
_SETTLE = """const done = arguments[0];
    const check = () => document.querySelector("[aria-busy]") ? setTimeout(check, 10) : done();
    requestAnimationFrame(() => setTimeout(check));"""

_TABLE = """const [table] = arguments[0].getElementsByTagName("table");
    if (!table) return [];
    if (table.nextSibling?.textContent.endsWith(" more")) table.nextSibling.click();
    const titles = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
    return [...table.tBodies].map(({ rows: [{ cells }] }) => Object.fromEntries([
        ...titles.map((title, i) => [title, cells[i].textContent]),
        [titles[0], cells[0].firstChild.textContent],
        ["note", cells[0].querySelector("small")?.textContent ?? ""]]));"""

_POSITION = """const [chart, seconds] = arguments, { box, graph } = charts[chart];
    const { left, top, height } = box.getBoundingClientRect();
    return [left + graph.toDomXCoord(msOf(seconds)), top + height / 2].map(Math.round);"""

_PIXEL = """const [chart, seconds, value] = arguments, { graph } = charts[chart];
    const y = value === null ? graph.getArea().y + 2 : graph.toDomYCoord(value);
    return [...graph.hidden_ctx_.getImageData(graph.toDomXCoord(msOf(seconds)), y, 1, 1).data];"""

_LEGEND = """return [...charts[arguments[0]].legend.children].map((entry) => [
    entry.title, entry.querySelector("b")?.textContent,
    [...getComputedStyle(entry.firstChild).backgroundColor.match(/\\d+/g).map(Number), 255]]);"""


class Viewer:
    """Times are seconds from the recording's start. Charts count from the top, from 0."""

    def __init__(self, browser: Any):
        self.browser = browser
        self.is_chromium = browser.name != "firefox"
        self._is_resized = False

    def js(self, script: str, *arguments: object) -> Any:
        return self.browser.execute_script(script, *arguments)

    def settle(self) -> None:
        self.browser.execute_async_script(_SETTLE)

    def open(self, *arguments: object, address: str = "") -> Path:
        """`arguments` are for pgstall report."""
        page = page_of(*arguments)
        self.load(page.as_uri() + address)
        return page

    def load(self, url: str) -> None:
        """As a new page, even if only the range differs."""
        self.browser.get("about:blank")
        self.browser.get(url)
        self.js(_WATCH)
        self.settle()
        assert not self.find("#failure")[0].is_displayed(), self.text("#failure")

    def go(self, start: float, end: float) -> None:
        self.js("location.hash = arguments[0]", f"from={start}&to={end}")
        self.settle()

    def back(self) -> None:
        before: str = self.browser.current_url
        self.js("history.back()")
        wait_until(lambda: str(self.browser.current_url) != before, "the earlier address", 30)
        self.settle()

    def errors(self) -> list[str]:
        log = self.browser.get_log("browser") if self.is_chromium else []
        return [*self.js("return window.errors ?? []"),
                *(entry["message"] for entry in log if entry["level"] == "SEVERE")]

    def be_a_phone(self) -> None:
        """Firefox has no window narrower than 500 pixels."""
        self._is_resized = True
        if not self.is_chromium:
            self.browser.set_window_size(500, 900)
            return
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": 360, "height": 800, "deviceScaleFactor": 1, "mobile": True})

    def set_theme(self, theme: str) -> None:
        set_theme(self.browser, theme)
        self.settle()

    def reset(self) -> None:
        self.browser.get("about:blank")
        if self.is_chromium:
            self.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
            set_theme(self.browser, "light")
        elif self._is_resized:
            self.browser.set_window_size(1200, 1400)

    def find(self, selector: str) -> list[Any]:
        return [*self.browser.find_elements("css selector", selector)]

    def texts(self, selector: str) -> list[str]:
        return [*self.js("return [...document.querySelectorAll(arguments[0])].map("
                         "(node) => node.innerText)", selector)]

    def text(self, selector: str) -> str:
        return self.texts(selector)[0]

    def click(self, selector: str, number: int = 0) -> None:
        target = self.find(selector)[number]
        # The bar with the range stays at the top of the window, over what is there.
        self.js("arguments[0].scrollIntoView({block: 'center'})", target)
        target.click()
        self.settle()

    def table(self, selector: str) -> list[dict[str, str]]:
        """All rows of the first table there, by the columns' titles."""
        return [*self.js(_TABLE, self.find(selector)[0])]

    def figures(self) -> dict[str, str]:
        return dict(self.js("return [...document.querySelectorAll('#figures dt')].map((name) => "
                            "[name.textContent, name.nextSibling.firstChild.textContent])"))

    def legend(self, chart: int = 0) -> dict[str, str]:
        return {name: figure for name, figure, _ in self.js(_LEGEND, chart)}

    def swatches(self, chart: int = 0) -> dict[str, Colour]:
        return {name: colour for name, _, colour in self.js(_LEGEND, chart)}

    def pixel(self, chart: int, seconds: float, value: float | None) -> Colour:
        """At a value of the vertical axis, or else in the strip along the top."""
        return [*self.js(_PIXEL, chart, seconds, value)]

    def selection(self) -> tuple[float, float]:
        address = parse_qs(urlsplit(self.browser.current_url).fragment)
        return float(address["from"][0]), float(address["to"][0])

    def position(self, seconds: float, chart: int = 0) -> list[int]:
        return [*self.js(_POSITION, chart, seconds)]

    def stroke(self, device: str, *positions: list[int]) -> None:
        """Presses "mouse" or "touch" at the first position, and lets go at the last."""
        pointer: Any = PointerInput
        actions: Any = ActionBuilder(self.browser, mouse=pointer(device, device), duration=30)
        actions.pointer_action.move_to_location(*positions[0]).pointer_down()
        for position in positions[1:]:
            actions.pointer_action.move_to_location(*position)
        actions.pointer_action.pointer_up()
        actions.perform()
        self.settle()

    def drag(self, device: str, start: float, end: float, chart: int = 0) -> None:
        self.js("scrollTo(0, 0)")
        self.stroke(device, *(self.position(start + (end - start) * part / 3, chart)
                              for part in range(4)))

    def hover(self, seconds: float) -> None:
        actions: Any = ActionBuilder(self.browser, duration=0)
        actions.pointer_action.move_to_location(*self.position(seconds))
        actions.perform()
        self.settle()

    def press(self, *keys: str, shift: bool = False) -> None:
        """Each is a character, or a name such as "ENTER"."""
        chains: Any = ActionChains
        actions = chains(self.browser)
        if shift:
            actions.key_down(Keys.SHIFT)
        actions.send_keys("".join(getattr(Keys, key, key) for key in keys))
        if shift:
            actions.key_up(Keys.SHIFT)
        actions.perform()
        self.settle()

    def tab_to_timeline(self) -> None:
        for _ in range(10):
            if self.js("return document.activeElement.id") == "charts":
                return
            self.press("TAB")
        raise AssertionError("Tab does not reach the timeline")
