# SPDX-License-Identifier: MIT
"""Names when the server exits, crashes, or does not fit."""

import os
import signal

import pytest

from tests.harness import children, wait_until

from .misfits import MISFITS, altered, claiming_major
from .support import Model, Oracle, peek, start_with_oracle

pytestmark = pytest.mark.usefixtures("root")


def test_names_outlive_the_server(build):
    settings = {"shared_preload_libraries": "server_oracle,pg_stat_statements"}
    with start_with_oracle(build, settings) as cluster, Model(cluster.pid) as model:
        oracle = Oracle(cluster)
        pid, facts = oracle.pid, oracle.facts
        control, _ = oracle.allocations()["XLOG Ctl"]
        late, tranche = oracle.call("allocate('late', 8)"), oracle.call("new_tranche('late')")
        entry = oracle.entries("pg_stat_statements hash", 5000)[0]
        dynamic, row_tranche = oracle.call("new_segment()"), peek(pid, facts["row"], "H")
        assert model.address(pid, dynamic) == "dynamic shared memory"
        assert model.ask("constant", pid, facts["library_string"]) == ["oracle_facts"]
        model.ask("refresh")
        cluster.stop()

        assert model.address(pid, control) == "XLOG Ctl+0"
        assert model.address(pid, late) == "late+0"
        assert model.address(pid, entry) == "pg_stat_statements hash"
        assert model.address(pid, dynamic + 8) == "dynamic shared memory"
        assert model.lwlock(pid, 0, tranche) == ("late", -1)
        assert model.lwlock(pid, facts["row"] + 128, row_tranche) == ("oracle_row", 1)
        assert model.ask("constant", pid, facts["server_string"]) == ["checkpointer"]
        assert model.ask("constant", pid + 1, facts["library_string"]) == ["oracle_facts"]
        assert model.ask("progress", pid) == []
        assert model.ask("libraries", pid) == ["-1"]


def test_another_clusters_backend_is_not_read(build, start_cluster):
    """Without address randomisation both have the same variables at the same addresses."""
    ours, theirs = (start_cluster(build, wrapper=["setarch", "-R"]) for _ in range(2))
    with Model(ours.pid) as model:
        assert len(model.ask("progress", ours.session().pid)) == 2
        assert model.ask("progress", theirs.session().pid) == []


def test_entries_that_are_evicted_and_reused(build):
    settings = {"shared_preload_libraries": "server_oracle,pg_stat_statements",
                "pg_stat_statements.max": 100}
    with start_with_oracle(build, settings) as cluster, Model(cluster.pid) as model:
        oracle = Oracle(cluster)
        entries = set()
        for columns in range(1, 300):
            oracle.session.query("SELECT " + ",".join("1" * columns))
            entries.update(oracle.entries("pg_stat_statements hash", 100))
        cluster.stop()
        assert len(entries) == 100
        assert {model.address(oracle.pid, entry) for entry in entries} == {
            "pg_stat_statements hash"}


def test_crash_restart(build):
    with start_with_oracle(build, {"restart_after_crash": "on"}) as cluster, \
            Model(cluster.pid) as model:
        old = Oracle(cluster)
        start, _ = old.allocations()[""]
        before, only_before = (old.call(f"allocate('{name}', 8)") for name in ("before", "only"))
        tranche, second = (old.call(f"new_tranche('{name}')") for name in ("before", "only"))
        model.ask("refresh")

        survivors = set(children(cluster.pid))
        os.kill(old.pid, signal.SIGKILL)
        wait_until(lambda: not survivors & set(children(cluster.pid))
                   and model.address(old.pid, before) == "before+0"
                   and cluster.log().count("ready to accept connections") == 2, "the restart")
        new = Oracle(cluster)
        after = new.call("allocate('after', 8)")
        assert new.call("new_tranche('after')") == tranche

        assert model.address(new.pid, after) == "after+0"
        assert model.address(new.pid, new.allocations()["XLOG Ctl"][0]) == "XLOG Ctl+0"
        assert model.lwlock(new.pid, 0, tranche) == ("after", -1)
        assert model.lwlock(new.pid, 0, second) == (f"tranche {second}", -1)

        # A process that has gone may have lived on either side of the crash.
        assert model.address(old.pid, old.facts["shmem_lock"]) == "ShmemLock+0"
        assert model.address(old.pid, only_before) == "only+0"
        assert model.address(old.pid, before) == (
            f"shared memory+{before - start}" if after == before else "before+0")
        assert model.lwlock(old.pid, 0, second) == ("only", -1)
        assert model.lwlock(old.pid, 0, tranche) == (f"tranche {tranche}", -1)


@pytest.mark.parametrize("kind", ["sysv", "mmap"])
def test_other_kinds_of_shared_memory(build, kind):
    settings = {"shared_memory_type": kind, "dynamic_shared_memory_type": kind}
    with start_with_oracle(build, settings) as cluster, Model(cluster.pid) as model:
        oracle = Oracle(cluster)
        assert model.problems() == {}
        assert model.address(oracle.pid, oracle.facts["proc_global"]) == "Proc Header+0"
        assert model.address(oracle.pid, oracle.call("new_segment()")) == "dynamic shared memory"
        cluster.stop()


def what_works(cluster, model):
    """Tries something that each check guards."""
    session = cluster.session()
    offset = int(session.value("SELECT off FROM pg_shmem_allocations WHERE name = 'XLOG Ctl'"))
    with open(f"/proc/{cluster.pid}/maps", encoding="utf-8") as maps:
        [start] = (int(line.split("-")[0], 16) for line in maps if "/dev/zero" in line)
    name = model.address(session.pid, start + offset)
    assert name in ("XLOG Ctl+0", f"shared memory+{offset}")
    index = peek(cluster.pid, start + 32)
    last_lock = index - 128  # The index follows the main array.
    wait_event, held, _, table_name, _ = map(int, model.ask("facts"))
    return {"shared memory index": name == "XLOG Ctl+0",
            "tranche names": model.lwlock(session.pid, 0, 4)[0] == "ProcArray",
            "LWLock array": 14 in [model.lwlock(0, lock, peek(cluster.pid, lock, "H"))[1]
                                   for lock in range(last_lock - 512, index, 128)],
            "hash table layout": table_name != 0,
            "wait event pointer": wait_event != 0 or cluster.build.major == 13,
            "list of held LWLocks": held != 0,
            "backend status": bool(model.ask("identity", session.pid)),
            "buffer descriptors": bool(model.ask("page", start + int(session.value(
                "SELECT off FROM pg_shmem_allocations WHERE name = 'Buffer Descriptors'")))),
            "process array": bool(model.ask("procs"))}


@pytest.mark.parametrize("check", MISFITS)
def test_each_check_fails_alone(build, start_cluster, check):
    if check == "wait event pointer" and build.major == 13:
        pytest.skip("PostgreSQL 13 has no wait event pointer")
    cluster = start_cluster(altered(build, MISFITS[check]))
    with Model(cluster.pid) as model:
        assert list(model.problems()) == [check]
        assert [key for key, works in what_works(cluster, model).items() if not works] == [check]


@pytest.mark.parametrize("future", [True, False], ids=["future", "mislabelled"])
def test_other_version_degrades(build, start_cluster, future):
    major = 99 if future else 14 if build.major == 13 else 13
    cluster = start_cluster(claiming_major(build, major))
    with Model(cluster.pid) as model:
        assert ("is newer" if future else "PG_VERSION") in model.problems()["server version"]
        # What does depend on the version is refused by its own check, unless it happens to fit.
        broken = {key for key, works in what_works(cluster, model).items() if not works}
        assert broken == set(model.problems()) - {"server version"}
        assert broken <= {"backend status", "buffer descriptors", "process array"}
