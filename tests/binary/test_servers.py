# SPDX-License-Identifier: MIT
"""The analysis of real servers, against their symbols, objdump and single-stepping."""

import re

import pytest

from tests.harness import run, scratch

from .debugger import Debugger
from .plan_oracle import PlanOracle
from .section_oracle import SectionOracle
from .tools import analyse, calls_of, disassembly, function_start, least_mapped, symbols

EMULATED = re.compile(r"push %r|(addr32 )?call [0-9a-f]|j[a-z]+ [0-9a-f]")

# One statement a line, as the single-user mode reads them.
WORKLOAD = """\
CREATE TABLE t AS SELECT generate_series(1, 3000) AS n
CREATE INDEX ON t (n)
SELECT count(*) FROM t WHERE n < 10
SELECT pg_create_physical_replication_slot('one', true)
SELECT pg_copy_physical_replication_slot('one', 'two')
SELECT pg_replication_slot_advance('two', pg_current_wal_lsn())
SELECT count(*) FROM pg_replication_slots, pg_stat_replication, pg_stat_wal_receiver
SELECT pg_drop_replication_slot('one')
SELECT pg_switch_wal(), pg_current_wal_insert_lsn(), pg_current_wal_flush_lsn()
CHECKPOINT
SELECT count(*) FROM pg_replication_slots
SELECT count(*) FROM pg_stat_replication
DROP TABLE t
"""


def single_user(cluster, text):
    return Debugger([cluster.build.postgres, "--single", "-D", cluster.data_dir, "postgres"], text,
                    cluster.build.environment())


def points_of(plan):
    spin = plan["spin"]
    return [spin["entry"], plan["acquire"]["entry"], plan["hash_search"]["entry"], *plan["sleeps"],
            *(place["point"] for place in spin["attempts"] + spin["sleeps"])]


def test_stripping_changes_nothing(each_build):
    stripped = scratch("stripped") / "postgres"
    run(["strip", "-o", stripped, each_build.postgres])
    assert not symbols(stripped)
    for what in ("plan", "statics", "sections"):
        assert analyse(what, stripped) == analyse(what, each_build.postgres)


def test_probes_are_on_instructions_that_the_kernel_emulates(each_build):
    plan, code = analyse("plan", each_build.postgres), disassembly(each_build.postgres)
    assert plan["problems"] == {}
    stepped = [attempt["point"] for attempt in plan["spin"]["attempts"]]
    for point in points_of(plan):
        words = code[point["address"]]
        assert point["emulated"] == bool(EMULATED.match(words)), words
        # With -fno-plt the call of sem_wait is indirect, and nothing else runs exactly as often.
        indirect_sleep = re.match(r"call \*.*<sem_wait@", words)
        assert point["emulated"] or point in stepped or indirect_sleep, words
        assert not re.search("lock xchg|nop|<perform_spin_delay(@@Base)?>", words)
    for name in ("acquire", "hash_search"):
        assert plan[name]["returns"] == [
            address for address, words in code.items() if words == "ret"
            and function_start(each_build.postgres, address) == plan[name]["address"]]


def test_every_wait_on_a_semaphore_has_a_probe(each_build):
    points = [point["address"] for point in analyse("plan", each_build.postgres)["sleeps"]]
    assert points == calls_of(each_build.postgres, "sem_wait") != []


def test_every_spin_loop_is_listed(each_build):
    callers = analyse("plan", each_build.postgres)["spin"]["callers"]
    code = list(disassembly(each_build.postgres))
    assert sorted(caller["return_address"] for caller in callers) == [
        code[code.index(call) + 1] for call in calls_of(each_build.postgres, "perform_spin_delay")]
    assert all(caller["lock"] and caller["lock_at_call"] and caller["status_at_call"]
               for caller in callers)


def test_statics_are_where_the_symbols_say(each_build):
    found = analyse("statics", each_build.postgres)["addresses"]
    assert bool(found.pop("IndividualLWLockNames", 0)) == (each_build.major <= 16)
    assert bool(found["PrivateRefCountArray"]) or each_build.major <= 18
    if each_build.major <= 18:
        del found["PrivateRefCountArray"]
    assert all(found.values())
    named = {name.partition(".")[0]: at for name, at in symbols(each_build.postgres).items()}
    if each_build.major >= 19 and named:
        named |= {"LWLockTrancheNames": named["LWLockTranches"],
                  "LWLockTrancheNamesAllocated": named["LocalNumUserDefinedTranches"]}
    if named:
        assert found == {name: named[name] for name in found}


def test_tranche_limits_match_the_headers(each_build):
    found = analyse("statics", each_build.postgres)
    first = "NUM_INDIVIDUAL_LWLOCKS" if each_build.major <= 16 else "0"
    source = scratch("tranches") / "check.c"
    source.write_text(f"""
        #include "postgres.h"
        #include "storage/lwlock.h"
        _Static_assert(LWTRANCHE_FIRST_USER_DEFINED == {found["first_user_tranche"]}, "user");
        _Static_assert({first} == {found["first_builtin_tranche"]}, "built-in");
    """)
    check = run(["gcc", "-fsyntax-only", *each_build.compiler_flags(), source], check=False)
    assert check.returncode == 0, check.stderr


@pytest.mark.parametrize("name", ["postgres", "pg_stat_statements.so"])
def test_coverage(each_build, name):
    if each_build.name.startswith("listed"):
        pytest.skip("this share of mapped sites is promised only for the packaged builds")
    file = each_build.postgres if name == "postgres" else each_build.pkglibdir / name
    found = analyse("sections", file)
    sites, ranges = found["sites"], found["ranges"]
    assert [site["address"] for site in sites] == calls_of(file, "s_lock", r"call|jmp(?! \*)")
    assert found["mapped"] == sum(site["mapped"] for site in sites) > 0
    assert found["mapped"] >= least_mapped(each_build) * len(sites)
    assert all(site["function"] and site["line"] and site["file"][-2:] in (".c", ".h")
               for site in sites)
    assert all(row["start"] < row["end"] <= after["start"]
               for row, after in zip(ranges, ranges[1:]))


def test_plan_holds_in_a_running_backend(each_build, start_cluster):
    with single_user(start_cluster(each_build, start=False), "SELECT 1\n") as debugger:
        empty_list = 0x7fffffff if each_build.major <= 16 else 0xffffffff
        PlanOracle(debugger, each_build.postgres, empty_list).check_all()


def test_sections_hold_in_a_running_backend(each_build, start_cluster):
    files, settings = [each_build.postgres], {}
    if each_build.major >= 15:  # earlier ones preload nothing in single-user mode
        files.append(each_build.pkglibdir / "pg_stat_statements.so")
        settings["shared_preload_libraries"] = "pg_stat_statements"
    with single_user(start_cluster(each_build, settings, start=False), WORKLOAD) as debugger:
        oracle = SectionOracle(debugger, files)
        oracle.run()
        assert debugger.exit_status == 0 and "ERROR" not in debugger.log()
    print(len(oracle.followed), "exchanges followed;", dict(oracle.seen))
    assert (oracle.wrong, oracle.missed) == ([], [])
    # Without optimisation, each source file has one exchange for all of its locks.
    assert len(oracle.followed) >= (10 if "-O0" in each_build.config["CFLAGS"] else 40)
    assert {file for file, _ in oracle.followed} == {file.resolve() for file in files}
    assert all(oracle.seen[how] for how in ("range", "lost", "unwound", "conditional"))
