# SPDX-License-Identifier: MIT
"""The arm64 decoder, against what objdump makes of the same words."""

import re

import pytest

from tests.binary.tools import ARM64_QUICK, emulated, section_header
from tests.harness import run, scratch

from .cross import LIBC, POSTGRES, needs_cross_build

pytestmark = [pytest.mark.live, needs_cross_build]

KINDS = {"call": r"blr?(a[ab]z?)?", "jump": r"b|br(a[ab]z?)?", "branch": r"b\.\w+|[ct]bn?z",
         "return": r"ret(a[ab])?", "trap": r"brk|udf|hlt"}
SETS_FLAGS = r"cm[pn]|tst|f?ccm[pn]e?|fcmpe?|(add|sub|and|bic|neg|adc|sbc|ngc)s|blr?|udf"
WRITES_NO_OPERAND = r"st(?!l?x).*|cm[pn]|tst|ccm[pn]|prfu?m|[ct]bn?z|b.?r.*|br|ret.*|dc|ic|msr"
CALL_WRITES = {*range(19), 30}
ACCESS = re.compile(r" \[(\w+)(?:, #(-?\d+))?[^]]*\](!|, #(-?\d+)|, x\d+)?$")


def number_of(operand):
    found = re.fullmatch(r"[xw](\d+)|w?sp", operand)
    return found and int(found[1] or 31)


def registers_written(name, operands):
    if re.fullmatch(KINDS["call"], name):
        return CALL_WRITES
    if name == "svc":
        return {0}
    if re.fullmatch(WRITES_NO_OPERAND, name):
        chosen = []
    elif re.match(r"swp|ld(add|clr|eor|set)", name):
        chosen = operands[1:2]
    else:
        chosen = operands[:2 if re.match(r"ld(a?x|n)?p", name) else 1]
    return set(map(number_of, chosen)) - {None}


def expected(name, text):
    operands = text.split(", ")
    kind = next((kind for kind, names in KINDS.items() if re.fullmatch(names, name)), "plain")
    if re.match(r"swpa?l? w\d+, w\d+", f"{name} {text}"):
        kind = "exchange"
    is_direct = kind in ("call", "jump", "branch") and operands[-1].startswith("0x")
    writes, access = registers_written(name, operands), []
    if (found := ACCESS.search(f" {text}")) and not name.startswith("prf"):
        base, offset = number_of(found[1]), int(found[2] or 0)
        stores = not re.match(r"ld(?!add|clr|eor|set)", name)
        is_list = text.startswith("{")
        access = [stores, base, offset, offset if found[3] == "!" else int(found[4] or 0)]
        access[3] *= not is_list
        writes |= {base} if found[3] else set()
    return [kind, int(operands[-1], 16) if is_direct else 0, not re.fullmatch(SETS_FLAGS, name),
            sum(1 << number for number in writes), *access]


def sample_of(file):
    """One word for each combination of the fields that are not just registers or long numbers."""
    _, offset, size = section_header(file, ".text")
    words = set(memoryview(file.read_bytes()[offset:offset + size]).cast("I"))
    return {(word & 0xffe0fc00, word & 31 == 31, word >> 5 & 31 == 31): word
            for word in sorted(words)}.values()


@pytest.mark.parametrize("file", [POSTGRES, LIBC], ids=lambda file: file.name)
def test_each_kind_of_instruction(file):
    raw = scratch("words") / "words"
    raw.write_bytes(b"".join(word.to_bytes(4, "little") for word in sample_of(file)))
    listing = run(["aarch64-linux-gnu-objdump", "-Dz", "-bbinary", "-maarch64", raw]).stdout
    theirs = re.findall(r"^ *\w+:\t\w+ \t(\S+)\t?(.*?)(?: *\t?//.*)?$", listing, re.M)
    with open(raw, "rb") as words:
        ours = run(emulated(ARM64_QUICK / "tests/arm64/decode"), stdin=words).stdout.splitlines()
    wrong, compared = [], 0
    for (name, text), line in zip(theirs, ours, strict=True):
        # Of SVE, memory tags and the system's instructions it assumes the worst.
        if re.search(r"\b[zp]\d", text) or re.fullmatch(
                r"cnt[bhwd]|rdvl|st[z2]*g|ldg|irg|dc|ic|msr|casp.*|ld\w*xp|st\w*xp", name):
            continue
        kind, *numbers = line.split()
        compared += 1
        if re.fullmatch(r"(cpyf?|set)[pme]", name):
            # These copy or fill memory. They change the flags, and each register that has a "!".
            moved = sum(1 << int(number) for number in re.findall(r"x(\d+)\]?!", text))
            assert (kind, numbers[1], int(numbers[2]) & moved) == ("plain", "0", moved), text
        elif [kind, *map(int, numbers)] != expected(name, text):
            wrong.append((name, text, line, expected(name, text)))
    assert not wrong[:20] and compared > 2000
