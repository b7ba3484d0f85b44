# SPDX-License-Identifier: MIT
"""Fails a test during which a sanitizer reported, and leaves out what that build cannot run."""

import os
from typing import Any, Generator

import pytest

from . import sanitizers
from .paths import BUILD, SANITIZED
from .selection import keep_only

# For whole folders. A single test has the mark `unsanitized`.
_UNSANITIZED_FOLDERS = {
    "guest": "an emulated guest is too slow and too small for the sanitizers",
    "packages": "packages are of the plain build",
    "pg_oncpu": "the extension is loaded by a server that has no sanitizer's runtime",
}


def pytest_configure(config: Any) -> None:
    config.addinivalue_line("markers", "unsanitized(reason): left out by `make test-sanitized`")
    os.environ.update(sanitizers.environment())


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    if BUILD == SANITIZED:
        keep_only(config, items, [
            item for item in items if not item.get_closest_marker("unsanitized")
            and item.path.parent.name not in _UNSANITIZED_FOLDERS])


@pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
def pytest_runtest_makereport() -> Generator[None, Any, None]:
    """Runs after each of set-up, call and teardown, so a process that a fixture ends counts too."""
    report = (yield).get_result()
    if text := sanitizers.take_reports():
        report.outcome = "failed"
        report.longrepr = f"{report.longrepr or ''}\nA sanitizer reported in {text}"


@pytest.fixture(scope="session")
def sanitized() -> None:
    """Skips a test that needs the sanitized build."""
    if not (SANITIZED / "pgstall").exists():
        pytest.skip("no sanitized build: run `make sanitized`")
