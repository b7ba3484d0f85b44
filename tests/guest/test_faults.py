# SPDX-License-Identifier: MIT
"""Which lines of a guest kernel's log fail a test."""

import pytest

from .faults import TROUBLE


@pytest.mark.parametrize("line, fails", [
    ("Oops: int3: 0000 [#1] PREEMPT SMP", True),
    ("int3: 0000 [#1] PREEMPT SMP", True),
    ("Oops: general protection fault", True),
    ("WARNING: CPU: 1", True),
    ("watchdog: BUG: soft lockup - CPU#1 stuck for 22s!", True),
    ("rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:", True),
    ("INFO: task rmmod:120 blocked for more than 60 seconds.", True),
    ("BUG: kernel NULL pointer dereference", True),
    ("Kernel panic - not syncing: Attempted to kill init!", True),
    ("oncpu: loading out-of-tree module taints kernel.", False),
    ("", False),
], ids=range(11))
def test_every_crash_and_hang_is_trouble(line, fails):
    assert bool(TROUBLE.search(f"[ 9.1] {line}\n")) == fails
