# SPDX-License-Identifier: MIT
"""Frame names and unwind rules, against binutils."""

import re
import shutil
from pathlib import Path

import pytest

from tests.harness import Build, Cluster, run, scratch, wait_until

from .support import Asker, functions_of, split_off_debug_file

SAMPLE = 20  # one function in this many


@pytest.fixture(scope="module")
def functions(unstripped):
    return dict(sorted(functions_of(unstripped.postgres).items())[::SAMPLE])


def frames(cluster, functions):
    """The names of each function's first and last byte."""
    with Asker(cluster) as asker:
        return {start: {asker.ask("frame", cluster.pid, asker.bias + start + offset)
                        for offset in (0, size - 1)} for start, (size, _) in functions.items()}


def misnamed(cluster, functions):
    return {start: names for start, names in frames(cluster, functions).items()
            if len(names) > 1 or not names <= functions[start][1]}


def test_symbol_table(unstripped, functions, start_cluster):
    assert len(functions) > 500 and misnamed(start_cluster(unstripped), functions) == {}


def test_static_functions_of_a_stripped_file_are_offsets(unstripped, functions, start_cluster):
    exported = functions_of(unstripped.postgres, "-D")
    static = {start: {f"postgres+{start:#x}"} for start in functions if start not in exported}
    assert len(static) > 100
    assert misnamed(start_cluster(unstripped.stripped), functions) == static


def private_copy(build):
    return Build(f"{build.name}-copy", build.pg_config)


def test_debug_link(unstripped, functions, start_cluster):
    """Without a build id, the checksum must match."""
    build = private_copy(unstripped)
    debug_file = build.bindir / ".debug/postgres.debug"
    run(["objcopy", "-R", ".note.gnu.build-id", build.postgres])
    split_off_debug_file(build.postgres, debug_file)
    cluster = start_cluster(build)
    assert misnamed(cluster, functions) == {}

    debug_file = debug_file.rename(build.bindir / debug_file.name)
    assert misnamed(cluster, functions) == {}
    with open(debug_file, "ab") as file:
        file.write(b"another build")
    assert len(misnamed(cluster, functions)) > 100


def mapped_at(pid, file):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return next(int(line.split("-")[0], 16) for line in lines if line.endswith(str(file)))


def compile_library(target, function, *options):
    """A module with one static function, whose start is the result."""
    source = scratch("library") / "library.c"
    source.write_text('#include "postgres.h"\n#include "fmgr.h"\nPG_MODULE_MAGIC;\n'
                      f'static int f(void) __asm__("\\"{function}\\"");\n'
                      "__attribute__((used)) static int f(void) { return 1; }\n")
    run(["gcc", "-shared", "-fPIC", *options, source, "-o", target])
    return next(start for start, (_, names) in functions_of(target).items() if function in names)


def test_build_id_under_the_root_of_the_server(build, start_cluster):
    library, debug = scratch("module") / "module.so", scratch("debug")
    flags = build.compiler_flags()
    start = compile_library(library, "hidden", *flags, "-Wl,--build-id=0xabcdef12")
    debug_file = debug / "debug/.build-id/ab/cdef12.debug"
    debug_file.parent.mkdir(parents=True)
    shutil.copy(library, debug_file)
    run(["strip", library])

    # Only the server's mount namespace has the file, and nothing is made in the host's /usr/lib.
    cluster = Cluster(build, {"shared_preload_libraries": library}, start=False, wrapper=[
        "unshare", "--user", "--map-current-user", "--keep-caps", "--mount", "sh", "-c",
        f'mount -t overlay -o lowerdir={debug}:/usr/lib none /usr/lib && exec "$@"', "sh"])
    with cluster:
        try:
            cluster.start()
        except RuntimeError as error:
            pytest.skip(f"a user cannot mount an overlay here: {error}")

        def name():
            with Asker(cluster) as asker:
                return asker.ask("frame", cluster.pid, mapped_at(cluster.pid, library) + start)

        assert name() == "hidden"
        whole = debug_file.read_bytes()
        for unusable in (whole.replace(bytes.fromhex("abcdef12"), b"else"), whole[:4000], b""):
            debug_file.write_bytes(unusable)
            assert name() == f"module.so+{start:#x}"


def test_names_outlive_processes(build, start_cluster):
    library, cluster = scratch("module") / "module.so", start_cluster(build)
    start = compile_library(library, "a;b\x7f", *build.compiler_flags())
    known = next(start for start, (_, names) in functions_of(build.postgres, "-D").items()
                 if "LWLockAcquire" in names)
    with Asker(cluster) as asker:
        session, other = cluster.session(), cluster.session()
        session.query(f"LOAD '{library}'")
        address = mapped_at(session.pid, library) + start
        assert asker.ask("frame", session.pid, address) == "a?b?"
        assert asker.ask("frame", other.pid, address) == "[unknown]"
        assert asker.ask("frame", other.pid, mapped_at(other.pid, "[vdso]")) == "[vdso]"
        cluster.stop()
        wait_until(lambda: not Path(f"/proc/{session.pid}").exists(), "the backend to go")
        assert asker.ask("frame", session.pid, address) == "a?b?"
        assert asker.ask("frame", other.pid, asker.bias + known) == "LWLockAcquire"


def rules_by_readelf(file, starts):
    """For each row of those functions: the CFA's register and offset, then the saved registers."""
    rules = {}
    text = run(["readelf", "--debug-dump=frames-interp,no-follow-links", file]).stdout
    for start in starts:
        header, *rows = re.findall(rf"pc={start:016x}\.\.\w+\n(.*?)\n\n", text, re.S)[0].split("\n")
        for row in rows:
            cells = dict(zip(header.split(), row.split()))
            saved = [cells.get(name, "u") for name in ("rbx", "rbp", "r12", "r13", "r14", "r15")]
            rules[int(cells["LOC"], 16)] = [
                {"rbp": 6, "rsp": 7}[cells["CFA"][:3]], int(cells["CFA"][3:]),
                *(0 if cell == "u" else int(cell[1:]) for cell in saved)]
    return rules


@pytest.mark.parametrize("which", ["build", pytest.param("unstripped", marks=pytest.mark.builds)])
def test_unwind_rules(request, which, start_cluster):
    build = request.getfixturevalue(which)
    expected = rules_by_readelf(build.postgres, [
        start for start, (_, names) in functions_of(build.postgres, "-D").items()
        if names & {"s_lock", "LWLockAcquire", "LockAcquireExtended"}])
    with Asker(start_cluster(build)) as asker:
        assert len(expected) > 12 and expected == {
            address: list(map(int, asker.ask("rule", address).split())) for address in expected}
        assert asker.ask("rule", 0) == ""
        assert int(asker.ask("frame_pointers")) == (
            "-fno-omit-frame-pointer" in build.config["CFLAGS"])
