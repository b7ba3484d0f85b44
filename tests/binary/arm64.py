# SPDX-License-Identifier: MIT
"""Reads arm64 code without the project's own analysis."""

import functools
import re


@functools.cache
def branches(code: bytes, jumps: bool) -> list[tuple[int, int]]:
    """The offset and the target of each word that could be a bl, or with `jumps` a b."""
    top_bytes = rb"[\x14-\x17\x94-\x97]" if jumps else rb"[\x94-\x97]"
    words = memoryview(code[:len(code) // 4 * 4]).cast("I")
    indexes = (found.start() for found in re.finditer(top_bytes, code[3::4]))
    return [(4 * index, 4 * (index + ((words[index] & 0x3ffffff ^ 1 << 25) - (1 << 25))))
            for index in indexes]


def exchanges(code: bytes) -> list[int]:
    """The offset of each word that could be a 32-bit swp."""
    return [found.start() for found in
            re.finditer(rb"(?=.[\x80-\x83][\x20-\x3f\x60-\x7f\xa0-\xbf\xe0-\xff]\xb8)", code, re.S)
            if found.start() % 4 == 0]
