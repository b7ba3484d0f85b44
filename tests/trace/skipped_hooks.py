# SPDX-License-Identifier: MIT
"""Has the kernel skip a BPF program for good, as it otherwise does only now and then.

From Linux 7.0, a tracepoint's program can be preempted. Until it goes on, the kernel skips that
program for every other task on the CPU.
"""

import os
from pathlib import Path

from tests.binary.debugger import Attached

_SYSCALL, _CLOSE = b"\x0f\x05", 3


def skip_hook(pid: int, tracepoint: str) -> None:
    """Makes a process of ours close its link to a tracepoint. It is for x86-64."""
    [link] = [int(path.name) for path in Path(f"/proc/{pid}/fd").iterdir()
              if _is_link(path, tracepoint)]
    with Attached(pid) as debugger, open(f"/proc/{pid}/mem", "rb") as memory:
        saved = debugger.registers
        [code] = [code for path, _, code in debugger.mappings() if path.name == "libc.so.6"]
        place = code.start + os.pread(memory.fileno(), len(code), code.start).index(_SYSCALL)
        debugger.set_registers(rip=place, rax=_CLOSE, rdi=link, orig_rax=2**64 - 1)
        assert debugger.step() and debugger.registers["rax"] == 0
        debugger.set_registers(**saved)


def _is_link(descriptor: Path, tracepoint: str) -> bool:
    try:
        return tracepoint in (descriptor.parent.with_name("fdinfo") / descriptor.name
                              ).read_text().split()
    except FileNotFoundError:
        return False
