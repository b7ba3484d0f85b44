# SPDX-License-Identifier: MIT
"""A backend crashes, the postmaster makes new shared memory and processes, and tracing goes on."""

import os
import signal

from tests.harness import children, wait_until
from tests.recording.support import Recorder, intervals_of, report

from .stage import Stage
from .tracer import UNGUARDED, Trace, row_for


def backends_in(each):
    return round(each["backend_seconds"] / each["seconds"])


def test_trace_and_record_follow_a_crash_restart(build):
    with Stage(build, {"restart_after_crash": "on"}) as stage:
        before, leaked, after = (stage.lock("lwlock") for _ in range(3))
        spinlock = stage.lock("spinlock")
        with (Trace(stage, "-i", "250ms") as trace,
              Recorder(stage, "-i", "250ms", *UNGUARDED) as recorder):
            stage.contend(before)
            stage.holder.send(f"SELECT hold({leaked}, 'sleeping')")
            wait_until(lambda: stage.cues[stage.holder.pid], "the lock to be held")
            stage.start_waiting(leaked)
            old = set(children(stage.pid))
            os.kill(stage.holder.pid, signal.SIGKILL)
            wait_until(lambda: not old & set(children(stage.pid))
                       and stage.log().count("ready to accept connections") == 2, "the restart")

            stage.holder, stage.waiter = stage.session(), stage.session()
            after, spinlock = (
                type(lock)(lock.kind, lock.number,
                           int(stage.holder.value(f"SELECT address_of({lock})")))
                for lock in (after, spinlock))
            stage.contend(after)
            seen = stage.contend(spinlock, manner="slumbering")
            wait_until(lambda: "restarted after a crash" in trace.errors, "the warning")
            trace.await_reports(6)

    assert sum(each["server"]["crash_restarts"] for each in trace.reports) == 1
    # The new checkpointer and its like are not backends.
    assert 2 in map(backends_in, trace.reports[-4:-1])
    assert all(each["backend_seconds"] for each in trace.reports[-6:-1])

    whole = report(recorder.path)
    assert whole["server"]["crash_restarts"] == 1 and not whole["open_waits"]
    assert row_for(whole, before)["waits"] == row_for(whole, leaked)["waits"] == 1
    assert row_for(whole, after)["name"] == row_for(whole, before)["name"]
    assert row_for(whole, spinlock)["spins"] == seen.spins
    for lock in (after, spinlock):
        assert stage.holder.pid in {holder["pid"] for holder in row_for(whole, lock)["holders"]}
    assert intervals_of(recorder.path)[-2]["vitals"]["counted_ns"]
