# SPDX-License-Identifier: MIT
"""Compares the section map with the exchanges and releases that a running program really makes.

The truth comes from objdump and from memory alone: a lock is held from an exchange that returns 0
until its byte is 0 again.
"""

import bisect
import collections
import operator
from pathlib import Path
from typing import Any, Optional

from .debugger import Debugger
from .processor import IP, IS_ARM64, SP, STUB_JUMP, Exchange
from .tools import analyse, disassembly, exchange_helpers, function_start

_START = operator.itemgetter("start")
_STEPS_AFTER_RELEASE = 6
_JUMP_BY_SLOT = int.from_bytes(STUB_JUMP, "little")
_ADDRESS_BITS = 2**48 - 1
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
        self._exchanges: dict[int, tuple[_File, Exchange, int]] = {}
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
        helpers = exchange_helpers(file.path)
        instructions = list(disassembly(file.path).items())
        for (address, words), (following, _) in zip(instructions, instructions[1:]):
            # A helper's own exchange is met on the way through a call of it.
            if helpers and function_start(file.path, address) in helpers:
                continue
            if exchange := Exchange.parse(words, helpers):
                self._exchanges[file.bias + address] = file, exchange, file.bias + following
            if exchange or _covering(file.map["ranges"], address):
                self._debugger.add_breakpoint(file.bias + address)

    def _file_at(self, address: int) -> Optional[_File]:
        return next((file for file in self._files if address in file.code), None)

    def _claim(self) -> tuple[Optional[int], str]:
        """The lock that the map says is held, and how it tells."""
        debugger, registers = self._debugger, self._debugger.registers
        file = self._file_at(registers[IP])
        if file and (row := _covering(file.map["ranges"], registers[IP] - file.bias)):
            if row["won_if_zero"] and registers[row["won_if_zero"]] & 0xff:
                return None, "lost"
            how = "conditional" if row["conditional"] else "range"
            return debugger.evaluate(row["lock"], file.bias), how

        for depth in range(_MAX_DEPTH):
            frame = file and _covering(file.frames, registers[IP] - file.bias - bool(depth))
            if not frame:
                break
            top = registers[frame["register"]] + frame["offset"]
            registers = registers | {name: debugger.read(top + offset)
                                     for name, offset in frame["saved"].items() if offset}
            following = registers["x30"] & _ADDRESS_BITS if IS_ARM64 else debugger.read(top - 8)
            registers |= {SP: top, IP: following}
            file = self._file_at(registers[IP])
            if file and (call := file.calls.get(registers[IP] - file.bias)):
                how = "conditional" if call["conditional"] else "unwound"
                return debugger.evaluate(call["lock"], file.bias, registers), how
        return None, "nothing"

    def _where(self) -> str:
        address = self._debugger.registers[IP]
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
        _, exchange, following = self._exchanges[debugger.registers[IP]]
        lock = exchange.lock(debugger.registers, following)
        if lose:
            debugger.set_registers(**{IP: following, exchange.outcome: 1})
            return None
        was_free = not debugger.read(lock, 1)
        while debugger.step() and debugger.registers[IP] != following:
            self._compare(lock if was_free and debugger.read(lock, 1) else None, True)
        return None if debugger.registers[exchange.outcome] & 0xff else lock

    def _follow(self, lose: bool) -> None:
        debugger = self._debugger
        home = self._exchanges[debugger.registers[IP]][0]
        self.followed.add((home.path, debugger.registers[IP] - home.bias))
        held, last, whole = self._attempt(lose), home, True
        from_stub = False
        for _ in range(_MAX_STEPS):
            # As a tracer does, cover whatever a section turns out to call through the GOT.
            file = self._file_at(debugger.registers[IP])
            if file and (file not in (home, last) or from_stub):
                if not _covering(file.frames, debugger.registers[IP] - file.bias):
                    file.add_frames(debugger.registers[IP] - file.bias)
            last = file or last
            from_stub = debugger.read(debugger.registers[IP], len(STUB_JUMP)) == _JUMP_BY_SLOT
            whole &= not (file and file.is_partly_mapped(debugger.registers[IP]))
            self._compare(held, whole and bool(file))
            if debugger.registers[IP] in self._exchanges and not held:
                held = self._attempt(lose=False)
            elif not debugger.step() or (held and not debugger.read(held, 1)):
                break
        for _ in range(_STEPS_AFTER_RELEASE):
            self._compare(None, True)
            if debugger.registers[IP] in self._exchanges or not debugger.step():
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
            address = debugger.registers[IP]
            self._hits[address] += 1
            if self._hits[address] == self._visits:
                debugger.remove_breakpoint(address)
            if address in self._exchanges:
                if self._wanted or len(self._files) <= 2:
                    self._load_files()
                self._follow(lose=self._hits[address] % 2 == 1)
            else:
                self._check_alone()
