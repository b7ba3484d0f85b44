# SPDX-License-Identifier: MIT
"""The cluster of the tests in the guest."""

from tests.fixtures import cluster_fixture
from tests.trace.stage import Stage

stage = cluster_fixture(Stage)
