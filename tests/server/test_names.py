# SPDX-License-Identifier: MIT
"""What libserver says about every build, stripped, against what the server says itself."""

import re

import pytest

from tests.harness import Cluster, children, run, wait_until

from .support import Model, Oracle, peek, start_with_oracle

pytestmark = pytest.mark.usefixtures("root")

STRIDE = 128
HASH_TABLE = re.compile(r" hash\b|Lookup Table|ShmemIndex")


@pytest.fixture(scope="module")
def cluster(each_build):
    settings = {"shared_preload_libraries": "server_oracle,pg_stat_statements",
                "logging_collector": "on"}
    if each_build.major >= 17:
        settings["transaction_buffers"] = 64
    with start_with_oracle(each_build.stripped, settings) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def model(cluster):
    with Model(cluster.pid) as model:
        yield model


@pytest.fixture(scope="module")
def oracle(cluster):
    return Oracle(cluster)


def name_lock(model, oracle, address):
    return model.lwlock(oracle.pid, address, peek(oracle.pid, address, "H"))


def test_every_check_passes(cluster, model):
    assert model.problems() == {}
    assert model.version == cluster.sql("SHOW server_version").split()[0]
    assert int(model.major) == int(cluster.sql("SHOW server_version_num")) // 10000


def test_every_check_passes_as_installed(each_build):
    with Cluster(each_build) as cluster, Model(cluster.pid) as model:
        assert model.problems() == {}


def test_version_table_matches_the_headers(oracle):
    """The layouts that all versions share are static assertions in the oracle."""
    facts = oracle.facts
    for field in ("individual_lwlocks", "slru_bank_locks", "database_types"):
        assert facts[f"our_{field}"] == facts[field], field
    assert facts["our_wait_event_pointer"] == bool(facts["wait_event_pointer"])
    assert facts["our_indexed_procs"] == ("PGPROC structures" in oracle.allocations())


def test_offsets_and_backend_types_match_the_headers(model, oracle):
    lines = oracle.session.value("SELECT replace(oracle_pairs(), E'\\n', ';')").split(";")[:-1]
    pairs = [line.split("=") for line in lines]
    assert len(pairs) > 30 and [pair for pair in pairs if pair[1] != pair[2]] == []
    assert [int(field) for field in model.ask("tranches")] == [
        oracle.facts["lock_manager_tranche"], oracle.facts["buffer_content_tranche"]]


def test_identities_match_pg_stat_activity(cluster, model, oracle):
    query_id = "coalesce(query_id, 0)" if cluster.build.major > 13 else "0"
    with cluster.session() as other:
        other.query("SELECT 1 + 1")
        rows = oracle.session.query(
            f"SELECT pid, {query_id}, coalesce(datid, 0), coalesce(usesysid, 0), backend_type"
            " FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
        steady = {int(pid): list(rest) for pid, *rest in rows if "autovacuum w" not in rest[-1]}
        assert (steady[other.pid][0] != "0") == (cluster.build.major > 13) and len(steady) > 4
        assert {pid: model.ask("identity", pid) for pid in steady} == steady
    assert model.ask("identity", cluster.pid) == []


def test_pages(model, oracle):
    lock = oracle.call("content_lock('pg_attribute', 3)")
    [expected] = oracle.session.query(
        "SELECT dattablespace, oid, pg_relation_filenode('pg_attribute'), 0, 3 FROM pg_database"
        " WHERE datname = current_database()")
    assert model.ask("page", lock) == list(expected)
    assert model.ask("page", oracle.facts["proc_array_lock"]) == []


def test_lock_tags(model):
    def describe(kind):
        return model.ask("tag", 2 << 32 | 1, kind << 48 | 4 << 32 | 3)

    assert describe(0) == ["relation", "1", "2", "3", "4"]
    assert [describe(kind)[0] for kind in (5, 10, 200)] == ["transactionid", "advisory", "type 200"]


def test_lwlock_and_its_waiter(cluster, model, oracle):
    row, waiter = oracle.facts["row"], Oracle(cluster)
    with cluster.session() as holder:
        holder.query("BEGIN; SELECT oracle_hold()")
        assert model.ask("state", oracle.pid, row) == ["1", "0", "-1"]
        assert model.ask("state", oracle.pid, row + STRIDE) == ["0", "1", "-1"]
        waiter.session.send("BEGIN; SELECT oracle_hold()")
        wait_until(lambda: oracle.session.value("SELECT wait_event IS NOT DISTINCT FROM"
                   f" 'oracle_row' FROM pg_stat_get_activity({waiter.pid})") == "t", "the wait")
        procs = model.ask("procs")
        first = int(model.ask("state", oracle.pid, row)[2])
        holder.query("ABORT")
    waiter.session.close()
    assert len(procs) == oracle.facts["proc_count"]
    assert [int(field) for field in procs[first].split()] == [
        waiter.facts["my_proc"], waiter.pid,
        oracle.facts["lwlock_class"] | peek(oracle.pid, row, "H"), 1, 0, -1, -1]


def test_tranche_names_are_wait_events(model, oracle):
    oracle.wait_event(0)  # Reading the catalogs would replace the event.
    compared = 0
    for tranche in range(1, oracle.facts["first_user_tranche"] + 2):
        if expected := oracle.wait_event(oracle.facts["lwlock_class"] | tranche):
            assert model.lwlock(oracle.pid, 0, tranche) == (expected, -1)
            compared += 1
    assert compared > 65 and expected == "oracle_one"


def test_group_update_names_are_wait_events(cluster, model, oracle):
    names = model.ask("groups")
    assert names == [oracle.wait_event(oracle.facts[f"{group}_group_event"])
                     for group in ("proc_array", "xact")]
    if cluster.build.major >= 17:
        assert set(names) < set(cluster.sql("SELECT name FROM pg_wait_events").split())


def test_tranche_registered_in_one_process(cluster, model, oracle):
    other = Oracle(cluster)
    own, others, nameless = (other.call(f"new_tranche(E'{name}')")
                             for name in ("own\\033[2J", "others", ""))
    assert model.lwlock(other.pid, 0, own) == ("own?[2J", -1)
    assert model.lwlock(oracle.pid, 0, others) == ("others", -1)
    assert model.lwlock(other.pid, 0, nameless) == (f"tranche {nameless}", -1)
    assert model.lwlock(other.pid, 0, 65534) == ("tranche 65534", -1)


@pytest.mark.parametrize("fact, name, count", [
    ("buffer_mapping", "BufferMapping", 128), ("lock_manager", "LockManager", 16),
    ("predicate_lock_manager", "PredicateLockManager", 16), ("row", "oracle_row", 5)])
def test_partitions(model, oracle, fact, name, count):
    for index in range(count):
        assert name_lock(model, oracle, oracle.facts[fact] + STRIDE * index) == (name, index)


def test_lone_locks_have_no_partition(model, oracle):
    assert name_lock(model, oracle, oracle.facts["proc_array_lock"]) == ("ProcArray", -1)
    assert name_lock(model, oracle, oracle.facts["one"]) == ("oracle_one", -1)


def test_wal_insert_and_slru_partitions(cluster, model, oracle):
    allocations = oracle.allocations()
    start, _ = allocations["XLOG Ctl"]
    locks = [address for address in range(start, start + 8192, STRIDE)
             if peek(oracle.pid, address, "H") == oracle.facts["wal_insert_tranche"]]
    assert [name_lock(model, oracle, lock) for lock in locks] == [
        ("WALInsert", index) for index in range(8)]
    for bank in range(4 if cluster.build.major >= 17 else 0):
        lock = oracle.call(f"bank_lock({allocations['transaction'][0]}, {bank})")
        assert name_lock(model, oracle, lock) == ("XactSLRU", bank)


def test_addresses_match_pg_shmem_allocations(cluster, model, oracle):
    allocations = oracle.allocations()
    start, total = allocations.pop("")
    assert len(allocations) > 40
    for name, (address, size) in allocations.items():
        for offset in (0, size - 1) if size else ():
            # From 19 a hash table's allocation ends with its entries, which get no offset.
            is_entry = offset and cluster.build.major >= 19 and HASH_TABLE.search(name)
            assert model.address(oracle.pid, address + offset) == (
                name if is_entry else f"{name}+{offset}")
    assert model.address(oracle.pid, start + total - 1) == f"shared memory+{total - 1}"
    assert model.address(oracle.pid, oracle.facts["local_table"]) == "none"
    assert model.address(oracle.pid, 0) == "none"


def test_structures_that_the_index_omits(cluster, model, oracle):
    facts = oracle.facts
    assert model.address(oracle.pid, facts["shmem_lock"]) == "ShmemLock+0"
    array = "Main LWLock array" if cluster.build.major >= 19 else "MainLWLockArray"
    assert model.address(oracle.pid, facts["proc_array_lock"]) == f"{array}+512"
    assert model.address(oracle.pid, facts["my_proc"]) == (
        f"PGPROC structures+{facts['my_proc'] - facts['all_procs']}")


def test_proc_struct_lock(each_build, cluster, model, oracle):
    """By its symbol if the build has one, and else by the new backend that spins on it."""
    if each_build.major >= 19:
        assert model.address(oracle.pid, oracle.facts["free_procs_lock"]) == "Proc Header+36"
        return
    symbols = run(["nm", each_build.postgres]).stdout.splitlines()
    if lines := [line for line in symbols if line.endswith(" ProcStructLock")]:
        lock = peek(cluster.pid, model.bias + int(lines[0].split()[0], 16))
    else:
        allocations = oracle.allocations()
        lock = allocations.get("ProcStructLock spinlock", [allocations["Proc Array"][0] - 128])[0]
        with open(f"/proc/{cluster.pid}/mem", "r+b", buffering=0) as memory:
            memory.seek(lock)
            memory.write(b"\1")
            with pytest.raises(Exception, match="timed out"):
                cluster.sql("SELECT 1", timeout=0.5)
            memory.seek(lock)
            memory.write(b"\0")
    assert model.address(oracle.pid, lock) == "ProcStructLock spinlock+0"


def test_entries_of_pg_stat_statements(model, oracle):
    entries = oracle.entries("pg_stat_statements hash", 5000)
    assert {model.address(oracle.pid, entry + 100) for entry in entries} == {
        "pg_stat_statements hash"}


def test_structures_added_after_attaching(model, oracle):
    start, _ = oracle.allocations()[""]
    late = oracle.call("allocate(E'late\\n', 300)")
    assert model.address(oracle.pid, late + 7) == "late?+7"

    # Tables that grow in turns, with a block that is nobody's between their elements.
    blocks = []
    for size in (8, 100, 200):
        for table in ("first", "second"):
            oracle.call(f"fill_table('{table}', {size})")
            blocks.append(oracle.call("allocate('', 1000)"))
        for table in ("first", "second"):
            assert {model.address(oracle.pid, entry + offset) for entry in oracle.entries(table)
                    for offset in (0, 199)} == {table}
    for block in blocks:
        assert model.address(oracle.pid, block) == f"shared memory+{block - start}"


def test_dynamic_segment(model, oracle):
    assert model.address(oracle.pid, oracle.call("new_segment()") + 64) == "dynamic shared memory"


def test_facts_for_the_probes(cluster, model):
    oracle = Oracle(cluster)
    wait_event, held, count, name, shared = map(int, model.ask("facts"))
    assert wait_event == oracle.facts["wait_event_pointer"]

    # A table that is local to a backend lasts as long as the backend.
    local, table = oracle.facts["local_table"], oracle.call("fill_table('facts', 1)")
    for address, expected in ((local, ("oracle local", 0)), (table, ("facts", 1))):
        [text] = model.ask("constant", oracle.pid, peek(oracle.pid, address + name))
        assert (text, peek(oracle.pid, address + shared, "B")) == expected

    oracle.session.query("BEGIN; SELECT oracle_hold()")
    row = oracle.facts["row"]
    assert peek(oracle.pid, count, "i") == 2
    assert [peek(oracle.pid, held + 8 * word, "IQ"[word % 2 == 0]) for word in range(4)] == [
        row, 0, row + STRIDE, 1]
    oracle.session.close()


def test_progress(model, oracle):
    def progress():
        return [int(field) for field in model.ask("progress", oracle.pid)]

    oracle.session.query("CREATE TEMP TABLE numbers AS SELECT generate_series(1, 10000)")
    transactions, buffers = progress()
    for _ in range(10):
        oracle.session.query("SELECT count(*) FROM numbers, pg_am")
    expected = oracle.read_facts()["buffers"]
    assert progress() == [transactions + 11, expected] and expected > buffers + 400


def test_auxiliary_processes(cluster, model, oracle):
    def agrees():
        rows = oracle.session.query("SELECT pid FROM pg_stat_activity WHERE datid IS NOT NULL")
        return {int(pid) for [pid] in rows} == {
            pid for pid in children(cluster.pid) if model.ask("auxiliary", pid) == ["0"]}

    assert wait_until(agrees, "backends that are exiting to go", 10)
    assert len(children(cluster.pid)) > 5


def test_libraries(cluster, model, oracle):
    *lines, result = model.ask("libraries", oracle.pid)
    libraries = {path: (int(start), int(inode))
                 for start, inode, path in (line.split(" ", 2) for line in lines)}
    file = cluster.build.pkglibdir / "server_oracle.so"
    start, inode = libraries[str(file)]
    assert result == "0" and len(libraries) == len(lines) and model.exe not in libraries
    assert inode == file.stat().st_ino and peek(oracle.pid, start, "I") == 0x464c457f
    assert 0 < oracle.facts["library_string"] - start < file.stat().st_size


def test_every_wait_event_has_the_name_that_the_server_gives_it(cluster, model, oracle):
    counts = {1: oracle.facts["first_user_tranche"], 3: 20, 7: 1, **dict.fromkeys(
        (4, 5, 6, 8, 9, 10), 150)}
    named = set()
    for wait_class, count in counts.items():
        for event, theirs in oracle.session.query(
                f"SELECT n, oracle_name_wait(n) FROM generate_series({wait_class << 24},"
                f" {(wait_class << 24) + count - 1}) n"):
            kind, name = theirs.split(":", 1)
            number = int(event) & 0xffffff
            ours = model.ask("event", event)
            if name in ("unknown wait event", "???"):
                assert ours == [kind, f"event {number}"]
            elif name in ("(null)", "unknown"):  # the number of an LWLock that has been removed
                assert ours == [kind, f"tranche {number}"]
            else:
                assert ours == [kind, name]
                named.add((kind, name.lower()))
    assert len(named) > 200
    if cluster.build.major >= 17:
        listed = oracle.session.query("SELECT type, lower(name) FROM pg_wait_events")
        assert {(kind, name) for kind, name in listed} <= named


def test_wait_events_of_extensions_and_numbers_without_a_name(model, oracle):
    event = oracle.call("new_event('OracleNap')")
    assert model.ask("event", event) == ["Extension", oracle.wait_event(event)]
    tranche = oracle.call("new_tranche('oracle waits')")
    assert model.ask("event", 1 << 24 | tranche) == ["LWLock", "oracle waits"]
    assert model.ask("event", 200 << 24 | 7) == ["class 200", "event 7"]
    assert model.ask("event", 0) == ["(none)", "(none)"]


def status_of(model, pid):
    return dict(field.split("=", 1) for field in model.ask("status", pid))


def test_a_status_is_the_row_of_pg_stat_activity(cluster, model, oracle):
    with cluster.session() as session:
        for sql in ("SET application_name = 'first'", "BEGIN ISOLATION LEVEL REPEATABLE READ",
                    "SELECT 1", "SELECT txid_current()", "SET application_name = ''", "COMMIT"):
            session.query(sql)
            [theirs] = oracle.session.query(
                "SELECT backend_type, state, application_name, query,"
                " coalesce(backend_xid, '0'), coalesce(backend_xmin, '0'),"
                " coalesce((extract(epoch FROM date_trunc('second', xact_start))::bigint"
                " * 1000000 + extract(microseconds FROM xact_start)::bigint % 1000000), 0), 'local'"
                f" FROM pg_stat_activity WHERE pid = {session.pid}")
            ours = status_of(model, session.pid)
            assert [ours[key] for key in ("type", "state", "application", "text", "xid", "xmin",
                                          "began", "client")] == list(theirs)


def test_a_parallel_worker_has_its_leader(cluster, model, oracle):
    force = "debug_parallel_query" if cluster.build.major >= 16 else "force_parallel_mode"
    workers = "SELECT pid FROM pg_stat_activity WHERE leader_pid <> pid AND wait_event = 'PgSleep'"
    with cluster.session() as session:
        session.send(f"SET {force} = on; SELECT pg_sleep(60)")
        wait_until(lambda: oracle.session.query(workers), "a worker to sleep")
        worker = status_of(model, oracle.session.value(workers))
        leader = status_of(model, session.pid)
        oracle.session.query(f"SELECT pg_cancel_backend({session.pid})")
    assert (worker["type"], worker["leader"]) == ("parallel worker", leader["proc"])
    assert (leader["state"], leader["leader"]) == ("active", "0")
