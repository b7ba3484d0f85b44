# SPDX-License-Identifier: MIT
"""Fixtures for the tests of objects, identities and callers, all of which need root."""

import pytest

from tests.fixtures import cluster_fixture, needs_root
from tests.harness import Build, find_builds

from .support import Scene

_needs_root = needs_root()
scene = cluster_fixture(Scene)


@pytest.fixture(scope="session")
def unstripped() -> Build:
    """A build whose executable has its symbol table."""
    for build in reversed(find_builds()):
        if b".symtab\0" in build.postgres.read_bytes():
            return build
    pytest.skip("every PostgreSQL here is stripped: install micromamba and run "
                "`sudo make test-builds`")
