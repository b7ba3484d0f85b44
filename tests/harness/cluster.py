# SPDX-License-Identifier: MIT
"""A throw-away cluster, run by an unprivileged user and reached only by a private socket."""

import contextlib
import hashlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Mapping, Optional, Sequence

from .builds import Build
from .clients import Pgbench, Session
from .paths import CACHE, PREBUILT, TOP, scratch
from .process import SERVER_USER, run, spawn, stop, wait_until

WORKLOADS = TOP / "tests/workloads"
BUILTIN_WORKLOADS = {"select-only": "select-only", "tpcb": "tpcb-like"}

# No background work, so that a test sees only the locks that it takes.
_SETTINGS = {
    "listen_addresses": "", "fsync": "off", "shared_buffers": "16MB", "autovacuum": "off",
    "jit": "off", "max_connections": 100, "checkpoint_timeout": "1d",
    "restart_after_crash": "off",
}


def _give_to_server(folder: Path) -> None:
    run(["chown", "-R", f"{SERVER_USER.pw_uid}:{SERVER_USER.pw_gid}", folder])


def _initialise(build: Build, data: Path) -> None:
    """Fills a data directory from the cache, or else by initdb, and then fills the cache."""
    identity = hashlib.sha256(repr(build.config).encode()).hexdigest()[:12]
    template = PREBUILT / "data" if PREBUILT else CACHE / f"templates/{build.version}-{identity}"
    if os.access(template, os.R_OK):
        run(["cp", "-a", "--sparse=always", f"{template}/.", data])
        _give_to_server(data)
        return

    _give_to_server(data)
    run([build.bindir / "initdb", "--no-sync", "--no-locale", "-E", "UTF8", "-A", "trust",
         "-U", "postgres", data], unprivileged=True, env=build.environment(), timeout=600)
    # The cache may be read-only, or another run may get there first.
    with contextlib.suppress(OSError):
        template.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=template.parent) as staging:
            os.rename(shutil.copytree(data, f"{staging}/data"), template)


class Cluster:
    """Running once it is made; gone after close(), the end of a `with`, or the end of the run."""

    def __init__(self, build: Build, settings: Optional[Mapping[str, object]] = None, *,
                 env: Optional[Mapping[str, str]] = None, wrapper: Sequence[object] = (),
                 start: bool = True):
        """`env` adds to the server's environment. `wrapper` is a command that execs it."""
        self.build = build
        self._env = build.environment() | dict(env or {})
        self._wrapper = wrapper
        self._folder = scratch("cluster")
        self.data_dir = self._folder / "data"
        self.log_file = self._folder / "log"
        self.process: Optional["subprocess.Popen[str]"] = None
        self._clients: list[Session | Pgbench] = []
        self._prepared: set[str] = set()

        self.data_dir.mkdir(mode=0o700)
        _initialise(build, self.data_dir)
        self.configure({**_SETTINGS, "unix_socket_directories": self.data_dir, **(settings or {})})
        if start:
            self.start()

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pid(self) -> int:
        assert self.process, "the server is not running"
        return self.process.pid

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def configure(self, settings: Mapping[str, object]) -> None:
        """Changes postgresql.conf, for the next start() or reload()."""
        with open(self.data_dir / "postgresql.conf", "a", encoding="utf-8") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def reload(self) -> None:
        os.kill(self.pid, signal.SIGHUP)

    def start(self) -> None:
        with open(self.log_file, "ab") as log:
            self.process = spawn([*self._wrapper, self.build.postgres, "-D", self.data_dir],
                                 unprivileged=True, stop_signal=signal.SIGQUIT, env=self._env,
                                 stdout=log, stderr=log)
        wait_until(self._is_ready, "the server to start", 120)

    def _is_ready(self) -> bool:
        assert self.process
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.build} did not start:\n{self.log()}")
        with contextlib.suppress(FileNotFoundError):
            lines = (self.data_dir / "postmaster.pid").read_text().split("\n")
            return lines[0] == str(self.pid) and len(lines) > 7 and lines[7].strip() == "ready"
        return False

    def stop(self, clean: bool = True) -> None:
        """A fast shutdown, or else an immediate one. The data stays."""
        while self._clients:
            self._clients.pop().__exit__()
        if self.process:
            if clean:
                self.process.send_signal(signal.SIGINT)
                self.process.wait(120)
            stop(self.process)
            self.process = None

    def close(self) -> None:
        self.stop(clean=False)
        shutil.rmtree(self._folder, ignore_errors=True)

    def client_environment(self) -> dict[str, str]:
        """Points psql, pgbench and libpq at this cluster."""
        return self.build.environment() | {
            "PGHOST": str(self.data_dir), "PGUSER": "postgres", "PGDATABASE": "postgres"}

    def _psql(self) -> list[object]:
        return [self.build.bindir / "psql", "-X"]

    def session(self) -> Session:
        session = Session(self._psql(), self.client_environment())
        self._clients.append(session)
        return session

    def sql(self, sql: str, timeout: float = 120) -> str:
        """Runs statements as one transaction of a new backend. Columns have | between them."""
        return run([*self._psql(), "-qAt", "-c", sql], env=self.client_environment(),
                   timeout=timeout).stdout.rstrip("\n")

    def sql_file(self, file: Path) -> None:
        run([*self._psql(), "-q", "-v", "ON_ERROR_STOP=1", "-f", file],
            env=self.client_environment())

    def pgbench(self, *arguments: object) -> Pgbench:
        """Starts pgbench with exactly these arguments."""
        pgbench = Pgbench([self.build.bindir / "pgbench", *arguments], self.client_environment())
        self._clients.append(pgbench)
        return pgbench

    def prepare(self, workload: str, scale: int = 1) -> None:
        """Makes a workload's tables, once. `scale` is for pgbench's own."""
        tables = "pgbench" if workload in BUILTIN_WORKLOADS else workload
        if tables in self._prepared:
            return
        if tables == "pgbench":
            self.pgbench("-i", "-q", "-s", scale).wait()
        elif (setup := WORKLOADS / f"{workload}.setup.sql").exists():
            self.sql_file(setup)
        self._prepared.add(tables)

    def load(self, workload: str, clients: int, *arguments: object) -> Pgbench:
        """Starts a script of tests/workloads, "select-only" or "tpcb".

        Unless `arguments` has -t or -T, it runs until stopped, and every client has connected by
        the time that this returns.
        """
        self.prepare(workload)
        script: list[object] = ["-f", WORKLOADS / f"{workload}.sql"]
        if workload in BUILTIN_WORKLOADS:
            script = ["-b", BUILTIN_WORKLOADS[workload]]
        command = ["-n", "-M", "prepared", "-c", clients, "-j", min(clients, 2), *script,
                   *arguments]
        if "-t" in arguments or "-T" in arguments:
            return self.pgbench(*command)

        with self.session() as session:
            connected = ("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'"
                         f" AND backend_start > '{session.value('SELECT now()')}'")
            pgbench = self.pgbench(*command, "-T", 86400)

            def is_running() -> bool:
                if pgbench.process.poll() is not None:
                    pgbench.wait()
                return int(session.value(connected)) >= clients

            wait_until(is_running, "pgbench to connect", period=0.02)
        return pgbench

    def pgbench_backends(self) -> list[int]:
        pids = self.sql("SELECT pid FROM pg_stat_activity WHERE application_name = 'pgbench'")
        return [int(pid) for pid in pids.split()]

    def await_pgbench_exit(self) -> None:
        """Backends outlive their pgbench by the statement that they are running."""
        wait_until(lambda: not self.pgbench_backends(), "pgbench's backends to exit", period=0.02)
