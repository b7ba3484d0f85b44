# SPDX-License-Identifier: MIT
"""CPU hotplug, which only a guest can afford."""

import pytest

from tests.guest import SERIES, Guest
from tests.guest.test_guests import known_waits

__all__ = ["known_waits"]


@pytest.mark.all_guests
def test_a_cpu_that_returns_is_counted_and_sampled(known_waits):
    with Guest(SERIES[0]) as guest:
        output = guest.run(["/usr/bin/python3", "-m", "tests.trace.hotplug", known_waits])
    assert "counted and sampled again" in output.stdout
