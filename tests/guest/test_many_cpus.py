# SPDX-License-Identifier: MIT
"""The tracer's rows for each CPU, on more CPUs than the host has."""

import json

from . import SERIES, Guest
from .test_guests import known_waits  # noqa: F401


def traced_on(cpus, library):
    with Guest(SERIES[0], cpus=cpus) as guest:
        output = guest.run(["/usr/bin/python3", "-m", "tests.guest.many_cpus", library])
    found = json.loads(output.stdout)
    print(found)
    assert (found["cpus"], found["waits"], found["is_holder"]) == (cpus, cpus, True), found
    return found


def test_sixteen_cpus(known_waits):  # noqa: F811
    """Kernels account for maps differently, so the growth is taken from two boots of one."""
    few, many = traced_on(2, known_waits), traced_on(16, known_waits)
    assert many["resident"] <= 40e6
    assert 0 < (many["kernel"] - few["kernel"]) / 14 <= 200e3
