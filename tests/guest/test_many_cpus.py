# SPDX-License-Identifier: MIT
"""The tracer's rows for each CPU, on more CPUs than the host has."""

import json

from . import SERIES, Guest
from .test_guests import known_waits  # noqa: F401

CPUS = 16


def test_sixteen_cpus(known_waits):  # noqa: F811
    with Guest(SERIES[0], cpus=CPUS) as guest:
        output = guest.run(["/usr/bin/python3", "-m", "tests.guest.many_cpus", known_waits])
    found = json.loads(output.stdout)
    print(found)
    assert (found["cpus"], found["waits"], found["is_holder"]) == (CPUS, CPUS, True), found
    assert found["resident"] <= 40e6 and found["kernel"] <= 20e6, found
