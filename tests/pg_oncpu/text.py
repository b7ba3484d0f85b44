# SPDX-License-Identifier: MIT
"""Reads the server's code, on disk and in memory, without the project's own analysis.

In these builds, the address of code is also its offset in the file.
"""

import functools
import platform
import re
from pathlib import Path
from typing import Container

from tests.binary.arm64 import branches
from tests.binary.tools import delay_functions
from tests.harness import Build, Cluster, run


@functools.cache
def symbol(build: Build, name: str) -> range:
    table = run(["nm", "-DS", build.postgres]).stdout
    [(start, size)] = re.findall(rf"^(\w+) (\w+) T {name}(?:@.*)?$", table, re.MULTILINE)
    return range(int(start, 16), int(start, 16) + int(size, 16))


def _leading_to(build: Build, targets: Container[int], jumps: bool) -> list[int]:
    code = build.postgres.read_bytes()
    if platform.machine() == "aarch64":
        return [at for at, target in branches(code, jumps) if target in targets]
    opcodes = b"[\xe8\xe9]" if jumps else b"\xe8"
    return [at for at in (call.end() for call in re.finditer(opcodes, code))
            if at + 4 + int.from_bytes(code[at:at + 4], "little", signed=True) in targets]


@functools.cache
def spin_displacements(build: Build) -> list[int]:
    """Where each call of perform_spin_delay, or of its part, has its last four bytes."""
    return _leading_to(build, delay_functions(Path(build.config["BINDIR"]) / "postgres"), False)


@functools.cache
def lwlock_displacements(build: Build) -> list[int]:
    """The same for the calls of the functions that take an LWLock, and the jumps to them."""
    names = ["LWLockAcquire"] + ["LockBufferInternal"] * (build.major >= 19)
    return _leading_to(build, {symbol(build, name).start for name in names}, True)


def displacements(build: Build) -> list[int]:
    return sorted(spin_displacements(build) + lwlock_displacements(build))


def mappings(pid: int) -> list[list[str]]:
    return [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]


def _differences(live: bytes, stored: bytes, start: int) -> dict[int, int]:
    """With no loop over the bytes, which would take minutes in an emulated guest."""
    mask = (int.from_bytes(live, "big") ^ int.from_bytes(stored, "big")).to_bytes(len(live), "big")
    return {start + found.start(): live[found.start()] for found in re.finditer(rb"[^\0]", mask)}


def changed_bytes(cluster: Cluster, pid: int) -> dict[int, int]:
    """The bytes of code that differ from the file, by their address."""
    code = cluster.build.postgres.read_bytes()
    changed: dict[int, int] = {}
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for span, rights, offset, *_, path in mappings(pid):
            if path != str(cluster.build.postgres) or "x" not in rights:
                continue
            start, end = (int(edge, 16) for edge in span.split("-"))
            memory.seek(start)
            for page in range(int(offset, 16), int(offset, 16) + end - start, 4096):
                if (live := memory.read(4096)) != code[page:page + 4096]:
                    changed |= _differences(live, code[page:page + 4096], page)
    return changed


def changed_calls(cluster: Cluster, pid: int) -> list[int]:
    """The displacements that differ from the file. Nothing else may, and no code is writable."""
    calls = {call + byte: call for call in displacements(cluster.build) for byte in range(4)}
    changed = changed_bytes(cluster, pid).keys()
    assert changed <= calls.keys(), changed - calls.keys()
    assert not [mapping for mapping in mappings(pid) if "wx" in mapping[1]]
    return sorted({calls[at] for at in changed})


def stopped_in(pid: int) -> Path:
    """The file of a stopped process's next instruction. Returns once it has left its CPU."""
    address = int(Path(f"/proc/{pid}/syscall").read_text().split()[-1], 16)
    return next(Path(path) for span, *_, path in mappings(pid)
                if address < int(span.partition("-")[2], 16))
