# SPDX-License-Identifier: MIT
"""Compares the section map with the exchanges and releases that a running program really makes.

The truth comes from objdump and from memory alone: a lock is held from an exchange that returns 0
until its byte is 0 again.
"""

import bisect
import collections
import operator
import re
from pathlib import Path
from typing import Any, Optional

from .debugger import Debugger
from .tools import analyse, disassembly, function_start

_EXCHANGE = re.compile(r"lock xchg %(\w+),(-?0x\w+)?\(%(\w+)(?:,%(\w+),(\d))?\)")
_FULL_REGISTER = {"al": "rax", "bl": "rbx", "cl": "rcx", "dl": "rdx", "sil": "rsi", "dil": "rdi",
                  "bpl": "rbp", **{f"r{number}b": f"r{number}" for number in range(8, 16)}}
_START = operator.itemgetter("start")
_STEPS_AFTER_RELEASE = 6
_JUMP_BY_SLOT = 0x25ff
_MAX_STEPS = 20000
_MAX_DEPTH = 6


def _covering(rows: list[Any], address: int) -> Any:
    index = bisect.bisect_right(rows, address, key=_START) - 1
    return rows[index] if index >= 0 and address < rows[index]["end"] else None


class _File:
    def __init__(self, path: Path, bias: int, code: range, has_locks: bool):
        self.path, self.bias, self.code = path, bias, code
        self.map = analyse("sections", path) if has_locks else collections.defaultdict(list)
        self._unmapped = [site["address"] for site in self.map["sites"] if not site["mapped"]]
        self.calls = {call["return_address"]: call for call in self.map["calls"]}
        self.frames: list[Any] = []
        self.add_frames(*{call["callee"] for call in self.calls.values()} - {0})

    def is_partly_mapped(self, address: int) -> bool:
        return any(function_start(self.path, site) == function_start(self.path, address - self.bias)
                   for site in self._unmapped)

    def add_frames(self, *roots: int) -> None:
        if roots:
            self.frames += analyse("frames", self.path, *roots)["ranges"]
            self.frames.sort(key=_START)


class SectionOracle:
    """Steps through each section `visits` times, and makes every other exchange lose."""

    def __init__(self, debugger: Debugger, files: list[Path], visits: int = 2):
        self._debugger = debugger
        self._wanted = {file.resolve() for file in files}
        self._visits = visits
        self._files: list[_File] = []
        self._exchanges: dict[int, tuple[_File, re.Match[str], int]] = {}
        self._hits: collections.Counter[int] = collections.Counter()

        self.wrong: list[str] = []  # a lock was named that was not held
        self.missed: list[str] = []  # none was named, though the map claims the whole function
        self.seen: collections.Counter[str] = collections.Counter()
        self.followed: set[tuple[Path, int]] = set()

    def _load_files(self) -> None:
        known = {file.path for file in self._files}
        for path, bias, code in self._debugger.mappings():
            if path not in known:
                self._files.append(_File(path, bias, code, path in self._wanted))
                if path in self._wanted:
                    self._wanted.remove(path)
                    self._watch(self._files[-1])

    def _watch(self, file: _File) -> None:
        instructions = list(disassembly(file.path).items())
        for (address, words), (following, _) in zip(instructions, instructions[1:]):
            if exchange := _EXCHANGE.match(words):
                self._exchanges[file.bias + address] = file, exchange, file.bias + following
            if exchange or _covering(file.map["ranges"], address):
                self._debugger.add_breakpoint(file.bias + address)

    def _file_at(self, address: int) -> Optional[_File]:
        return next((file for file in self._files if address in file.code), None)

    def _claim(self) -> tuple[Optional[int], str]:
        """The lock that the map says is held, and how it tells."""
        debugger, registers = self._debugger, self._debugger.registers
        file = self._file_at(registers["rip"])
        if file and (row := _covering(file.map["ranges"], registers["rip"] - file.bias)):
            if row["won_if_zero"] and registers[row["won_if_zero"]] & 0xff:
                return None, "lost"
            how = "conditional" if row["conditional"] else "range"
            return debugger.evaluate(row["lock"], file.bias), how

        for depth in range(_MAX_DEPTH):
            frame = file and _covering(file.frames, registers["rip"] - file.bias - bool(depth))
            if not frame:
                break
            top = registers[frame["register"]] + frame["offset"]
            registers = registers | {name: debugger.read(top + offset)
                                     for name, offset in frame["saved"].items() if offset}
            registers |= {"rsp": top, "rip": debugger.read(top - 8)}
            file = self._file_at(registers["rip"])
            if file and (call := file.calls.get(registers["rip"] - file.bias)):
                how = "conditional" if call["conditional"] else "unwound"
                return debugger.evaluate(call["lock"], file.bias, registers), how
        return None, "nothing"

    def _where(self) -> str:
        address = self._debugger.registers["rip"]
        file = self._file_at(address)
        return f"{file.path.name}+{address - file.bias:#x}" if file else f"{address:#x}"

    def _compare(self, held: Optional[int], whole: bool) -> None:
        lock, how = self._claim()
        if lock == held:
            self.seen[how] += 1
        elif lock is None:
            if whole:
                self.missed.append(self._where())
        elif how != "conditional" or held or self._debugger.read(lock, 1):
            self.wrong.append(self._where())

    def _attempt(self, lose: bool) -> Optional[int]:
        """Runs an exchange, or only pretends that it found the lock taken. The lock, if won."""
        debugger = self._debugger
        _, exchange, following = self._exchanges[debugger.registers["rip"]]
        register, offset, base, index, scale = exchange.groups()
        lock = (following if base == "rip" else debugger.registers[base]) + int(offset or "0", 16)
        lock += debugger.registers[index] * int(scale) if index else 0
        if lose:
            debugger.set_registers(rip=following)
        else:
            debugger.step()
        return None if debugger.registers[_FULL_REGISTER[register]] & 0xff else lock % 2**64

    def _follow(self, lose: bool) -> None:
        debugger = self._debugger
        home = self._exchanges[debugger.registers["rip"]][0]
        self.followed.add((home.path, debugger.registers["rip"] - home.bias))
        held, last, whole = self._attempt(lose), home, True
        from_stub = False
        for _ in range(_MAX_STEPS):
            # As a tracer does, cover whatever a section turns out to call through the GOT.
            file = self._file_at(debugger.registers["rip"])
            if file and (file not in (home, last) or from_stub):
                if not _covering(file.frames, debugger.registers["rip"] - file.bias):
                    file.add_frames(debugger.registers["rip"] - file.bias)
            last = file or last
            from_stub = debugger.read(debugger.registers["rip"], 2) == _JUMP_BY_SLOT
            whole &= not (file and file.is_partly_mapped(debugger.registers["rip"]))
            self._compare(held, whole and bool(file))
            if debugger.registers["rip"] in self._exchanges and not held:
                held = self._attempt(lose=False)
            elif not debugger.step() or (held and not debugger.read(held, 1)):
                break
        for _ in range(_STEPS_AFTER_RELEASE):
            self._compare(None, True)
            if debugger.registers["rip"] in self._exchanges or not debugger.step():
                break

    def _check_alone(self) -> None:
        """Whichever way the program came into a range, the lock that it names must be taken."""
        lock, how = self._claim()
        if how == "range" and lock and self._debugger.read(lock, 1) != 1:
            self.wrong.append(self._where())
        self._debugger.step()

    def run(self) -> None:
        debugger = self._debugger
        self._load_files()
        while debugger.exit_status is None and debugger.run():
            address = debugger.registers["rip"]
            self._hits[address] += 1
            if self._hits[address] == self._visits:
                debugger.remove_breakpoint(address)
            if address in self._exchanges:
                if self._wanted or len(self._files) <= 2:
                    self._load_files()
                self._follow(lose=self._hits[address] % 2 == 1)
            else:
                self._check_alone()
