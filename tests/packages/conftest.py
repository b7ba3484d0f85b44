# SPDX-License-Identifier: MIT
"""The clone, built once."""

import os
import shutil
from pathlib import Path

import pytest

from tests.harness import TOP, Build, run

from .root import CLONE, environment_for_make


@pytest.fixture(scope="session")
def clone(root: None, build: Build) -> Path:
    if not shutil.which("dh"):
        pytest.skip("no debhelper: run `sudo make test-packages` on Debian 12")
    run(["make", "-C", TOP, "test-clone", f"BUILD={os.environ.get('PGSTALL_BUILD', 'build')}"],
        env=environment_for_make(), timeout=1200)
    return CLONE
