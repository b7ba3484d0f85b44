# SPDX-License-Identifier: MIT
"""Every kind of wait on every build, against what the waiter itself measured."""

import itertools
import os
import statistics
from pathlib import Path

import pytest

from tests.binary.tools import analyse

from .known_waits import CASES, KnownWaits
from .noise import expect, noisy
from .stage import Stage

# Counts must be right every time. Times are judged by the median, which a hiccup cannot move.
REPEATS = 5


def stolen_ns():
    return int(Path("/proc/stat").read_text().split()[8]) * 10**9 // os.sysconf("SC_CLK_TCK")


def counts_in_register(build):
    """tests/binary checks that claim by single-stepping the loop."""
    return any(attempt["spins"] for attempt in analyse("plan", build.postgres)["spin"]["attempts"])


def stage_waits(build):
    with Stage(build.stripped) as stage:
        before = stolen_ns()
        known = KnownWaits(stage, REPEATS)
        known.stolen_ns = stolen_ns() - before
    known.spins_in_register = counts_in_register(build)
    return known


@pytest.fixture(scope="module")
def known(each_build):
    return stage_waits(each_build)


@pytest.fixture
def stagings(known, each_build):
    """The one that all tests share, then a new one for each further attempt."""
    return itertools.chain([known], map(stage_waits, itertools.repeat(each_build)))


@pytest.mark.parametrize("case", CASES)
def test_counts_are_exact(known, case):
    known.check_counts(case)


@pytest.mark.parametrize("case", CASES)
@noisy
def test_times_are_within_five_percent(stagings, case):
    known = next(stagings)
    rows = known.rows(case)
    assert all(seen.wall_ns >= 10e6 and row["max_ns"] == row["wait_ns"] for _, seen, row in rows)
    assert all(row["wait_ns"] <= seen.wall_ns for _, seen, row in rows), rows
    expect(statistics.median(row["wait_ns"] / seen.wall_ns for _, seen, row in rows) >= 0.95, rows)

    # Time that a hypervisor steals is missing from the waiter's CPU clock, though it never left its
    # CPU. So the report may fall short by as much as the kernel says was stolen.
    excess = [row["sleep_ns"] - (seen.wall_ns - seen.cpu_ns) for _, seen, row in rows]
    if 0 < -sum(excess) <= known.stolen_ns:
        excess = [max(ns, 0) for ns in excess]
    errors = [abs(ns) / seen.wall_ns for ns, (_, seen, _) in zip(excess, rows)]
    expect(statistics.median(errors) <= 0.05, rows)


def test_a_free_spinlock_has_no_spins_or_sleeps(known):
    known.check_free_spinlocks()


def test_exact_counting_gives_the_same_counts(each_build):
    """On the executable as installed, where the other tests have it stripped."""
    with Stage(each_build) as stage:
        known = KnownWaits(stage, 1, "--waits", "exact")
    known.spins_in_register = counts_in_register(each_build)
    assert known.report["waits"] == "exact"
    for case in CASES:
        known.check_counts(case)
    known.check_groups()
    known.check_nothing_is_lost()


def test_group_updates(known):
    known.check_groups()


def test_nothing_is_lost_or_unavailable(known, each_build):
    known.check_nothing_is_lost()
    assert known.report["server"]["version"] == each_build.version
    # The host may have no PMU, and these waits give a sampling window no work.
    assert not [gap for gap in known.report["unavailable"]
                if not any(word in gap["what"] for word in ("cycles", "hot", "estimate"))]
