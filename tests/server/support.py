# SPDX-License-Identifier: MIT
"""The two sides of a comparison: libserver's answers, and the server's own."""

import struct
import subprocess
from typing import Mapping, Optional

from tests.harness import BUILD, TOP, Build, Cluster, spawn, stop

ASK = BUILD / "tests/server/ask"


class Model:
    """libserver, attached to one cluster."""

    def __init__(self, pid: int):
        self._process = spawn([ASK, "-p", pid], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE)
        _, self.major, self.version, self.exe, self.data_dir, bias = self._receive()
        self.bias = int(bias)

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        stop(self._process)

    def _receive(self) -> list[str]:
        assert self._process.stdout
        line = self._process.stdout.readline()
        assert line, f"ask ended with {self._process.wait()}"
        return [field for field in line.rstrip("\n").split("\t") if field]

    def ask(self, *words: object) -> list[str]:
        print(*words, file=self._process.stdin, flush=True)
        return self._receive()

    def problems(self) -> dict[str, str]:
        pairs = (field.split("=", 1) for field in self.ask("problems"))
        return {check: problem for check, problem in pairs if problem}

    def address(self, pid: int, address: int) -> str:
        return self.ask("address", pid, address)[0]

    def lwlock(self, pid: int, address: int, tranche: int) -> tuple[str, int]:
        name, partition = self.ask("lwlock", pid, address, tranche)
        return name, int(partition)


def peek(pid: int, address: int, form: str = "Q") -> int:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(address)
        return int(struct.unpack(form, memory.read(struct.calcsize(form)))[0])


def start_with_oracle(build: Build, settings: Optional[Mapping[str, object]] = None) -> Cluster:
    build.build_extension(TOP / "tests/server/oracle")
    cluster = Cluster(build, {"shared_preload_libraries": "server_oracle", **(settings or {})})
    cluster.sql("CREATE EXTENSION server_oracle")
    return cluster


class Oracle:
    """A backend of a cluster that start_with_oracle() made."""

    def __init__(self, cluster: Cluster):
        self.session = cluster.session()
        self.pid = self.session.pid
        self.facts = self.read_facts()

    def read_facts(self) -> dict[str, int]:
        pairs = (word.split("=") for word in self.session.value("SELECT oracle_facts()").split())
        return {name: int(value) for name, value in pairs}

    def call(self, call: str) -> int:
        return int(self.session.value(f"SELECT oracle_{call}"))

    def entries(self, table: str, size: int = 1000) -> list[int]:
        query = (f"SELECT oracle_entries(name, {size}, size::int) FROM pg_shmem_allocations"
                 f" WHERE name = '{table}'")
        return [int(word) for word in self.session.value(query).split()]

    def wait_event(self, event: int) -> str:
        """What pg_stat_activity shows for a wait_event_info."""
        query = f"SELECT wait_event FROM pg_stat_get_activity(oracle_report_wait({event}))"
        return self.session.value(query)

    def allocations(self) -> dict[str, tuple[int, int]]:
        """The address and size of everything in pg_shmem_allocations, and of "" for the whole."""
        rows = self.session.query("SELECT name, off, size FROM pg_shmem_allocations"
                                  " WHERE name IS NOT NULL AND off IS NOT NULL")
        [start] = (self.facts["proc_global"] - int(row[1]) for row in rows
                   if row[0] == "Proc Header")
        total = int(self.session.value("SELECT sum(allocated_size) FROM pg_shmem_allocations"))
        return {"": (start, total), **{name: (start + int(offset), int(size))
                                       for name, offset, size in rows}}
