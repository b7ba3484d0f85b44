# SPDX-License-Identifier: MIT
"""A backend's start or end that the kernel did not tell us of is counted as lost."""

from pathlib import Path

import pytest

from tests.harness import wait_until

from .skipped_hooks import skip_hook
from .stage import Stage
from .tracer import Trace

pytestmark = pytest.mark.live


@pytest.mark.parametrize("tracepoint", [None, "sched_process_fork", "sched_process_exit"])
def test_each_is_counted(build, tracepoint):
    with Stage(build) as stage, Trace(stage) as trace:
        if tracepoint:
            skip_hook(trace.process.pid, tracepoint)
        for _ in range(3):
            pid = stage.sql("SELECT pg_backend_pid()").strip()
            wait_until(lambda: not Path(f"/proc/{pid}").exists(), "the backend to end")
    assert trace.report["lost"].get("task_state", 0) == (3 if tracepoint else 0)
