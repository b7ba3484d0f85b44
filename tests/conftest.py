# SPDX-License-Identifier: MIT
"""Fixtures that hand out builds and clusters, and the tally that ends a run."""

import contextlib
import os
from typing import Any, Callable, Iterator

import pytest

from tests.harness import MAJORS, Build, Cluster, default_build, find_builds
from tests.harness.selection import keep_only

pytest_plugins = ["tests.harness.tiers", "tests.harness.sanitizer_plugin"]

_REMEDY = "install micromamba and run `sudo make test-builds`, or set PGSTALL_PG_CONFIGS"

# The oldest and the newest compiler and major among Debian's. The rest are for --every-build.
_USUAL_BUILDS = ("debian-15", "experimental-19")


def _missing(majors: set[int]) -> list[Any]:
    return [pytest.param(None, id=f"missing-{major}",
                         marks=pytest.mark.skip(reason=f"no PostgreSQL {major}: {_REMEDY}"))
            for major in MAJORS if major not in majors]


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--every-build", action="store_true",
                     help="run only the tests that depend on the build, and on every build")


def pytest_generate_tests(metafunc: Any) -> None:
    builds, missing = find_builds(), []
    if not os.environ.get("PGSTALL_PG_CONFIGS"):
        if metafunc.config.getoption("every_build"):
            missing = _missing({build.major for build in builds})
        else:
            builds = [build for build in builds if build.name in _USUAL_BUILDS]
    first_of_major = {build.major: build for build in reversed(builds)}
    for name, chosen in (("each_build", builds),
                         ("each_major", [first_of_major[key] for key in sorted(first_of_major)])):
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, [*chosen, *missing], indirect=True, ids=str, scope="module")


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    if config.getoption("every_build"):
        keep_only(config, items, [item for item in items if item.get_closest_marker("builds")
                                  or {"each_build", "each_major"} & {*item.fixturenames}])


@pytest.fixture(scope="session")
def build() -> Build:
    """The build for tests that need only one."""
    return default_build() or pytest.skip(f"no PostgreSQL: {_REMEDY}")


@pytest.fixture(scope="module")
def each_build(request: pytest.FixtureRequest) -> Build:
    """Runs a test on every build, as installed."""
    assert isinstance(request.param, Build)
    return request.param


@pytest.fixture(scope="module")
def each_major(request: pytest.FixtureRequest) -> Build:
    """Runs a test on one build of every major version."""
    assert isinstance(request.param, Build)
    return request.param


@pytest.fixture
def start_cluster() -> Iterator[Callable[..., Cluster]]:
    """Takes the arguments of Cluster. The clusters end with the test; a failure shows their log."""
    with contextlib.ExitStack() as stack:
        def start(*arguments: Any, **options: Any) -> Cluster:
            cluster = stack.enter_context(Cluster(*arguments, **options))
            stack.callback(lambda: cluster.log_file.exists() and print(cluster.log()[-4000:]))
            return cluster
        yield start


@pytest.fixture(scope="session")
def root() -> None:
    """Skips a test that needs root."""
    if os.geteuid() != 0:
        pytest.skip("needs root: run `sudo make test`")


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Adds "passed failed skipped" to the file that PGSTALL_TALLY names, for tests/run."""
    def count(*outcomes: str) -> int:
        return sum(len(terminalreporter.stats.get(outcome, [])) for outcome in outcomes)

    if tally := os.environ.get("PGSTALL_TALLY"):
        with open(tally, "a", encoding="utf-8") as file:
            print(count("passed"), count("failed", "error"), count("skipped", "xfailed"), file=file)
