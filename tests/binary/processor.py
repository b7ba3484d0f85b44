# SPDX-License-Identifier: MIT
"""What the debugger and the section oracle know of the processor that they run on."""

import platform
import re
from typing import Optional

IS_ARM64 = platform.machine() == "aarch64"

Registers = dict[str, int]

if IS_ARM64:
    REGISTERS = [*(f"x{number}" for number in range(31)), "sp", "pc", "pstate"]
    IP, SP = "pc", "sp"
    # A breakpoint, and how far past it the program stops.
    BREAKPOINT, BREAKPOINT_ADVANCE = bytes.fromhex("000020d4"), 0
    # How the last instruction of a PLT stub starts.
    STUB_JUMP = bytes.fromhex("20021fd6")
else:
    REGISTERS = ("r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags"
                 " rsp ss fs_base gs_base ds es fs gs").split()
    IP, SP = "rip", "rsp"
    BREAKPOINT, BREAKPOINT_ADVANCE = b"\xcc", 1
    STUB_JUMP = b"\xff\x25"

_XCHG = re.compile(r"lock xchg %(\w+),(-?0x\w+)?\(%(\w+)(?:,%(\w+),(\d))?\)")
_SWP = re.compile(r"swpa?l? w\d+, w(\d+), \[(\w+)\]")
_FULL_REGISTER = {"al": "rax", "bl": "rbx", "cl": "rcx", "dl": "rdx", "sil": "rsi", "dil": "rdi",
                  "bpl": "rbp", **{f"r{number}b": f"r{number}" for number in range(8, 16)}}


class Exchange:
    """An instruction that tries a spinlock, or on arm64 the call of a helper that does."""

    def __init__(self, outcome: str, base: str, offset: int = 0, index: Optional[str] = None,
                 scale: int = 0):
        self.outcome = outcome
        self._base, self._offset, self._index, self._scale = base, offset, index, scale

    @staticmethod
    def parse(words: str, helpers: set[int]) -> Optional["Exchange"]:
        """`words` are objdump's."""
        if found := _XCHG.match(words):
            register, offset, base, index, scale = found.groups()
            return Exchange(_FULL_REGISTER[register], base, int(offset or "0", 16), index,
                            int(scale or 0))
        if found := _SWP.match(words):
            return Exchange(f"x{found[1]}", found[2])
        if words.startswith("bl ") and int(words.split()[1], 16) in helpers:
            return Exchange("x0", "x1")
        return None

    def lock(self, registers: Registers, following: int) -> int:
        base = following if self._base == IP else registers[self._base]
        index = registers[self._index] * self._scale if self._index else 0
        return (base + self._offset + index) % 2**64
