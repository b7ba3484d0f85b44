# SPDX-License-Identifier: MIT
"""Files that are foreign, truncated or damaged get an error or an empty answer, never a crash."""

import json
import random
import struct

import pytest

from tests.harness import run

from .tools import DUMP, analyse, build_fixture, calls_of, section_header, symbols

ANALYSES = ("plan", "statics", "sections", "frames")


@pytest.fixture
def program():
    return build_fixture("clang -O2 -pie -fPIE")


def patched(data, offset, layout, value):
    copy = bytearray(data)
    struct.pack_into(layout, copy, offset, value)
    return copy


@pytest.mark.parametrize("damage, message", [
    (lambda data: b"", "is not an ELF file"),
    (lambda data: b"#!/bin/sh\n" * 20, "is not an ELF file"),
    (lambda data: data[:40], "is not an ELF file"),
    (lambda data: data[:len(data) // 2], "is truncated or damaged"),
    (lambda data: data[:-100], "is truncated or damaged"),
    (lambda data: patched(data, 4, "B", 1), "is not built for"),
    (lambda data: patched(data, 18, "<H", 243), "is not built for"),
    (lambda data: patched(data, 16, "<H", 1), "is neither an executable nor a shared library"),
    (lambda data: patched(data, 32, "<Q", 2**63), "is truncated or damaged"),
    (lambda data: patched(data, 60, "<H", 0), "has no usable section headers"),
], ids=["empty", "script", "header-cut", "half", "tail-cut", "32-bit", "risc-v", "object",
        "segments-beyond-end", "no-sections"])
def test_refused(program, tmp_path, damage, message):
    file = tmp_path / "postgres"
    file.write_bytes(damage(program.read_bytes()))
    result = run([DUMP, "plan", file], check=False)
    assert result.returncode == 1
    assert result.stderr.startswith(f"{file} {message}")


def test_refuses_what_is_not_a_small_regular_file(tmp_path):
    assert "is not a regular file" in run([DUMP, "plan", tmp_path], check=False).stderr
    with open(tmp_path / "sparse", "wb") as file:
        file.truncate(1 << 31)
    assert "is larger than 1 GB" in run([DUMP, "plan", tmp_path / "sparse"], check=False).stderr


def test_another_program_has_nothing_and_says_why():
    plan = analyse("plan", DUMP)
    assert len(plan["problems"]) == 4 and not plan["sleeps"] and not plan["spin"]["callers"]
    assert not any(analyse("statics", DUMP)["addresses"].values())
    assert analyse("sections", DUMP) == {"ranges": [], "calls": [], "sites": [], "mapped": 0}


def test_without_unwind_tables_sites_are_counted_but_not_mapped():
    program = build_fixture("gcc -O1 -fno-asynchronous-unwind-tables")
    found = analyse("sections", program)
    assert len(found["sites"]) == len(calls_of(program, "s_lock")) > 0
    assert not found["mapped"] and not found["ranges"]
    assert "spin" in analyse("plan", program)["problems"]


@pytest.mark.parametrize("part", ["headers", ".text", ".rodata", ".dynsym", ".rela.plt",
                                  ".eh_frame", ".eh_frame_hdr"])
def test_survives_random_damage(program, tmp_path, part):
    data, chance = program.read_bytes(), random.Random(part)
    if part == "headers":
        places = [*range(24, 800), *range(struct.unpack_from("<Q", data, 40)[0], len(data))]
    else:
        _, offset, size = section_header(program, part)
        places = range(offset, offset + size)
    for _ in range(3):
        damaged = bytearray(data)
        for place in chance.sample(places, 12):
            damaged[place] = chance.choice([0, 0xff, chance.randrange(256)])
        (tmp_path / "damaged").write_bytes(damaged)
        for what in ANALYSES:
            result = run([DUMP, what, tmp_path / "damaged"], check=False)
            assert result.returncode in (0, 1), what
            assert result.stderr if result.returncode else json.loads(result.stdout)


def assembled(folder, body, after=""):
    """A library with the function `sound`, and one that has `body` before it calls s_lock."""
    (folder / "odd.s").write_text(f"""
        .globl sound; .type sound, @function
        sound: .cfi_startproc; ret; .cfi_endproc
        odd: .cfi_startproc; {body}; call s_lock@PLT; ret; .cfi_endproc
        {after}
        .section .note.GNU-stack, "", @progbits\n""")
    run(["gcc", "-shared", "-nostdlib", "-Wl,-Bsymbolic", "-o", folder / "odd", folder / "odd.s"])
    return folder / "odd"


@pytest.mark.parametrize("body, is_read", [
    (".cfi_undefined 125", True),
    (".cfi_undefined 10000000", False),
    (".rept 10; .cfi_remember_state; .endr", True),
    (".rept 100000; .cfi_remember_state; .endr", False),
], ids=["register", "huge-register", "states", "endless-states"])
def test_unwind_rules_that_would_exhaust_memory_are_not_read(tmp_path, body, is_read):
    assert bool(analyse("frames", assembled(tmp_path, body))["ranges"]) == is_read


def test_unwind_rules_are_not_sought_outside_their_section(program, tmp_path):
    """libdw would read the whole file for that, and libelf would then leak its tables."""
    (tmp_path / "renamed").write_bytes(program.read_bytes().replace(b".eh_frame\0", b".ex_frame\0"))
    start = symbols(program)["busy_callee"]
    assert [any(row["start"] == start for row in analyse("frames", file, start)["ranges"])
            for file in (program, tmp_path / "renamed")] == [True, False]


def test_searching_a_vast_symbol_table_counts_as_work(tmp_path):
    exports = "\n".join(f".globl s{number}; s{number}:" for number in range(140000))
    library = assembled(tmp_path, ".rept 5000; {disp32} jz sound; .endr", exports)
    [site] = analyse("sections", library)["sites"]
    # A site in a function that was given up on is named by its call's last byte.
    assert site["address"] == symbols(library)["odd"] + 5000 * 6 + 4
