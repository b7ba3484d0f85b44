# SPDX-License-Identifier: MIT
"""What the analysis says of a file, and what binutils say of it."""

import bisect
import functools
import json
import re
from pathlib import Path
from typing import Any

from tests.harness import BUILD, CACHE, Build, publish, run, scratch
from tests.harness.paths import PREBUILT

from . import arm64
from .processor import IS_ARM64

DUMP = BUILD / "tests/binary-dump"
ARM64_QUICK, ARM64_SYSROOT = BUILD / "arm64-quick", CACHE / "arm64-sysroot"

_LOCKED_EXCHANGE = re.compile(rb"\xf0[\x40-\x4f]?\x86")
_CALLED = ("s_lock", "perform_spin_delay", "PGSemaphoreLock")
_ALSO_SHOWN = ("LWLockAcquire", "hash_search_with_hash_value", "update_spins_per_delay")
_SMALL_FILE = 1 << 20


@functools.cache
def _is_arm64(file: Path) -> bool:
    with open(file, "rb") as header:
        return header.read(20)[18:] == b"\xb7\0"


def _tool(file: Path, name: str) -> str:
    return f"aarch64-linux-gnu-{name}" if _is_arm64(file) else name


def emulated(program: Path) -> list[object]:
    """The command that runs a program of the cross build."""
    return ["qemu-aarch64", "-L", ARM64_SYSROOT, program]


@functools.cache
def analyse(what: str, file: Path, *roots: int) -> Any:
    is_foreign = _is_arm64(file) and not IS_ARM64
    dump = emulated(ARM64_QUICK / "tests/binary-dump") if is_foreign else [DUMP]
    return json.loads(run([*dump, what, file, *roots]).stdout)


@functools.cache
def build_fixture(compiler: str) -> Path:
    """`compiler` is its name and its options."""
    if PREBUILT:
        return publish(PREBUILT / "fixtures" / compiler)
    program = scratch("fixture") / "fixture"
    sources = sorted((Path(__file__).parent / "fixture").glob("*.c"))
    run([*compiler.split(), "-rdynamic", "-o", program, *sources])
    return program


@functools.cache
def symbols(file: Path, exported: bool = False) -> dict[str, int]:
    """Empty for a stripped file, unless only the exported ones are asked for."""
    lines = run([_tool(file, "nm"), "--defined-only", *(["-D"] if exported else []), file]).stdout
    return {name.partition("@")[0]: int(address, 16)
            for address, _, name in map(str.split, lines.splitlines())}


@functools.cache
def section_header(file: Path, name: str) -> tuple[int, int, int]:
    """Its address, offset and size."""
    found = re.search(rf"\] {re.escape(name)} +\w+ +(\w+) (\w+) (\w+)",
                      run(["readelf", "-SW", file]).stdout)
    assert found, f"{file} has no {name}"
    return int(found[1], 16), int(found[2], 16), int(found[3], 16)


@functools.cache
def _function_starts(file: Path) -> list[int]:
    text = run(["readelf", "--debug-dump=frames,no-follow-links", file]).stdout
    return sorted(int(start, 16) for start in re.findall(r" FDE .* pc=(\w+)\.\.", text))


def function_start(file: Path, address: int) -> int:
    starts = _function_starts(file)
    return starts[bisect.bisect_right(starts, address) - 1]


def delay_functions(file: Path) -> list[int]:
    """perform_spin_delay, and the part of it that link-time optimisation may have split off."""
    return [address for name, address in (symbols(file) or symbols(file, exported=True)).items()
            if name in ("perform_spin_delay", "perform_spin_delay.part.0")]


def _stubs(file: Path, name: str) -> list[int]:
    text = run([_tool(file, "objdump"), "-d", "-j.plt", "-j.plt.sec", "-j.plt.got", file]).stdout
    return [int(address, 16) for address in re.findall(rf"^(\w+) <{name}@plt>:", text, re.M)]


def _cut_down(file: Path) -> Path:
    """A copy in which the functions that have no part in locking are zeroes: objdump skips them."""
    data = file.read_bytes()
    address, offset, size = section_header(file, ".text")
    text = data[offset:offset + size]
    exports = symbols(file, exported=True)
    targets = {exports[name] - address for name in _CALLED}
    targets |= {place - address for place in (*delay_functions(file), *_stubs(file, "sem_wait"))}

    if _is_arm64(file):
        wanted = arm64.exchanges(text)
        wanted += [at for at, target in arm64.branches(text, True) if target in targets]
    else:
        wanted = [match.start() for match in _LOCKED_EXCHANGE.finditer(text)]
        wanted += [match.start() for match in re.finditer(rb"[\xe8\xe9](?=(....))", text, re.DOTALL)
                   if match.end() + 4 + int.from_bytes(match[1], "little", signed=True) in targets]
    wanted += [*targets, *(exports[name] - address for name in _ALSO_SHOWN)]

    starts = [start - address for start in _function_starts(file)] + [size]
    kept = bytearray(size)
    for index in {bisect.bisect_right(starts, place) for place in wanted}:
        kept[starts[index - 1]:starts[index]] = text[starts[index - 1]:starts[index]]
    copy = scratch("disassembly") / file.name
    copy.write_bytes(data[:offset] + kept + data[offset + size:])
    return copy


@functools.cache
def disassembly(file: Path) -> dict[int, str]:
    """objdump's instructions, by ascending address, for at least the functions that lock."""
    if file.stat().st_size > _SMALL_FILE:
        file = _cut_down(file)
    text = run([_tool(file, "objdump"), "-d", "--no-show-raw-insn", file]).stdout
    return {int(address, 16): " ".join(words.split())
            for address, words in re.findall(r"^ *(\w+):\t(.*)", text, re.MULTILINE)}


@functools.cache
def exchange_helpers(file: Path) -> set[int]:
    """The functions that arm64's compilers call to exchange 32 bits, if the processor can."""
    code = disassembly(file)
    return {function_start(file, address) for address, words in code.items()
            if re.fullmatch(r"swpal? w0, w0, \[x1\]", words) and code[address + 4] == "ret"
            and code[address - 4].startswith("cbz ")}


def calls_of(file: Path, name: str, how: str = "call|bl") -> list[int]:
    """`how` is a pattern for the instruction."""
    pattern = re.compile(rf"\b({how}) .*<{name}(@[@\w.]*|\.part\.0)?>")
    return [address for address, words in disassembly(file).items() if pattern.search(words)]


def least_mapped(build: Build) -> float:
    """The share of a packaged build's spinlock sites that must be mapped.

    In Debian unstable's 18, four loops over replication slots and WAL senders are left out too.
    """
    return 0.975 if build.name.startswith("sid-") else 0.98
