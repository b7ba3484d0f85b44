# SPDX-License-Identifier: MIT
"""liboncpu's conformance suite with each provider, and pg_oncpu with the module."""

import contextlib
import os

import pytest

from tests.guest.test_guests import FULL_TABLE, all_but_full_table
from tests.harness import BUILD, run, scratch
from tests.oncpu import conformance
from tests.oncpu.server import client_environment, serving
from tests.pg_oncpu.hinted import Hinted, Provider
from tests.pg_oncpu.in_guest import check_decisions, check_holds

from .helper import check_waiter_sleeps


@contextlib.contextmanager
def module_loaded():
    run(["insmod", BUILD / "kmod/linux-6.1/oncpu.ko"])
    try:
        os.chmod("/dev/oncpu", 0o666)
        yield
    finally:
        run(["rmmod", "oncpu"])


@pytest.mark.parametrize("provider", ["module", "bpf"])
def test_conformance(provider):
    socket = scratch("oncpu") / "socket"
    with module_loaded() if provider == "module" else serving(socket):
        results = run([conformance.PROGRAM, provider, FULL_TABLE], check=False,
                      env=client_environment(socket), timeout=900)
    for case in all_but_full_table(provider):
        conformance.check(results, case)


def test_pg_oncpu_with_the_module(build):
    with module_loaded(), Hinted(build, Provider().env) as server:
        server.await_provider("module")
        check_waiter_sleeps(server)
        check_decisions(server)
        check_holds(server, "lwlock", "known_waits")
        check_holds(server, "content", "BufferContent")
