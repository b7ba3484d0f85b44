# SPDX-License-Identifier: MIT
"""Headless Chromium and Firefox, kept off the network, for pages on disk."""

import os
import shutil
from typing import Any

from selenium.webdriver.chrome import options as chrome_options, service as chrome_service
from selenium.webdriver.chrome.webdriver import WebDriver as Chromium
from selenium.webdriver.firefox import options as firefox_options, service as firefox_service
from selenium.webdriver.firefox.webdriver import WebDriver as Firefox

from tests.harness import CACHE, scratch

_CHROMIUM_FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--hide-scrollbars",
    "--window-size=1200,1400"]

# geckodriver itself turns off updates, telemetry and the first-run pages.
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True, "network.trr.mode": 5, "network.prefetch-next": False,
    "network.captive-portal-service.enabled": False, "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False, "media.gmp-manager.updateEnabled": False,
    "extensions.systemAddon.update.enabled": False, "browser.region.network.url": "",
    "dom.w3c_touch_events.enabled": 1, "widget.gtk.overlay-scrollbars.enabled": True}


def _start_chromium() -> Any:
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        return None
    options: Any = chrome_options.Options()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Chromium does not start as root with its sandbox.
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
    for flag in [*_CHROMIUM_FLAGS, *sandbox, f"--user-data-dir={scratch('chromium')}"]:
        options.add_argument(flag)
    return Chromium(service=chrome_service.Service(driver), options=options)


def _start_firefox() -> Any:
    firefox = shutil.which("firefox-esr") or shutil.which("firefox")
    driver = shutil.which("geckodriver") or shutil.which(f"{CACHE}/geckodriver/bin/geckodriver")
    if not firefox or not driver:
        return None
    options: Any = firefox_options.Options()
    options.binary_location = firefox
    for flag in "--headless", "--width=1200", "--height=1400":
        options.add_argument(flag)
    for name, value in _FIREFOX_PREFERENCES.items():
        options.set_preference(name, value)
    # Firefox does not start as root in another user's home, which sudo may leave it.
    home = scratch("firefox")
    service = firefox_service.Service(str(driver), log_path=str(home / "log"),
                                      env={"PATH": os.environ["PATH"], "HOME": str(home)})
    return Firefox(service=service, options=options)


def start_browser(name: str = "chromium") -> Any:
    """None if that browser or its driver is not installed."""
    return {"chromium": _start_chromium, "firefox": _start_firefox}[name]()


def set_theme(browser: Any, theme: str) -> None:
    """Only for Chromium."""
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                            {"features": [{"name": "prefers-color-scheme", "value": theme}]})
