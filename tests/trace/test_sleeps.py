# SPDX-License-Identifier: MIT
"""How a sleep on the semaphore is told from the next one, with and without a probe on it."""

import os
import signal

import pytest

from tests.harness import wait_until

from .scheduling import stopped
from .stage import sleeps_so_far
from .tracer import Trace, row_for

pytestmark = pytest.mark.parametrize("counting", ["sleeps", "exact"])


def stop_and_continue(stage):
    with stopped(stage.waiter.pid):
        pass


DISTURBANCES = {
    "signal": lambda stage: os.kill(stage.waiter.pid, signal.SIGUSR1),
    "signal-without-restart": lambda stage: os.kill(stage.waiter.pid, signal.SIGRTMIN),
    "stop": stop_and_continue,
    "needless-post": lambda stage: stage.sql(f"SELECT post_semaphore({stage.waiter.pid})"),
}


@pytest.mark.parametrize("disturbance", DISTURBANCES)
def test_a_waiter_that_is_woken_in_vain_waits_once(stage, counting, disturbance):
    def disturb():
        for _ in range(3):
            before = sleeps_so_far(waiter.pid)
            DISTURBANCES[disturbance](stage)
            wait_until(lambda: sleeps_so_far(waiter.pid) > before, "the waiter to sleep again")
            stage.await_semaphore(waiter)

    # A needless post stays in the semaphore, so this backend is of no use to other tests.
    lock, usual = stage.lock("lwlock"), stage.waiter
    with stage.session() as waiter, Trace(stage, "--waits", counting) as trace:
        stage.waiter = waiter
        try:
            seen = stage.contend(lock, meanwhile=disturb)
        finally:
            stage.waiter = usual
    row = row_for(trace.report, lock)
    assert seen.switches > 3 and (row["waits"], row["lower_bound"]) == (1, False), row


def test_two_waits_for_one_lock_are_two(stage, counting):
    lock = stage.lock("lwlock")
    with Trace(stage, "--waits", counting) as trace:
        stage.contend(lock)
        stage.contend(lock)
    row = row_for(trace.report, lock)
    assert (trace.report["waits"], row["waits"]) == (counting, 2)
    # The scheduler sees no part of a wait that was on a CPU.
    assert (row["cycles"] is None) == (counting == "sleeps")


def test_text_gives_time_on_a_cpu_only_where_that_was_seen(stage, counting):
    with Trace(stage, "--waits", counting, "--verbose", format="text") as trace:
        stage.contend(stage.lock("lwlock"))
    [detail] = [part for part in trace.output.split("\n\n") if part.startswith("known_waits[")]
    assert ("on one" in detail) == (counting == "exact"), detail
