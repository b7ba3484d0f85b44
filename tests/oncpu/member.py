# SPDX-License-Identifier: MIT
"""A process that uses liboncpu.so as a backend would, driven through pipes.

Run as a program, in a guest, it checks that members move from the server to the module and stay.
"""

import ctypes
import multiprocessing
import os
import subprocess
import sys
import threading
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from tests.harness import BUILD, scratch, wait_until

from .server import serving

NONE, MODULE, BPF = range(3)
UNKNOWN, RUNNING, PREEMPTED, SLEEPING = range(4)


def _obey(pipe: Connection, socket: Path, token: bytes) -> None:
    os.environ["ONCPU_SOCKET"] = str(socket)
    library = ctypes.CDLL(str(BUILD / "liboncpu.so"))
    library.oncpu_open.restype = ctypes.c_void_p
    library.oncpu_self.restype = ctypes.c_uint64
    handle = ctypes.c_void_p(library.oncpu_open(token))
    while True:
        name, *arguments = pipe.recv()
        if name == "exec":
            os.execvp(arguments[0], arguments)
        first = [] if name == "ping" else [handle]
        rest = [value if isinstance(value, bytes) else ctypes.c_uint64(value)
                for value in arguments]
        pipe.send(getattr(library, f"oncpu_{name}")(*first, *rest))


def _obey_in_thread(*arguments: Any) -> None:
    thread = threading.Thread(target=_obey, args=arguments)
    thread.start()
    thread.join()


class Member:
    def __init__(self, socket: Path, token: bytes = b"sixteen bytes...", in_thread: bool = False):
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=_obey_in_thread if in_thread else _obey, args=(theirs, socket, token),
            daemon=True)
        self._process.start()
        theirs.close()

    def __enter__(self) -> "Member":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        self._process.kill()
        self._process.join()

    def call(self, name: str, *arguments: int | bytes) -> Any:
        """Calls oncpu_NAME there, with its handle first if it takes one."""
        self._pipe.send((name, *arguments))
        assert self._pipe.poll(60), f"oncpu_{name} blocked"
        return self._pipe.recv()

    def become(self, *command: str) -> None:
        self._pipe.send(("exec", *command))


def meet(first: Member, second: Member, provider: int) -> None:
    """Waits until, by calls that never block, both use that provider and one sees the other."""
    def met() -> bool:
        return all([member.call("join", 0) == 0 and member.call("provider") == provider
                    for member in (first, second)]
                   ) and first.call("state", second.call("self")) == SLEEPING

    wait_until(met, "two members to share a table")


def _move_to_module(module: str) -> None:
    socket = scratch("oncpu") / "socket"
    with Member(socket) as first, Member(socket) as second:
        with serving(socket):
            meet(first, second, BPF)
            subprocess.run(["insmod", module], check=True)
            meet(first, second, MODULE)
        meet(first, second, MODULE)


if __name__ == "__main__":
    _move_to_module(sys.argv[1])
