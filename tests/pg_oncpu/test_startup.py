# SPDX-License-Identifier: MIT
"""pg_oncpu changes all of the calls or none, and the server runs either way."""

import os
import platform
import signal

import pytest

from tests.harness import Build, SqlError, find_builds, run, wait_until

from .hinted import COUNTERS, SQL_FILES, build_pg_oncpu, stats
from .text import changed_calls, displacements, lwlock_displacements, spin_displacements, symbol


def assert_off(server, reason, changed=()):
    [warning] = server.warnings()
    assert "pg_oncpu is off" in warning and reason in warning
    row = server.stats()
    assert reason in row["problem"] and row["provider"] == "none"
    assert [row[name] for name in COUNTERS] == [None] * len(COUNTERS)
    assert changed_calls(server, server.waiter.pid) == list(changed)


def test_every_build_is_hooked(each_build, start_hinted):
    server = start_hinted(each_build)
    server.await_provider("bpf")
    row = server.stats()
    assert (row["policy"], row["problem"], server.warnings()) == ("hint", None, [])
    assert 150 < row["mapped_sites"] <= row["sites"]
    assert len(spin_displacements(each_build)) >= 3
    assert row["lwlock_problem"] is None
    assert row["lwlock_sites"] == len(lwlock_displacements(each_build)) > 300
    assert changed_calls(server, server.waiter.pid) == displacements(each_build)

    moved = server.wait_for_stopped_holder()
    assert moved["awaits"] and not moved["stock_waits"]


def test_one_library_serves_another_build_of_its_major(build, start_cluster, provider):
    """As after a minor upgrade: nothing about the server's code is fixed at build time."""
    others = [other for other in find_builds() if other.major == build.major and other != build]
    if not others:
        pytest.skip(f"needs a second build of PostgreSQL {build.major}")
    other = Build("upgraded", others[0].pg_config, strip=True)
    other.install(build_pg_oncpu(build), *SQL_FILES)
    server = start_cluster(other, {"shared_preload_libraries": "pg_oncpu"}, env=provider.env)
    server.sql("CREATE EXTENSION pg_oncpu")
    assert stats(server.session())["problem"] is None
    assert changed_calls(server, server.pid) == displacements(other) != displacements(build)


def test_unknown_binary(build, start_hinted):
    """Its s_lock pauses inline and never calls perform_spin_delay."""
    odd = Build("odd", build.pg_config)
    [call] = [at for at in spin_displacements(build) if at in symbol(build, "s_lock")]
    with open(odd.postgres, "r+b") as file:
        pause = bytes.fromhex({"x86_64": "9090 f390 90", "aarch64": "df3f03d5"}[platform.machine()])
        file.seek(call + 4 - len(pause))
        file.write(pause)
    server = start_hinted(odd)
    assert_off(server, "unknown server binary")
    assert server.waiter.value("SELECT count_up(10)") == "10"


@pytest.mark.parametrize("pages", ["all", "last"])
def test_forbidden_change(build, start_hinted, pages):
    where = "all" if pages == "all" else hex(spin_displacements(build)[-1])
    server = start_hinted(build, env={"TRIALS_FORBID": where})
    assert_off(server, "forbids")
    assert server.contend(server.lock("spinlock")).sleeps


def test_call_that_another_library_has_changed(build, start_hinted):
    last = spin_displacements(build)[-1]
    server = start_hinted(build, env={"TRIALS_REDIRECT": hex(last)})
    assert_off(server, "differs from the file", [last])


def test_spinlocks_are_served_without_lwlocks(build, start_hinted):
    first = lwlock_displacements(build)[0]
    server = start_hinted(build, env={"TRIALS_FORBID": hex(first)})
    [warning] = server.warnings()
    row = server.stats()
    assert "off for LWLocks" in warning and "forbids" in row["lwlock_problem"]
    assert (row["problem"], row["lwlock_sites"], row["tranches"]) == (None, None, None)
    assert changed_calls(server, server.waiter.pid) == spin_displacements(build)


def test_upgrade_keeps_the_columns_and_what_depends_on_them(server):
    session = server.observer
    session.query("DROP EXTENSION pg_oncpu; CREATE EXTENSION pg_oncpu VERSION '1.0';"
                  " CREATE VIEW mine AS SELECT waits FROM pg_oncpu_stats")
    old = list(stats(session))
    assert old == ["provider", "policy", "problem", "sites", "mapped_sites", *COUNTERS]
    session.query("ALTER EXTENSION pg_oncpu UPDATE")
    assert list(stats(session)) == [*old, "lwlock_problem", "lwlock_sites", "hints_paused",
                                    "tranches"]
    assert session.value("SELECT count(*) FROM mine") == "1"


def test_hook_outlasts_a_crash(build, start_hinted):
    server = start_hinted(build, {"restart_after_crash": "on"})
    os.kill(server.waiter.pid, signal.SIGKILL)
    wait_until(lambda: server.log().count("ready to accept connections") == 2, "the restart")
    server.holder, server.waiter, server.observer = (server.session() for _ in range(3))
    server.await_provider("bpf")
    assert server.wait_for_stopped_holder()["awaits"]
    assert not [line for line in server.warnings() if "pg_oncpu" in line]


def test_view_without_preloading(build, start_cluster):
    build_pg_oncpu(build)
    session = start_cluster(build).session()
    session.query("CREATE EXTENSION pg_oncpu")
    with pytest.raises(SqlError, match="not preloaded"):
        stats(session)


def test_view_is_for_monitoring_roles(server):
    server.observer.query("CREATE ROLE guest; CREATE ROLE watcher IN ROLE pg_monitor")
    server.observer.query("SET ROLE watcher")
    assert server.stats()["policy"] == "hint"
    server.observer.query("SET ROLE guest")
    for function in ("stats", "lwlocks", "tranches"):
        with pytest.raises(SqlError, match="permission denied"):
            server.observer.query(f"SELECT pg_oncpu_{function}()")


def test_library_exports_only_what_the_server_looks_up(build):
    exported = run(["nm", "-Dj", "--defined-only", build_pg_oncpu(build)]).stdout.split()
    assert set(exported) == {"Pg_magic_func", "_PG_init", *(
        f"{prefix}pg_oncpu_{name}" for prefix in ("", "pg_finfo_")
        for name in ("stats", "lwlocks", "tranches"))}
