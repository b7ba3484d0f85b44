# SPDX-License-Identifier: MIT
"""Stops a holder inside the compiler's atomics helper, just after its exchange."""

import contextlib
from typing import Iterator

from tests.binary.debugger import Attached
from tests.binary.tools import disassembly, exchange_helpers, function_start
from tests.pg_oncpu.hinted import Hinted
from tests.trace.stage import CUE_HOLDING, Lock, Stage


@contextlib.contextmanager
def stopped_in_helper(stage: Stage, lock: Lock) -> Iterator[None]:
    """The helper has a return for each kind of processor, and both get a breakpoint."""
    library = stage.build.pkglibdir / "known_waits.so"
    with Attached(stage.holder.pid) as debugger:
        [bias] = {bias for path, bias, _ in debugger.mappings() if path.name == library.name}
        returns = [bias + address for address, words in disassembly(library).items()
                   if words == "ret" and function_start(library, address)
                   in exchange_helpers(library)]
        for address in returns:
            debugger.add_breakpoint(address)
        stage.holder.send(f"SELECT hold({lock}, 'sleeping')")
        assert debugger.run() and debugger.registers["pc"] in returns
        for address in returns:
            debugger.remove_breakpoint(address)
        assert debugger.read(lock.address, 4) == 1
        yield
    stage.await_cue(stage.holder, CUE_HOLDING)
    stage.let_go(stage.holder)
    stage.holder.receive()


def check_waiter_sleeps(server: Hinted) -> None:
    """Only a provider that found the holder can have pg_oncpu await it."""
    lock = server.lock("spinlock")
    with server.decisions() as moved:
        with stopped_in_helper(server, lock):
            server.start_waiting(lock)
        server.seen()
    assert moved["awaits"] and not moved["stock_waits"], moved
