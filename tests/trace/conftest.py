# SPDX-License-Identifier: MIT
"""Fixtures for the tracer's tests, all of which need root."""

import resource
from typing import Iterator

import pytest

from tests.harness import Build, Cluster

from .stage import Stage


@pytest.fixture(scope="package", autouse=True)
def _needs_root(root: None) -> None:
    pass


@pytest.fixture(scope="module")
def stage(build: Build) -> Iterator[Stage]:
    with Stage(build) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def cluster(build: Build) -> Iterator[Cluster]:
    """As the workloads expect it."""
    with Cluster(build, {"shared_preload_libraries": "pg_stat_statements"}) as server:
        yield server


@pytest.fixture
def many_descriptors() -> Iterator[None]:
    """pgbench needs one for each client."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
