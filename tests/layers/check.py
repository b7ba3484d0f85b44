# SPDX-License-Identifier: MIT
"""Finds includes that point the wrong way or make a circle. `make lint` runs it."""

import collections
import graphlib
import re
import sys
from pathlib import Path
from typing import Iterator

_MODEL, _SERVER = "user/pgstall/model", "user/pgstall/server"
_LIVE = ["user/base", "user/kernel", "user/binary", _MODEL, _SERVER, "bpf/shared"]
_COMMAND_PARTS = ["user/pgstall/report", "user/pgstall/trace", "user/pgstall/blockers"]

# What each layer may include, besides its own files: other layers, or single headers of them.
ALLOWED: dict[str, list[str]] = {
    "kmod": [],
    "bpf/shared": ["kmod"],
    "bpf/lib": ["bpf/shared", "kmod"],
    "bpf/trace": ["bpf/lib", "bpf/shared"],
    "bpf/blockers": ["bpf/lib", "bpf/shared"],
    "bpf/oncpu": ["bpf/lib", "bpf/shared", "kmod"],
    "user/base": [],
    "user/kernel": ["user/base", "bpf/shared"],
    "user/binary": ["user/base"],
    _MODEL: ["user/base", "bpf/shared"],
    _SERVER: ["user/base", "user/binary", _MODEL, "user/pg_oncpu/tranche_stats.h"],
    "user/pgstall/trace": _LIVE,
    "user/pgstall/blockers": _LIVE,
    "user/pgstall/report": ["user/base", _MODEL],
    "user/pgstall/cmd": ["user/base", "user/kernel", _MODEL, _SERVER, *_COMMAND_PARTS],
    "user/dist/link": ["user/base"],
    "user/oncpu/lib": ["user/base", "bpf/shared", "kmod"],
    "user/oncpu/daemon": ["user/base", "user/kernel", "user/oncpu/lib", "bpf/shared", "kmod"],
    "user/oncpu/example": ["user/oncpu/lib"],
    "user/pg_oncpu": ["user/base", "user/binary", "user/oncpu/lib", "kmod",
                      "bpf/shared/pinned_buffers.h"],
}


def _layer_of(path: str) -> str | None:
    return next((layer for layer in ALLOWED if path.startswith(f"{layer}/")), None)


def _folder_of(path: str) -> str:
    """An arch/ or rows/ folder is a part of the one that it lies in."""
    return path.rpartition("/")[0].partition("/arch")[0].removesuffix("/rows")


def _includes(top: Path, source: Path) -> Iterator[str]:
    for name in re.findall(r'^\s*#\s*include\s+["<](.+?)[">]', source.read_text(), re.M):
        found = [path for base in (source.parent, top, top / "user")
                 if (path := base / name).is_file() and path.resolve().is_relative_to(top)]
        if found:
            yield str(found[0].resolve().relative_to(top))


def _circle_in(graph: dict[str, set[str]]) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield "the includes make a circle: " + " -> ".join(reversed(error.args[1]))


def problems_in(top: Path) -> Iterator[str]:
    files: dict[str, set[str]] = collections.defaultdict(set)
    folders: dict[str, set[str]] = collections.defaultdict(set)
    for source in sorted(path for folder in ("kmod", "bpf", "user")
                         for path in (top / folder).rglob("*.[ch]") if not path.is_symlink()):
        name = str(source.relative_to(top))
        if not (layer := _layer_of(name)):
            yield f"{name} is in no layer: move it, or add its folder to tests/layers/check.py"
            continue
        for header in _includes(top, source):
            if not {header, _layer_of(header)} & {layer, *ALLOWED[layer]}:
                yield f"{name} includes {header}, which {layer} must not depend on"
            files[name].add(header)
            folders[_folder_of(name)] |= {_folder_of(header)} - {_folder_of(name)}
    yield from _circle_in(files)
    yield from _circle_in(folders)

    # Packages are built from a tree in which the tests need not work.
    for folder in ("debian", "user/dist"):
        for path in sorted((top / folder).rglob("*")):
            if path.is_file() and b"tests/" in path.read_bytes():
                yield f"{path.relative_to(top)} refers to tests/, which packaging must not use"


if __name__ == "__main__":
    sys.exit("\n".join(problems_in(Path.cwd().resolve())) or None)
