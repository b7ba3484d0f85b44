# SPDX-License-Identifier: MIT
"""The command line, `pgstall doctor`, and what is left when pgstall has gone."""

import os
import re
import signal
import sys

import pytest

from tests.binary.tools import least_mapped
from tests.harness import TOP, Build, Cluster, children, publish, run, stop, wait_until
from tests.production.resources import bpf_objects

from .breakpoints import has_breakpoints
from .scheduling import prompt
from .stage import Stage
from .timing import check_time, repeats_if_stolen
from .tracer import PGSTALL, Trace, refusal, row_for

WITHOUT_BTF = ["unshare", "--mount", "sh", "-c",
               'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh", PGSTALL]


@pytest.mark.parametrize("option, value", [
    *(("-d", value) for value in ["", "0", "-1", "ten", "10x", "1e999", "nan", "10 s s", "s"]),
    ("-d", "9" * 30), ("-i", "0"), ("-i", "often"), ("--format", "xml"), ("--hot", "warm"),
    ("--top", "-3"), ("--top", "many"), ("--event", "no-such-event")])
def test_bad_value(stage, option, value):
    message = refusal("trace", "-p", stage.pid, option, value)
    assert value in message, message


@pytest.mark.parametrize("words", [["--no-such-option"], ["surplus"], ["-d"]], ids=" ".join)
def test_bad_syntax(stage, words):
    assert words[0] in refusal("trace", "-p", stage.pid, *words)


def test_bad_command():
    assert "trase" in refusal("trase")


def test_help_and_version():
    assert "doctor" in run([PGSTALL, "--help"]).stdout
    assert "--hot" in run([PGSTALL, "trace", "--help"]).stdout
    assert re.search(r"\d+\.\d+", run([PGSTALL, "--version"]).stdout)


def test_pid_that_is_not_postgres():
    message = refusal("trace", "-p", os.getpid(), status=None)
    assert str(os.getpid()) in message and "not postgres" in message


@pytest.mark.parametrize("pid", ["4194305", "postgres", "-5", "0"])
def test_pid_that_is_no_process(pid):
    # Were one of them taken for "no pid", there must be no server to find.
    assert pid in refusal("trace", "-p", pid, status=None,
                          command=["unshare", "--pid", "--fork", "--mount-proc", PGSTALL])


def test_data_directory_without_a_server(build, tmp_path):
    with Cluster(build, start=False) as stopped:
        for folder in (stopped.data_dir, tmp_path, tmp_path / "missing"):
            assert str(folder) in refusal("trace", "-D", folder, status=None)


def test_not_root(stage):
    message = refusal("trace", "-p", stage.pid, status=1, command=[publish(PGSTALL)],
                      unprivileged=True)
    assert "root" in message or "sudo" in message


def test_no_btf(stage):
    assert "BTF" in refusal("trace", "-p", stage.pid, "-d", 1, status=1, command=WITHOUT_BTF)


def test_no_server_the_only_server_and_several(build):
    run(["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", sys.executable, "-m",
         "tests.trace.alone"], cwd=TOP)


@pytest.mark.parametrize("option", ["-p", "-D"])
def test_server_by_child_or_directory(stage, option):
    with Trace(None, option, stage.waiter.pid if option == "-p" else stage.data_dir) as trace:
        pass
    assert trace.report["server"]["pid"] == stage.pid


@pytest.mark.parametrize("duration, seconds", [("1", 1), ("0.5s", 0.5), ("500ms", 0.5),
                                               ("0.01m", 0.6)])
@pytest.mark.timed
@repeats_if_stolen
def test_durations_read_as_people_type_them(stage, duration, seconds):
    trace = Trace(stage, "-d", duration)
    with prompt(trace.process.pid):
        trace.finish(None)
    check_time(1e9 * trace.report["seconds"], 1e9 * (seconds - 0.01), 1e9 * (seconds + 0.1),
               duration)


@pytest.mark.timed
@repeats_if_stolen
def test_intervals_tile_the_duration(stage):
    trace = Trace(stage, "-d", "1s", "-i", "300ms")
    with prompt(trace.process.pid):
        trace.finish(None)
    lengths = [1e9 * report["seconds"] for report in trace.reports]
    for length, expected in zip(lengths, [300e6, 300e6, 300e6, 100e6], strict=True):
        check_time(length, expected - 50e6, expected + 50e6, lengths)


def is_loaded(kind, number):
    path = f"{os.environ['PATH']}:/usr/sbin"
    return not run(["bpftool", kind, "show", "id", number], check=False,
                   env={"PATH": path}).returncode


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL],
                         ids=lambda number: number.name)
def test_nothing_is_left_behind(stage, number):
    lock = stage.lock("spinlock")
    trace = Trace(stage, "--hot", "exact")
    with stage.session() as newcomer:
        stage.contend(lock, waiter=newcomer)
        objects = bpf_objects(trace.process.pid)
        assert objects and has_breakpoints(stage, newcomer.pid)
        if number == signal.SIGKILL:
            stop(trace.process)
        else:
            trace.finish(number)
            assert row_for(trace.report, lock)["waits"] == 1

        for pid in [stage.pid, *children(stage.pid)]:
            wait_until(lambda: not has_breakpoints(stage, pid), "the probes to go", 10)
        for kind, identity in objects:
            wait_until(lambda: not is_loaded(kind, identity), f"{kind} {identity} to go", 10)
        assert stage.contend(lock, waiter=newcomer).waited


def test_output_that_cannot_be_written_is_a_failure(stage):
    with open("/dev/full", "wb") as full:
        trace = Trace(stage, "-d", "100ms", stdout=full)
    assert trace.process.wait(60) == 1 and "No space left" in trace.errors
    stop(trace.process)


def test_doctor_on_a_healthy_server(each_major, start_cluster):
    cluster = start_cluster(each_major.stripped)
    text = run([PGSTALL, "doctor", "-p", cluster.pid]).stdout
    assert each_major.version in text and "BTF" in text and "stall" in text, text
    assert max(map(len, text.splitlines())) <= 100, text
    [(mapped, sites), *_] = re.findall(r"(\d+) of (\d+)", text[text.index("section"):])
    assert int(mapped) >= least_mapped(each_major) * int(sites) > 150, text


@pytest.mark.parametrize("lack", ["BTF", "root"])
def test_doctor_names_what_is_missing(stage, lack):
    command = WITHOUT_BTF if lack == "BTF" else [publish(PGSTALL)]
    result = run([*command, "doctor", "-p", stage.pid], check=False, unprivileged=lack == "root")
    assert result.returncode == 1
    assert ("CONFIG_DEBUG_INFO_BTF" if lack == "BTF" else "sudo") in result.stdout + result.stderr


@pytest.mark.parametrize("name", ["Proc Header", "perform_spin_delay"])
def test_server_that_does_not_fit_is_explained_and_the_rest_reported(build, name):
    """The server runs as well with this name in its executable misspelt."""
    odd = Build("odd", build.pg_config, strip=True)
    code = odd.postgres.read_bytes()
    assert f"\0{name}\0".encode() in code
    odd.postgres.write_bytes(code.replace(f"\0{name}\0".encode(),
                                          f"\0{name.swapcase()}\0".encode()))
    with Stage(odd) as stage:
        spinlock, lwlock = stage.lock("spinlock"), stage.lock("lwlock")
        with Trace(stage) as trace:
            stage.contend(spinlock)
            stage.contend(lwlock)
        doctor = run([PGSTALL, "doctor", "-p", stage.pid], check=False).stdout

    row = row_for(trace.report, lwlock)
    assert (row["name"], row["waits"]) == ("known_waits", 1)
    [gap, *_] = [gap for gap in trace.report["unavailable"] if "spin" in gap["what"]]
    assert gap["reason"] and gap["what"] in doctor, doctor
    if name == "Proc Header":
        row = row_for(trace.report, spinlock)
        assert row["waits"] == 1 and "known_waits" not in row["name"]
    else:
        assert not [row for row in trace.report["locks"]
                    if row["kind"] == "spinlock" and row["waits"]]
