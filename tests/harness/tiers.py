# SPDX-License-Identifier: MIT
"""Puts each test in one group. The make targets compose their tiers of these groups."""

from typing import Any

import pytest

from .selection import keep_only

GROUPS = {
    "check": "needs no root, server, browser or guest; `make check`",
    "live": "needs root, a server or a browser, and can share the CPUs; `make test`",
    "timed": "measures times, stages the scheduler or fills the CPUs, so runs alone; `make test`",
    "one_guest": "shares the one short boot of `make test`",
    "all_guests": "needs any other boot; `make test-guests`",
    "arm64": "needs an arm64 guest, or is too long for the cross build's check; `make test-arm64`",
    "debug_kernel": "needs a kernel built with lockdep and KASAN; `make test-debug-kernel`",
    "builds": "needs a PostgreSQL that `make test` does not fetch; `make test-builds`",
    "slow": "is too long for `make test`, and runs alone; `make test-slow`",
    "chaos": "kills pgstall under load; `make chaos`",
    "packages": "needs the clone and its packages; `make test-packages`",
    "sanitizers": "needs the sanitized build; `make test-sanitized`",
}

_BY_FIXTURE = {"clone": "packages", "sanitized": "sanitizers", "unstripped": "builds"}
_LIVE_FIXTURES = {"root", "build", "each_build", "each_major", "start_cluster", "browser", "guest"}

# For the tests that need more than `make check` offers. The longest start of a test's id decides.
_BY_ID = {
    "": "live",
    "guest/": "all_guests",
    "oncpu/test_native.py": "timed",
    "packages/": "packages",
    "pg_oncpu/test_decisions.py": "timed",
    "pg_oncpu/test_startup.py::test_one_library_serves_another_build_of_its_major": "builds",
    "production/test_chaos.py": "chaos",
    "production/test_scale.py": "timed",
    "recording/test_record.py": "timed",
    "sweep/": "timed",
    "trace/": "timed",
    "trace/test_command.py": "live",
    "trace/test_output.py": "live",
    "trace/test_workloads.py::test_bottleneck_is_found_and_waits_agree_with_usdt[experimental-19":
        "slow",
    "verdict/": "timed",
    "verdict/test_majors.py": "live",
}


def group_of(name: str, fixtures: set[str], markers: list[str]) -> str:
    """Goes by the closest marker that names a group, then by the fixtures, then by the id."""
    named = [marker for marker in markers if marker in GROUPS]
    named += [group for fixture, group in _BY_FIXTURE.items() if fixture in fixtures]
    if named:
        return named[0]
    if not fixtures & _LIVE_FIXTURES:
        return "check"
    return _BY_ID[max(filter(name.removeprefix("tests/").startswith, _BY_ID), key=len)]


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--lane", metavar="GROUP[,GROUP...][:K/N]",
                     help="run only these groups, and of their files only the Kth of every N")


def pytest_configure(config: Any) -> None:
    for group, meaning in GROUPS.items():
        config.addinivalue_line("markers", f"{group}: {meaning}")


# The markers must be in place before pytest evaluates -m.
@pytest.hookimpl(tryfirst=True)  # type: ignore[misc]
def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    groups = {item: group_of(item.nodeid, {*item.fixturenames},
                             [marker.name for marker in item.iter_markers()]) for item in items}
    for item, group in groups.items():
        item.add_marker(group)
    if lane := config.getoption("lane"):
        names, _, share = lane.partition(":")
        if unknown := {*names.split(",")} - {*GROUPS}:
            raise pytest.UsageError(f"--lane takes {', '.join(GROUPS)}, not {min(unknown)}")
        number, count = map(int, (share or "1/1").split("/"))
        chosen = [item for item in items if groups[item] in names.split(",")]
        files = sorted({item.path for item in chosen})[number - 1::count]
        keep_only(config, items, [item for item in chosen if item.path in files])
