# SPDX-License-Identifier: MIT
"""The clone, built once."""

import shutil
from pathlib import Path

import pytest

from tests.harness import Build

from .root import CLONE, make


@pytest.fixture(scope="session")
def clone(root: None, build: Build) -> Path:
    if not shutil.which("dh"):
        pytest.skip("no debhelper: run `sudo make test-packages` on Debian 12")
    make("test-clone")
    return CLONE
