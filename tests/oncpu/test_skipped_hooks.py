# SPDX-License-Identifier: MIT
"""A member of the BPF provider leaves even if the kernel skips the hook on its exit or exec."""

import pytest

from tests.harness import scratch, wait_until
from tests.trace.skipped_hooks import skip_hook

from .member import BPF, UNKNOWN, Member, meet
from .server import serving
from .test_command import no_module


@no_module
@pytest.mark.parametrize("how", ["exit", "exec", "exec from a thread"])
def test_member_leaves(root, how):
    socket = scratch("oncpu") / "socket"
    with serving(socket) as server, Member(socket) as watcher, Member(
            socket, in_thread="thread" in how) as member:
        skip_hook(server.pid, f"sched_process_{how.split()[0]}")
        meet(watcher, member, BPF)
        number = member.call("self")
        if how == "exit":
            member.kill()
        else:
            member.become("sleep", "600")
        wait_until(lambda: watcher.call("state", number) == UNKNOWN, "the member to leave", 10)
