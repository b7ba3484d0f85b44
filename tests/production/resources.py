# SPDX-License-Identifier: MIT
"""What a process holds in the kernel, and whether the kernel still has it."""

import contextlib
import json
import os
import re
import time
from pathlib import Path

from tests.harness import run

# "prog", "map" or "link", and the id. Other tracers may be running, so names would not do.
BpfObject = tuple[str, int]


def bpf_objects(pid: int) -> dict[BpfObject, int]:
    """Those that a process has descriptors for, and the bytes that each takes."""
    objects = {}
    with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
        for name in os.listdir(f"/proc/{pid}/fdinfo"):
            with contextlib.suppress(FileNotFoundError):
                text = Path(f"/proc/{pid}/fdinfo/{name}").read_text()
                # A link gives its own id before its program's.
                if found := re.search(r"^(prog|map|link)_id:\s*(\d+)", text, re.M):
                    size = re.search(r"^memlock:\s*(\d+)", text, re.M)
                    objects[found[1], int(found[2])] = int(size[1]) if size else 0
    return objects


def map_named(pid: int, name: str) -> int:
    """The id of one of a process's own maps."""
    entries = json.loads(run(["bpftool", "--json", "map", "show"], check=False).stdout)
    own = bpf_objects(pid)
    [number] = [entry["id"] for entry in entries
                if entry.get("name") == name and ("map", entry["id"]) in own]
    return int(number)


def loaded_objects() -> set[BpfObject]:
    """Everything in the kernel. An object that goes while bpftool lists it is left out."""
    objects = set()
    for kind in ("prog", "map", "link"):
        entries = json.loads(run(["bpftool", "--json", kind, "show"], check=False).stdout)
        objects |= {(kind, entry["id"]) for entry in entries if "id" in entry}
    return objects


def resident_bytes(pid: int) -> int:
    return 1024 * int(re.findall(r"Rss:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[0])


def descriptor_count(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def cpu_seconds(pid: int) -> float:
    """Of all its threads, to the nanosecond. The number is the kernel's for a process's clock."""
    return time.clock_gettime(~pid << 3 | 2)
