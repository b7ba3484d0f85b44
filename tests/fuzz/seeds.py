# SPDX-License-Identifier: MIT
"""Makes the first inputs of the targets that read a file. They are the same at every run."""

import gzip
import json
import re
from pathlib import Path
from typing import Iterable

from tests.harness import TOP, Build, run
from tests.recording.support import FIXTURE, lines_of
from tests.trace.tracer import Json

_EXTENT = ["index", "span", "start_ns", "length_ns", "vitals"]
_COMPILERS = ["gcc -O2 -pie -fPIC -fno-plt -fcf-protection", "clang -O0 -no-pie -fno-pie"]


def write_binaries(build: Build, folder: Path) -> None:
    """The stand-in for the server, which is as hard and a thousandth of the size, and a library."""
    sources = [*sorted(TOP.glob("tests/binary/fixture/*.c")), TOP / "tests/fuzz/statics_seed.c"]
    for number, compiler in enumerate(_COMPILERS):
        program = folder / "input"
        run([*compiler.split(), "-rdynamic", "-Wl,-z,noseparate-code,-z,norelro",
             f"-Wl,--build-id={'none' if number else 'sha1'}", "-o", program, *sources])
        run(["objcopy", f"--add-gnu-debuglink={program}", program, folder / f"stand-in{number}"])
        program.unlink()
    # With no critical sections to map, this one runs several times as fast.
    run(["gcc", "-O2", "-shared", "-fPIC", "-Wl,-Bsymbolic,-z,noseparate-code,-z,norelro", "-o",
         folder / "locks", TOP / "tests/binary/fixture/locks.c"])
    run(["strip", "-o", folder / "library", build.pkglibdir / "pg_stat_statements.so"])


def _variant(line: Json, name: str) -> Json:
    """An interval with one lock under another name, and what the fixture's trace did not meet."""
    [first, *_], identity = line["locks"], line["actors"][0]
    kind = "spinlock" if " " in name or "_" in name else "lwlock"
    key = {"kind": kind, "name": name, "address": 4096, "partition": 1, "waiter": 1,
           "function": "pgss_store", "file": "a.c", "line": 1}
    tag = {"type": "relation", "field1": 5, "field2": 1259, "waits": first["waits"]}
    return line | {
        "conditions": line["conditions"] | {"by": "caller", "counters": {"event": {"name": "e"}}},
        "actors": [identity | {"stack": "main;f"}, *line["actors"][1:]],
        "locks": [first | key | {"wait_ns": line["backend_ns"] // 2, "tags": [tag], "open": 1,
                                 "counters": {"event": {"value": 1, "enabled": 2, "running": 1}}}],
        "section_faults": [key | {"faults": 1, "time_ns": 1000}],
        "open_waits": [key | {"pid": 7, "wait_ns": 10**9}],
        "lost": {"wait_table": 1},
        "names": [{"kind": "query", "id": identity["query_id"], "name": "SELECT 1"},
                  {"kind": "database", "id": identity["database"], "name": "postgres"},
                  {"kind": "relation", "id": 1259, "database": 5, "name": "pg_class"}]}


def write_recordings(folder: Path) -> None:
    """Short cuts of a real recording, and one interval of it for each lock that a rule names."""
    header, *lines = lines_of(FIXTURE)
    rules = "".join(file.read_text() for file in TOP.glob("user/pgstall/report/verdict/rules/*.c")
                    if file.name != "meanings.c")

    def write(name: str, intervals: Iterable[Json]) -> None:
        (folder / name).write_text("".join(
            json.dumps(line, separators=(",", ":")) + "\n" for line in [header, *intervals]))

    write("calls", lines[2:4])
    calls = (folder / "calls").read_bytes()
    run(["zstd", "-qf", folder / "calls", "-o", folder / "packed"])
    with open(folder / "packed", "ab") as packed:
        packed.write(gzip.compress(calls, mtime=0))
    write("roll-up", ({key: line[key] for key in _EXTENT}
                      | {"locks": [lock | {"waiter": 0, "holders": []}
                                   for lock in line.get("locks", [])[:1]]} for line in lines))
    for name in sorted(set(re.findall(r'["|]([A-Z]\w+|pg_\w+|XLOG Ctl)(?=["|*+])', rules))):
        write(name, [_variant(lines[1], name)])
