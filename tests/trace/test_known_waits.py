# SPDX-License-Identifier: MIT
"""Every kind of wait on every build, against what the waiter itself measured."""

import pytest

from tests.binary.tools import analyse

from .known_waits import CASES, KnownWaits
from .stage import Stage
from .timing import repeat_if_stolen
from .tracer import UNGUARDED

# Counts must be right every time. Times are judged by the median, which a hiccup cannot move.
REPEATS = 5


def counts_in_register(build):
    """tests/binary checks that claim by single-stepping the loop."""
    return any(attempt["spins"] for attempt in analyse("plan", build.postgres)["spin"]["attempts"])


@pytest.fixture(scope="module")
def known(each_build):
    with Stage(each_build.stripped) as stage:
        known = KnownWaits(stage, REPEATS, *UNGUARDED)
    known.spins_in_register = counts_in_register(each_build)
    return known


@pytest.mark.parametrize("case", CASES)
def test_counts_are_exact(known, case):
    known.check_counts(case)


@pytest.mark.parametrize("case", CASES)
def test_times_are_within_five_percent(known, each_build, case):
    def attempt(number):
        """The first shares its waits with the other tests."""
        if number == 1:
            known.check_times(case)
            return known.stolen_ticks[case]
        with Stage(each_build.stripped) as stage:
            again = KnownWaits(stage, REPEATS, cases=[case])
        again.spins_in_register = known.spins_in_register
        again.check_counts(case)
        again.check_times(case)
        return again.stolen_ticks[case]

    repeat_if_stolen(attempt)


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
