# SPDX-License-Identifier: MIT
"""The module on a kernel with lockdep, KASAN and checks for sleeping in atomic context.

Any report of theirs fails the guest. That kernel has no BPF, so the other provider is not run.
"""

import re

import pytest

from tests.harness import BUILD
from tests.oncpu import conformance

from . import Guest
from .test_guests import FULL_TABLE, SUITE, all_but_full_table, with_module

pytestmark = pytest.mark.debug_kernel

SERIES = "6.1-debug"


@pytest.fixture(scope="module")
def guest():
    with Guest(SERIES, preempt="full") as guest:
        yield guest
        # Lockdep turns itself off after its first report, or when it runs out of room.
        assert re.search(r"debug_locks: +1", guest.run("cat /proc/lockdep_stats").stdout)


@pytest.fixture(scope="module")
def results(guest):
    return with_module(guest, f"{SUITE} module {FULL_TABLE}")


def test_the_checks_are_on(guest):
    symbols = guest.run("grep -wE 'lock_acquire|kasan_report|__might_sleep' /proc/kallsyms").stdout
    assert len(symbols.splitlines()) == 3
    assert "__asan_load8" in guest.module.read_bytes().decode("latin-1")


@pytest.mark.parametrize("case", all_but_full_table("module"))
def test_module(results, case):
    conformance.check(results, case)


def test_a_member_that_wakes_itself_takes_its_lock_with_interrupts_off(guest):
    result = with_module(guest, ["/usr/bin/python3", "tests/guest/self_waker.py",
                                 BUILD / "liboncpu.so", BUILD / "kmod/wake_self/wake_self.ko"])
    assert result.returncode == 0, result.stderr
