# SPDX-License-Identifier: MIT
"""When locks are not what limits the server, the verdict says what is."""

import contextlib
import os
import socket
from pathlib import Path

import pytest

from tests.harness import CACHE, SERVER_USER, children, spawn, stop, wait_until
from tests.trace.scheduling import CPUS

from .loads import Load, loop, running, stalled_read
from .watch import Watch, findings

pytestmark = pytest.mark.usefixtures("root")

PGBOUNCER = CACHE / "pgbouncer/usr/sbin/pgbouncer"


def share(verdict, part):
    return verdict["time"][part]["share"]


def prefer(pid):
    """Over the machine's other programs, which could make the server truly short of CPU."""
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, -20)
        # Each backend has a session, and so perhaps a scheduling group, of its own.
        Path(f"/proc/{pid}/autogroup").write_text("-20")


@contextlib.contextmanager
def pooled(cluster):
    """Yields the pid and the loopback port of a PgBouncer in front of the cluster."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    users, settings, log = (cluster.data_dir / f"pgbouncer.{end}" for end in ("txt", "ini", "log"))
    users.write_text('"postgres" "pooled"\n')
    settings.write_text(
        f"[databases]\npostgres = host={cluster.data_dir}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = plain\nauth_file = {users}\nlogfile = {log}\n"
        "pool_mode = transaction\ndefault_pool_size = 32\nserver_round_robin = 1\n")
    for file in (users, settings):
        os.chown(file, SERVER_USER.pw_uid, SERVER_USER.pw_gid)
    process = spawn([PGBOUNCER, "-q", settings], unprivileged=True)
    try:
        wait_until(lambda: log.exists() and "process up" in log.read_text(), "PgBouncer to start")
        yield process.pid, port
    finally:
        stop(process)


@contextlib.contextmanager
def crowded(cpu):
    """Whether PgBouncer or the server is the slower differs by machine, unless one is hindered."""
    hogs = [spawn(["taskset", "-c", cpu, "sh", "-c", "while :; do :; done"]) for _ in range(6)]
    try:
        yield
    finally:
        for hog in hogs:
            stop(hog)


def test_server_behind_one_pgbouncer_waits_for_its_client(build, start_cluster):
    if not PGBOUNCER.exists():
        pytest.skip("no PgBouncer: run `sudo make test`")
    if len(CPUS) < 2:
        pytest.skip("needs two CPUs")
    # As if on two machines: the server on one CPU, and PgBouncer with its clients on another.
    cluster = start_cluster(build, wrapper=["taskset", "-c", CPUS[0]])
    script = cluster.data_dir / "script.sql"
    script.write_text("SELECT 1;")
    with Watch(cluster) as watch:
        with pooled(cluster) as (pid, port), cluster.pgbench(
                "-n", "-c", 32, "-T", 600, "-f", script,
                f"host=127.0.0.1 port={port} password=pooled") as pgbench:
            for process in (pid, pgbench.process.pid):
                os.sched_setaffinity(process, CPUS[-1:])
            wait_until(lambda: len(cluster.pgbench_backends()) >= 4, "the pool to fill")

            def waits_for_client(verdict):
                for backend in children(cluster.pid):
                    prefer(backend)
                return verdict["bottleneck"] == "client"

            with crowded(CPUS[-1]):
                throttled = watch.until(waits_for_client)
        cluster.await_pgbench_exit()
        with running(cluster, Load(loop("PERFORM 1", 1000), 8)):
            direct = watch.until_bottleneck("cpu")
    assert share(throttled, "client") > 0.4 and share(throttled, "locks") < 0.02
    assert "keeps up" in throttled["summary"] and "PgBouncer" in throttled["next_step"]
    assert not throttled["findings"]
    assert "may use 1." in findings(direct)["cpu_shortage"]["evidence"]


def test_idleness_io_a_heavyweight_lock_and_a_timer(build, start_cluster):
    cluster = start_cluster(build)
    holder, waiter = cluster.session(), cluster.session()
    with Watch(cluster) as watch:
        assert share(watch.until_bottleneck("none"), "idle") > 0.9
        with stalled_read(cluster):
            io = watch.until_bottleneck("io")

        holder.query("BEGIN; SELECT pg_advisory_xact_lock(1)")
        waiter.send("SELECT pg_advisory_xact_lock(1); SELECT pg_sleep(600)")
        heavyweight = watch.until_bottleneck("heavyweight_locks")
        holder.query("COMMIT")
        other = watch.until_bottleneck("other")
    assert share(io, "io") == pytest.approx(1 / 3, abs=0.15)
    assert share(heavyweight, "heavyweight_locks") == pytest.approx(1 / 2, abs=0.15)
    assert [list(findings(verdict)) for verdict in (io, other)] == [["catalog_files"], ["sleeps"]]
    assert str(holder.pid) in heavyweight["findings"][0]["who"]
