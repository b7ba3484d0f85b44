# SPDX-License-Identifier: MIT
"""Each test of the page runs in Chromium, and in `make test-slow` in Firefox."""

from typing import Any, Iterator

import pytest

from tests.harness import Build

from .incident import Incident, stage_incident

_REMEDIES = {"chromium": "install chromium and chromium-driver",
             "firefox": "install firefox-esr, and geckodriver or micromamba"}


@pytest.fixture(scope="package",
                params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def browser(request: pytest.FixtureRequest) -> Iterator[Any]:
    browsing = pytest.importorskip("tests.recording.browser", reason="install python3-selenium")
    with browsing.start_browser(request.param) or pytest.skip(_REMEDIES[request.param]) as driver:
        yield driver


@pytest.fixture
def viewer(browser: Any) -> Iterator[Any]:
    """A wide window. The test fails if a script does, or if the page tries to load anything."""
    from .viewer import Viewer

    viewer = Viewer(browser)
    yield viewer
    try:
        assert viewer.errors() == []
    finally:
        viewer.reset()


@pytest.fixture(scope="session")
def incident(root: None, build: Build) -> Incident:
    return stage_incident(build)
