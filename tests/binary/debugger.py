# SPDX-License-Identifier: MIT
"""Runs a program of our own under ptrace."""

import ctypes
import os
import signal
import subprocess
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence

from tests.harness import scratch, spawn, stop

from .processor import BREAKPOINT, BREAKPOINT_ADVANCE, IP, REGISTERS, Registers

_CONT, _SINGLESTEP, _GETREGSET, _SETREGSET, _SEIZE = 7, 9, 0x4204, 0x4205, 0x4206
_DETACH, _INTERRUPT, _GENERAL_REGISTERS = 17, 0x4207, 1
_TRACEEXEC, _EXITKILL, _EVENT_EXEC = 0x10, 0x100000, 4
_Registers = ctypes.c_uint64 * len(REGISTERS)
_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p]


class Debugger:
    """The program is stopped between calls, at first just after its exec."""

    def __init__(self, command: Sequence[object], text: str = "",
                 env: Optional[Mapping[str, str]] = None):
        """`text` is the program's standard input."""
        self._log = scratch("debugger") / "log"
        with open(self._log, "wb") as log:
            self._process = spawn(["sh", "-c", 'echo; read go; exec "$@" >&2', "sh", *command],
                                  unprivileged=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                  stderr=log, env={**(env or os.environ), "LD_BIND_NOW": "1"})
        assert self._process.stdin and self._process.stdout
        self.pid = self._process.pid
        self.exit_status: Optional[int] = None
        self.registers: Registers = {}
        self._breakpoints: dict[int, bytes] = {}

        self._process.stdout.readline()
        self._ptrace(_SEIZE, _TRACEEXEC | _EXITKILL)
        self._process.stdin.write("\n" + text)
        self._process.stdin.close()
        while (status := os.waitpid(self.pid, 0)[1]) >> 16 != _EVENT_EXEC:
            self._ptrace(_CONT, os.WSTOPSIG(status))
        self._memory = os.open(f"/proc/{self.pid}/mem", os.O_RDWR)
        self._fetch()

    def __enter__(self) -> "Debugger":
        return self

    def __exit__(self, *_: object) -> None:
        print(self.log()[-2000:])
        os.close(self._memory)
        if self.exit_status is None:
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        stop(self._process)

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def _ptrace(self, request: int, data: Any, address: int = 0) -> None:
        if _libc.ptrace(request, self.pid, address, data):
            raise OSError(ctypes.get_errno(), "ptrace")

    def _transfer(self, request: int, words: Any) -> None:
        place = (ctypes.c_uint64 * 2)(ctypes.addressof(words), ctypes.sizeof(words))
        self._ptrace(request, place, _GENERAL_REGISTERS)

    def _fetch(self) -> None:
        words = _Registers()
        self._transfer(_GETREGSET, words)
        self.registers = dict(zip(REGISTERS, words))

    def set_registers(self, **values: int) -> None:
        self.registers = self.registers | values
        self._transfer(_SETREGSET, _Registers(*self.registers.values()))

    def read(self, address: int, size: int = 8) -> int:
        return int.from_bytes(os.pread(self._memory, size, address), "little")

    def write(self, address: int, value: int, size: int = 8) -> None:
        os.pwrite(self._memory, value.to_bytes(size, "little"), address)

    def mappings(self) -> list[tuple[Path, int, range]]:
        """Each file with code: its path, its load bias and the addresses of the code."""
        found, starts = [], dict[str, int]()
        for line in Path(f"/proc/{self.pid}/maps").read_text().splitlines():
            span, permissions, *_, path = line.split(maxsplit=5)
            start, end = (int(word, 16) for word in span.split("-"))
            first = starts.setdefault(path, start)
            if "x" in permissions and path.startswith("/"):
                is_fixed = self.read(first + 16, 2) == 2  # e_type is ET_EXEC
                found.append((Path(path), 0 if is_fixed else first, range(start, end)))
        return found

    def add_breakpoint(self, address: int) -> None:
        if address not in self._breakpoints:
            self._breakpoints[address] = os.pread(self._memory, len(BREAKPOINT), address)
            os.pwrite(self._memory, BREAKPOINT, address)

    def remove_breakpoint(self, address: int) -> None:
        os.pwrite(self._memory, self._breakpoints.pop(address), address)

    def _resume(self, request: int) -> bool:
        """Other signals are passed on when running freely, and dropped when stepping."""
        pending = 0
        while True:
            self._ptrace(request, pending)
            status = os.waitpid(self.pid, 0)[1]
            if not os.WIFSTOPPED(status):
                self.exit_status = os.waitstatus_to_exitcode(status)
                return False
            pending = os.WSTOPSIG(status)
            if pending == signal.SIGTRAP:
                self._fetch()
                return True
            assert pending not in (signal.SIGSEGV, signal.SIGILL), self.registers
            if request == _SINGLESTEP:
                pending = 0

    def step(self) -> bool:
        """False once the program has ended."""
        address = self.registers[IP]
        if address not in self._breakpoints:
            return self._resume(_SINGLESTEP)
        os.pwrite(self._memory, self._breakpoints[address], address)
        if alive := self._resume(_SINGLESTEP):
            os.pwrite(self._memory, BREAKPOINT, address)
        return alive

    def run(self) -> bool:
        """To the next breakpoint, which may be the one that it stands on."""
        if alive := self._resume(_CONT):
            self.set_registers(**{IP: self.registers[IP] - BREAKPOINT_ADVANCE})
        return alive

    def evaluate(self, rule: Any, bias: int, registers: Optional[Registers] = None) -> int:
        """Applies a rule as struct oncpu_rule defines it."""
        registers = registers or self.registers
        value: int = (registers[rule["base"]] if rule["base"] else bias) + rule["displacement"]
        if rule["load"]:
            value = self.read(value)
        if rule["index"]:
            value += registers[rule["index"]] * rule["scale"]
        return int(value + rule["offset"]) % 2**64


class Attached(Debugger):
    """A process of ours that is running already, and goes on at the end of a `with`."""

    def __init__(self, pid: int):
        self.pid, self.exit_status, self._breakpoints = pid, None, {}
        self._ptrace(_SEIZE, 0)
        self._ptrace(_INTERRUPT, 0)
        os.waitpid(pid, 0)
        self._memory = os.open(f"/proc/{pid}/mem", os.O_RDWR)
        self._fetch()

    def __exit__(self, *_: object) -> None:
        os.close(self._memory)
        self._ptrace(_DETACH, 0)
