# SPDX-License-Identifier: MIT
"""A holder that is switched out inside the compiler's atomics helper."""

import time

from tests.blockers.scene import blockers, lock_in, pids
from tests.pg_oncpu.hinted import Hinted, Provider
from tests.trace.stage import Stage
from tests.trace.test_holders import blamed_ns
from tests.trace.tracer import UNGUARDED, Trace, row_for

from .helper import check_waiter_sleeps, stopped_in_helper


def test_the_tracer_and_blockers_name_it(build):
    with Stage(build) as stage:
        lock = stage.lock("spinlock")
        with Trace(stage, *UNGUARDED) as trace:
            with stopped_in_helper(stage, lock):
                stage.start_waiting(lock)
                found = lock_in(blockers(stage.pid), lock)
                until = time.monotonic_ns()
            seen = stage.seen()
    assert (pids(found["holders"]), pids(found["waiters"])) == (
        [stage.holder.pid], [stage.waiter.pid])
    row = row_for(trace.report, lock)
    assert blamed_ns(row, pid=stage.holder.pid, state="stopped") >= 0.9 * (until - seen.begin_ns)


def test_the_hint_has_its_waiter_sleep(build):
    with Provider() as provider, Hinted(build, provider.env) as server:
        server.await_provider("bpf")
        check_waiter_sleeps(server)
