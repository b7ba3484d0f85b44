# SPDX-License-Identifier: MIT
"""Works out how much stack the programs of a BPF object need, as Linux 6.1's verifier counts it.

Run as `python3 -m tests.arm64.bpf_stack OBJECT`, it prints each program's deepest chain of calls.
"""

import re
import struct
import sys
from dataclasses import dataclass, field
from pathlib import Path

from tests.harness import run

LIMIT = 512
_GRANULE = 32
_INSTRUCTION = struct.Struct("<BBhi")
_CALL, _MOVE, _ADD_CONSTANT = 0x85, 0xbf, 0x07
_LOAD_CLASS, _STORE_CLASSES = 1, (2, 3)
_FRAME_POINTER, _OWN_FUNCTION = 10, 1

Chain = list[tuple[str, int]]


@dataclass
class _Function:
    name: str
    depth: int = 0
    callees: set[int] = field(default_factory=set)  # by their offsets in .text


def _read(name: str, code: bytes, start: int, called: dict[int, int]) -> _Function:
    """`called` has the value of the symbol that the relocation at each offset names."""
    function, pointers = _Function(name), set()
    for index, (opcode, registers, offset, constant) in enumerate(_INSTRUCTION.iter_unpack(code)):
        target, source, at = registers & 15, registers >> 4, start + 8 * index
        if opcode == _CALL and source == _OWN_FUNCTION:
            function.callees.add(called.get(at, at) + 8 * (constant + 1))
        elif opcode == _MOVE and source == _FRAME_POINTER:
            pointers.add(target)
        elif opcode == _ADD_CONSTANT and target in pointers:
            pointers.remove(target)
            function.depth = max(function.depth, -constant)
        elif (opcode & 7 == _LOAD_CLASS and source == _FRAME_POINTER
              or opcode & 7 in _STORE_CLASSES and target == _FRAME_POINTER):
            function.depth = max(function.depth, -offset)
    return function


def total(chain: Chain) -> int:
    return sum(-(-max(depth, 1) // _GRANULE) * _GRANULE for _, depth in chain)


def deepest_chains(file: Path) -> dict[str, Chain]:
    """For each program, the functions on its deepest chain with the bytes that each one uses."""
    data, listing = file.read_bytes(), run(["readelf", "-SsrW", file]).stdout
    sections = {number: (name, int(offset, 16)) for number, name, offset in re.findall(
        r"\[ *(\d+)\] (\S+) +PROGBITS +\w+ (\w+)", listing)}
    called = {name: {int(at, 16): int(value, 16) for at, value in re.findall(
        r"^(\w{16}) +\w{15}a .* (\w{16}) ", rows, re.M)}
        for name, rows in re.findall(r"Relocation section '\.rel(\S+)'.*\n((?:.+\n)+)", listing)}
    programs, shared = [], {}
    for value, size, number, name in re.findall(r"(\w{16}) +(\w+) FUNC .* (\d+) (\w+)\n", listing):
        (section, offset), start = sections[number], int(value, 16)
        function = _read(name, data[offset + start:][:int(size, 0)], start, called.get(section, {}))
        if section == ".text":
            shared[start] = function
        else:
            programs.append(function)

    def deepest(function: _Function) -> Chain:
        below = [deepest(shared[callee]) for callee in function.callees]
        return [(function.name, function.depth), *max(below, key=total, default=[])]

    return {program.name: deepest(program) for program in programs}


if __name__ == "__main__":
    for chain in sorted(deepest_chains(Path(sys.argv[1])).values(), key=total):
        print(total(chain), *(f"{name}:{depth}" for name, depth in chain))
