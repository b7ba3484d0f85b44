# SPDX-License-Identifier: MIT
"""A cluster whose own locks a test can hold, and direct questions to the naming libraries."""

import contextlib
import re
import subprocess
from pathlib import Path
from typing import Iterator, Mapping, Optional, Sequence

from tests.harness import (BUILD, TOP, Build, Cluster, Session, find_builds, run, spawn, stop,
                           wait_until)
from tests.trace.tracer import Json

_FUNCTIONS = ["hold_page(regclass, int, bool)", "hold_lock_manager()", "hold_wal_buffers()",
              "acquire_from_callers(int, int)", "spin_as_queries(int)"]


class Scene(Cluster):
    """Has pg_stat_statements and the functions of server_locks.c."""

    def __init__(self, build: Build, settings: Optional[Mapping[str, object]] = None):
        build.build_extension(TOP / "tests/who/extension")
        super().__init__(build, {"shared_preload_libraries": "pg_stat_statements,server_locks",
                                 "bgwriter_lru_maxpages": 0, "wal_level": "minimal",
                                 "max_wal_senders": 0, **(settings or {})})
        self.holder, self.waiter = self.session(), self.session()
        self.holder.query("CREATE EXTENSION pg_stat_statements")
        for signature in _FUNCTIONS:
            self.holder.query(f"CREATE FUNCTION {signature} RETURNS void"
                              " AS 'server_locks' LANGUAGE C")

    def __enter__(self) -> "Scene":
        return self

    @contextlib.contextmanager
    def held(self, call: str) -> Iterator[None]:
        cue = self.data_dir / "holding"
        self.holder.send(f"SELECT {call}")
        wait_until(cue.exists, "the lock to be held", period=0.001)
        try:
            yield
        finally:
            cue.unlink()
            self.holder.receive()

    def contend(self, call: str, sql: str, waiter: Optional[Session] = None,
                asleep_in: str = "futex") -> None:
        """Makes a statement wait while the holder is in one of the hold_ functions."""
        session = waiter or self.waiter
        wchan = Path(f"/proc/{session.pid}/wchan")
        with self.held(call):
            session.send(sql)
            wait_until(lambda: re.search(asleep_in, wchan.read_text()), "the waiter to sleep", 20,
                       period=0.001)
        session.receive()

    def await_login(self) -> None:
        """Until the tracer has tried its DSN and left. A lock held meanwhile would catch it."""
        wait_until(lambda: self.holder.value(
            "SELECT count(*) FROM pg_stat_statements WHERE query LIKE 'WITH wanted%'") != "0",
            "the tracer to log in")
        wait_until(lambda: self.holder.value(
            "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgstall'") == "0",
            "the tracer to log out")


def callers(row: Json) -> list[str]:
    """Innermost first, without the function that waited."""
    return [frame for frame in row["stack"] if frame != "LWLockAcquire"]


def dsn_of(cluster: Cluster, **more: str) -> str:
    words = {"host": cluster.data_dir, "user": "postgres", "dbname": "postgres", **more}
    return " ".join(f"{key}='{value}'" for key, value in words.items())


def libpq_environment(cluster: Cluster) -> dict[str, str]:
    """Leads to this cluster alone, and to a libpq for the host's libc, since it may have none."""
    folders = [build.config["LIBDIR"] for build in (cluster.build, *find_builds())
               if build.uses_host_libc]
    return cluster.client_environment() | {"LD_LIBRARY_PATH": "".join(folders[:1])}


def peak_memory(pid: int) -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def functions_of(file: Path, *options: str) -> dict[int, tuple[int, set[str]]]:
    """The size and the names of each function, by its start, according to nm."""
    functions: dict[int, tuple[int, set[str]]] = {}
    for line in run(["nm", "--defined-only", "-S", *options, file]).stdout.splitlines():
        if len(words := line.split()) == 4 and words[2] in "tT":
            start, size = int(words[0], 16), int(words[1], 16)
            functions.setdefault(start, (size, set()))[1].add(words[3].partition("@")[0])
    return functions


def split_off_debug_file(file: Path, debug_file: Path) -> None:
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run(["objcopy", "--only-keep-debug", file, debug_file])
    run(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", file])


class Asker:
    """libsymbols and, given a DSN, libnames, attached to one cluster."""

    def __init__(self, cluster: Cluster, dsn: Optional[str] = None,
                 env: Optional[Mapping[str, str]] = None,
                 program: Optional[Sequence[object]] = None):
        command = [*(program or [BUILD / "tests/who/ask"]), cluster.pid,
                   *([] if dsn is None else [dsn])]
        self.process = spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                             env=env or libpq_environment(cluster))
        self.bias = int(self.ask("bias"))

    def __enter__(self) -> "Asker":
        return self

    def __exit__(self, *_: object) -> None:
        stop(self.process)

    def ask(self, *words: object) -> str:
        assert self.process.stdout
        print(*words, file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, f"ask ended with {self.process.wait()}"
        return line[:-1]

    def names(self, *keys: tuple[object, ...], timeout_ms: int = 30000) -> list[str]:
        """As for a last report. A key is a kind, an id, a database and a tablespace."""
        for key in keys:
            self.ask("name", *key)
        self.ask("wait", timeout_ms)
        return [self.ask("name", *key) for key in keys]
