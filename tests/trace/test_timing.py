# SPDX-License-Identifier: MIT
"""What earns a test another attempt, and what does not."""

import contextlib
import itertools

import pytest

from . import timing


@pytest.mark.filterwarnings("ignore:.* repeats")
@pytest.mark.parametrize("ticks, missed_ns, count, attempts", [
    (1, 0, 1, 1), (0, 1, 1, 1), (1, 1, 1, timing.ATTEMPTS), (1, 2 * timing.TICK_NS, 1, 1),
    (1, 1, 2, 1)], ids=["right", "no-steal", "steal", "too-little-steal", "wrong-count"])
def test_only_a_time_that_steal_explains_repeats(monkeypatch, ticks, missed_ns, count, attempts):
    monkeypatch.setattr(timing, "stolen_ticks", itertools.count(0, ticks).__next__)
    made = []

    @timing.repeats_if_stolen
    def attempt():
        made.append(True)
        timing.check_time(missed_ns, 0, 0, "a time")
        assert count == 1

    with pytest.raises(AssertionError) if missed_ns else contextlib.nullcontext():
        attempt()
    assert len(made) == attempts
