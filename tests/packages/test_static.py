# SPDX-License-Identifier: MIT
"""The statically linked pgstall, alone in a root."""

import json
import shlex
import shutil

import pytest

from tests.harness import BUILD, TOP, run
from tests.top.terminal import Terminal
from tests.trace.stage import Stage
from tests.trace.tracer import PGSTALL, refusal

from .elsewhere import check_metrics, check_trace, empty_root, inside
from .root import make


@pytest.fixture(scope="module")
def alone(root):
    make("static")
    folder = empty_root()
    shutil.copy(BUILD / "static/pgstall", folder)
    return folder


@pytest.fixture(scope="module")
def pgstall(alone):
    return inside(alone, "/pgstall")


@pytest.fixture(scope="module")
def stage(build):
    with Stage(build) as cluster:
        yield cluster


def test_it_traces_known_waits(pgstall, stage):
    check_trace(pgstall, stage)


def test_it_serves_metrics(pgstall, stage):
    check_metrics(pgstall, stage)


def test_it_names_a_blocker(pgstall, stage):
    lock = stage.lock("lwlock")
    with stage.held(lock):
        stage.start_waiting(lock)
        report = json.loads(run([*pgstall, "blockers", "-p", stage.pid, "--format", "json"]).stdout)
    stage.seen()
    assert [root["pid"] for root in report["roots"]] == [stage.holder.pid]


def test_it_records_and_reports_as_the_ordinary_one_does(alone, pgstall, stage):
    run([*pgstall, "record", "-p", stage.pid, "-d", 1, "-o", "/made.jsonl.zst"])
    shutil.copy(TOP / "tests/golden/recordings/workloads.jsonl", alone)
    for name in ("made.jsonl.zst", "workloads.jsonl"):
        assert run([*pgstall, "report", "--format", "json", f"/{name}"]).stdout == run(
            [PGSTALL, "report", "--format", "json", alone / name]).stdout


def test_top_finds_the_terminal_where_el9_describes_it(alone, pgstall, stage):
    shutil.copytree("/lib/terminfo", alone / "usr/share/terminfo")
    script = alone / "top.sh"
    script.write_text(shlex.join(map(str, [*pgstall, "top", "-p", stage.pid])))
    with Terminal() as terminal:
        terminal.press(f"sh {script}", "Enter")
        terminal.await_text("VERDICT")
        terminal.press("q")


def test_it_says_that_it_cannot_log_in(pgstall, stage):
    assert "statically linked" in refusal("trace", "-p", stage.pid, "--dsn", "user=postgres",
                                          command=pgstall)


def test_it_finds_users_without_the_hosts_libraries(alone, pgstall):
    (alone / "etc").mkdir()
    (alone / "etc/nsswitch.conf").write_text("passwd: sss\n")
    (alone / "etc/passwd").write_text("dba:x:4321:4321::/:/bin/sh\n")
    sweep = ["sweep", "-D", "/absent", "--user"]
    assert "no user" in refusal(*sweep, "stranger", "pgbench", command=pgstall)
    assert "/absent" in refusal(*sweep, "dba", "pgbench", command=pgstall, status=None)
