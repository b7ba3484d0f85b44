# SPDX-License-Identifier: MIT
"""pgstall killed under load, alone and beside others. `make chaos` runs 200 rounds."""

import contextlib
import signal

from tests.harness import stop
from tests.trace.breakpoints import has_breakpoints
from tests.trace.stage import Stage
from tests.trace.tracer import UNGUARDED, Trace

from .chaos import PHASES, Chaos, any_process, await_no_trace, unharmed_load
from .checks import Rehearsal
from .resources import bpf_objects, loaded_objects


def test_killed_in_each_phase(build, start_cluster):
    cluster = start_cluster(build)
    with unharmed_load(cluster):
        Chaos(cluster, seed=1).run(len(PHASES))


def test_three_tracers_at_once(build, library):
    # The load must not reach the last buffer, whose header is one of the staged locks.
    settings = {"shared_buffers": "128MB"}
    with Stage(build, settings, library) as stage, contextlib.ExitStack() as stack:
        with unharmed_load(stage):
            traces = [Trace(stage, "--hot", hot, *UNGUARDED)
                      for hot in ("exact", "sampled", "exact")]
            for trace in traces:
                stack.callback(stop, trace.process)
            victim = Trace(stage, "--hot", "exact")
            objects = {item for trace in (*traces, victim)
                       for item in bpf_objects(trace.process.pid)}
            # The checks for leftovers can see what they look for.
            assert {kind for kind, _ in objects & loaded_objects()} == {"prog", "link", "map"}
            assert any_process(stage, has_breakpoints, [stage.pid])

            # The others share its breakpoints, and must keep them.
            victim.process.send_signal(signal.SIGKILL)
            victim.process.wait()
            rehearsal = Rehearsal(stage)
            for trace in traces:
                trace.finish()
                rehearsal.check(trace.report)
            await_no_trace(stage, objects)
