# SPDX-License-Identifier: MIT
"""pg_oncpu's settings, reached in a running server's shared memory.

A reload has every backend parse its configuration again, which would swamp a short window.
"""

import mmap
import re
import struct
from pathlib import Path
from typing import Mapping

from tests.harness import Cluster

# As in shared.h.
POLICIES = ["stock", "yield", "hint", "blind"]
SETTINGS = ["policy", "max_spins", "max_linger_us", "max_lwlock_spin_us", "max_lwlock_spinners"]


class Memory:
    """The server must run with `huge_pages = off`."""

    def __init__(self, cluster: Cluster):
        maps = Path(f"/proc/{cluster.pid}/maps").read_text()
        spans = re.findall(r"^(\w+)-(\w+) rw-s .* /dev/zero", maps, re.MULTILINE)
        start, end = max(spans, key=lambda span: int(span[1], 16) - int(span[0], 16))
        with open(f"/proc/{cluster.pid}/map_files/{start}-{end}", "r+b") as file:
            self._segment = mmap.mmap(file.fileno(), 0)
        self._start = int(start, 16)
        self._settings = int(cluster.sql(
            "SELECT off FROM pg_shmem_allocations WHERE name = 'pg_oncpu'"))
        self.defaults = dict(zip(SETTINGS, struct.unpack_from(
            f"{len(SETTINGS)}i", self._segment, self._settings)))

    def apply(self, settings: Mapping[str, int]) -> None:
        """Those that are not named go back to what they were at first."""
        values = {**self.defaults, **settings}
        # struct.pack_into() would write zeroes first.
        packed = struct.pack(f"{len(SETTINGS)}i", *values.values())
        self._segment[self._settings:self._settings + len(packed)] = packed

    def byte_at(self, address: int) -> int:
        return self._segment[address - self._start]
