# SPDX-License-Identifier: MIT
"""Each fallback, forced on the host's kernel."""

import os
import re

import pytest

from tests.harness import BUILD, TOP, run, scratch, wait_until
from tests.oncpu import conformance
from tests.oncpu.server import client_environment, serving
from tests.production.resources import bpf_objects
from tests.trace.stage import Stage
from tests.trace.tracer import PGSTALL, UNGUARDED, Trace, refusal, row_for

from . import scenes
from .scenes import AS_5_10, AS_5_15, VARIABLE


KERNELS = [pytest.param(AS_5_15, id="as-5.15"), pytest.param(AS_5_10, id="as-5.10")]
SINGLES = [pytest.param(name, marks=pytest.mark.slow) for name in AS_5_10.split(",")
           if name not in ("timers", "iterator-filter")]


@pytest.fixture(scope="module")
def stage(root, build):
    with Stage(build) as cluster:
        yield cluster


@pytest.fixture
def basic(request, monkeypatch):
    """Withholds the features in its parameter. True if that leaves only the basic tracer."""
    monkeypatch.setenv(VARIABLE, request.param)
    return bool(scenes.FULL_TRACER & {*request.param.split(",")})


@pytest.mark.parametrize("basic", [*KERNELS, *SINGLES], indirect=True)
def test_counts_holders_and_sleepers(stage, basic):
    scenes.check_blockers(stage)
    scenes.check_what_began_before_the_trace(stage, basic)
    scenes.check_sleeps(stage)


@pytest.mark.parametrize("basic", KERNELS[1:], indirect=True)
def test_the_basic_tracer_uses_nothing_that_it_is_told_to_lack(stage, basic):
    """It shares code with the full tracer, and the host's verifier would let these through."""
    with Trace(stage) as trace:
        code = "".join(run(["/usr/sbin/bpftool", "prog", "dump", "xlated", "id", number]).stdout
                       for kind, number in bpf_objects(trace.process.pid) if kind == "prog")
    assert "basic_list" in code and "basic_probe" in code and "lock *(u64 *)" in code
    assert not re.findall(r".*(?:= atomic|lock \*.* [|&^]= |call bpf_task_|call bpf_copy_from_user"
                          r"|call bpf_get_attach_cookie).*", code)


@pytest.mark.slow
@pytest.mark.parametrize("basic", KERNELS, indirect=True)
def test_every_kind_of_wait(each_major, root, basic):
    with Stage(each_major) as cluster:
        scenes.check_known_waits(cluster, basic)


@pytest.mark.slow
@pytest.mark.parametrize("basic", KERNELS, indirect=True)
def test_doctor_lists_what_is_withheld(stage, basic):
    assert scenes.lacking_features(stage) >= {*os.environ[VARIABLE].split(",")}


@pytest.mark.slow
@pytest.mark.parametrize("basic", ["return-probes"], indirect=True)
def test_calls_are_timed_without_return_probes(stage, basic):
    lock = stage.lock("lwlock")
    with Trace(stage, "--hot", "exact") as trace:
        stage.waiter.query(f"SELECT acquire({lock}, 500)")
        stage.contend(lock)
    row = row_for(trace.report, lock)
    assert (row["acquires"], row["acquires_blocked"]) == (502, 1), row


@pytest.mark.slow
@pytest.mark.parametrize("basic", KERNELS[1:], indirect=True)
def test_the_basic_tracers_recording_says_what_it_lacks(stage, basic, tmp_path):
    lock, file = stage.lock("lwlock"), tmp_path / "basic.pgstall"
    with stage.held(lock):
        stage.start_waiting(lock)
        run([PGSTALL, "record", "-p", stage.pid, "-d", "1", "-o", file, *UNGUARDED])
    stage.seen()
    said = run([PGSTALL, "report", file, "--verbose"]).stdout
    assert "holders: the kernel lacks task-storage" in said and "overhead guard" not in said
    said = run([PGSTALL, "report", file]).stdout
    assert "n/a on this kernel" in said and "overhead guard" not in said


@pytest.mark.slow
@pytest.mark.parametrize("basic", KERNELS[1:], indirect=True)
def test_the_guard_claims_to_drop_nothing_of_the_basic_tracer(stage, basic):
    with Trace(stage, "--max-overhead", "0.01") as trace:
        wait_until(lambda: stage.sql("SELECT 1") and "is over" in trace.errors, "the guard")
    assert "there is nothing to drop" in trace.errors and "holders" not in trace.errors
    overhead = trace.report["overhead"]
    assert overhead["level"] == "full", overhead
    assert overhead["faults_off_ns"] == pytest.approx(trace.report["seconds"] * 1e9, abs=1000)


@pytest.mark.slow
@pytest.mark.parametrize("basic", ["iterator-filter"], indirect=True)
def test_the_provider_without_a_filter(root, basic):
    socket = scratch("oncpu") / "socket"
    full_table = "a_full_table_refuses_and_then_reuses_a_slot"
    with serving(socket):
        result = run([conformance.PROGRAM, "bpf", full_table], check=False,
                     env=client_environment(socket))
    for case in set(conformance.cases("bpf")) - {full_table}:
        conformance.check(result, case)


@pytest.mark.parametrize("basic", ["timers"], indirect=True)
def test_the_provider_says_what_it_lacks(root, basic, tmp_path):
    result = run([BUILD / "oncpu", "serve", "--socket", tmp_path / "socket"], check=False)
    assert result.returncode == 1 and "lacks timers; load the module" in result.stderr


@pytest.mark.parametrize("command", ["trace", "doctor"])
def test_an_unknown_feature_is_refused(monkeypatch, command):
    monkeypatch.setenv(VARIABLE, "atomics, teleport")
    assert "names teleport; choose from task-storage, " in refusal(command, "-p", os.getpid())


def test_the_kernels_version_decides_nothing(stage):
    """setarch makes the kernel call itself 2.6."""
    said = run(["setarch", "--uname-2.6", PGSTALL, "doctor", "-p", stage.pid]).stdout
    assert "kernel has task-storage" in said and "probes load and attach; their floor" in said


def test_no_program_makes_libbpf_search_the_modules():
    """It does for any extern that the kernel lacks, and that needs CAP_SYS_ADMIN."""
    sources = [*(TOP / "bpf").rglob("*.[ch]")]
    assert sources and not [path for path in sources if "__ksym" in path.read_text()]


def test_no_source_asks_for_the_version():
    asking = re.compile(r"LINUX_VERSION_CODE|KERNEL_VERSION|LINUX_KERNEL_VERSION|osrelease")
    assert not [path for folder in ("bpf", "kmod", "user")
                for path in (TOP / folder).rglob("*.[ch]") if asking.search(path.read_text())]


def test_every_feature_is_documented():
    names = refusal("doctor", env={VARIABLE: "?"}).split("choose from ")[1].strip().split(", ")
    page = (TOP / "docs/kernels.md").read_text()
    assert len(names) > 10 and not [name for name in names if f"| `{name}` |" not in page]
