# SPDX-License-Identifier: MIT
"""Runs in a guest: a server picks up the module, and spins or sleeps as its table says."""

import os
import sys
from pathlib import Path

from tests.harness import Build, run, wait_until
from tests.trace.scheduling import stopped

from .hinted import Hinted, Provider


def check_decisions(server: Hinted) -> None:
    moved = server.wait_for_stopped_holder()
    assert moved["awaits"] and not moved["stock_waits"], moved
    # Once continued, an emulated holder may be too slow for the waiter's spins.
    assert moved["spins"] or not moved["back_offs"], moved

    def contend(holder_cpu: int, waiter_cpu: int, decision: str) -> None:
        os.sched_setaffinity(server.holder.pid, [holder_cpu])
        os.sched_setaffinity(server.waiter.pid, [waiter_cpu])

        def is_taken() -> bool:
            with server.decisions() as moved:
                server.contend(server.lock("spinlock", 0), manner="running")
            return moved[decision] > 0

        wait_until(is_taken, f"{decision} for a holder on CPU {holder_cpu}")

    contend(0, 1, "spins")
    # The waiter can run only while the holder is preempted, and hands the CPU back to it.
    contend(0, 0, "yields")


def check_holds(server: Hinted, kind: str, tranche: str) -> None:
    lock = server.lock(kind)
    with server.contenders(tranche) as moved:
        with server.held(lock, "shared"), stopped(server.holder.pid):
            server.await_off_cpu(server.holder)
            server.start_waiting(lock)
        server.seen()
    assert +moved == {"off_cpu": 1}, moved


def main(pg_config: str, built: str, module: str) -> None:
    build = Build("guest", Path(pg_config))
    with Hinted(build, Provider().env, built=Path(built)) as server:
        assert server.stats()["provider"] == "none"
        run(["insmod", module])
        os.chmod("/dev/oncpu", 0o666)
        server.await_provider("module")
        check_decisions(server)
        check_holds(server, "lwlock", "known_waits")
        check_holds(server, "content", "BufferContent")


if __name__ == "__main__":
    main(*sys.argv[1:])
