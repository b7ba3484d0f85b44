# SPDX-License-Identifier: MIT
"""On a crowded host pgstall reserves CPU time to attach, and gives it back once attached."""

import os
import select
import subprocess

import pytest

from tests.harness import Cluster, run, spawn, stop, wait_until

from .scheduling import CPUS
from .tracer import PGSTALL, default_environment

SCHED_DEADLINE = 6


def test_the_reservation_lasts_only_while_attaching(build):
    trial = run(["chrt", "--deadline", "--sched-runtime", 4000000, "--sched-period", 5000000, 0,
                 "true"], check=False)
    if trial.returncode:
        pytest.skip(f"this host grants no deadline reservation: {trial.stderr.strip()}")
    policies = set()
    with Cluster(build) as cluster:
        cluster.load("select-only", 16 * len(CPUS))
        tracer = spawn([PGSTALL, "trace", "-p", cluster.pid], stdout=subprocess.DEVNULL,
                       stderr=subprocess.PIPE, env=default_environment())

        def has_spoken():
            policies.add(os.sched_getscheduler(tracer.pid))
            return select.select([tracer.stderr], [], [], 0)[0]

        try:
            wait_until(has_spoken, "pgstall to attach", period=0.002)
            assert any(line.startswith("pgstall: tracing") for line in tracer.stderr)
            assert os.sched_getscheduler(tracer.pid) == os.SCHED_OTHER
        finally:
            stop(tracer)
    assert SCHED_DEADLINE in policies
