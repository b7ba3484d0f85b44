# SPDX-License-Identifier: MIT
"""pgstall sweep, with a real pgbench."""

import json
import os
import signal
import subprocess
import time
from xml.etree import ElementTree

import pytest

from tests.harness import BUILD, SERVER_USER, Cluster, run, scratch, spawn, stop, wait_until
from tests.harness.cluster import WORKLOADS
from tests.trace.stage import Stage
from tests.trace.tracer import refusal

pytestmark = pytest.mark.usefixtures("root")


def sweep(cluster, *options, script="SELECT 1;"):
    file = scratch("script") / "workload.sql"
    file.write_text(script)
    return [BUILD / "pgstall", "sweep", "-p", cluster.pid, "-d", 1, "--user", SERVER_USER.pw_name,
            *options, "--", cluster.build.bindir / "pgbench", "-n", "-f", file]


HOT_ROW = "BEGIN;\nUPDATE hot SET n = n + 1;\nSELECT pg_sleep(0.005);\nEND;"


@pytest.mark.parametrize("script, bottleneck, finding, locks", [
    pytest.param(HOT_ROW, "heavyweight_locks", "hot_rows", [], id="rows"),
    pytest.param("SELECT count(*) FROM generate_series(1, 20000);", "cpu", "cpu_shortage", [],
                 id="cpu"),
    pytest.param((WORKLOADS / "lock-manager.sql").read_text(), "locks", "fast_path_overflow",
                 ["LockManager"], id="lwlock", marks=pytest.mark.slow),
])
def test_the_reason_is_what_binds_the_load(build, script, bottleneck, finding, locks):
    folder = scratch("outputs")
    many = 32 if locks else 4 * os.cpu_count()
    with Cluster(build) as cluster:
        cluster.sql("CREATE UNLOGGED TABLE hot AS SELECT 0 n")
        if locks:
            cluster.prepare("lock-manager")
        command = sweep(cluster, "--clients", f"1,{many}", "--runs", 1, "-d", 4 if locks else 1,
                        "--save", folder / "sweep.json", "-o", folder / "sweep.svg", script=script)
        text = run([*command, "-Mprepared"], env=cluster.client_environment()).stdout
    saved = json.loads((folder / "sweep.json").read_text())
    one, crowd = saved["points"]
    first = crowd["verdict"]["findings"][0]
    assert (crowd["verdict"]["bottleneck"], first["id"]) == (bottleneck, finding), text
    assert one["verdict"]["bottleneck"] not in ("locks", "heavyweight_locks"), text
    assert [lock["name"] for lock in crowd["locks"] if lock["limits"]] == locks
    assert 0 < crowd["pgbench_cpus"] < os.cpu_count()
    for output in text, (folder / "sweep.svg").read_text():
        assert first["title"] in output
        assert [lock["name"] for lock in crowd["locks"] if lock["name"] in output] == locks
    assert run([BUILD / "pgstall", "sweep", "--load", folder / "sweep.json"]).stdout == text


@pytest.mark.slow
def test_a_collapsed_run_is_flagged_with_its_lock(build):
    chart = scratch("chart") / "sweep.svg"
    with Stage(build) as stage:
        lock = stage.lock("lwlock")
        script = f"SELECT wait_for('lwlock', {lock.number}, 'shared', 100), pg_sleep(0.002);"
        process = spawn(sweep(stage, "--clients", "4,1", "--runs", 3, "--format", "json", "-o",
                              chart, script=script), env=stage.client_environment(),
                        stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        try:
            next(line for line in process.stderr if "run 3 of 3 with 1 " in line)
            with stage.held(lock):
                wait_until(lambda: stage.waiter.value(
                    "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'known_waits'"
                ) == "4", "the next run's clients to wait")
                # For longer than the run is meant to last.
                time.sleep(1.3)
            output, errors = process.communicate(timeout=60)
        finally:
            stop(process)
    assert process.returncode == 0, errors
    one, four = json.loads(output)["points"]
    assert (one["clients"], four["clients"]) == (1, 4)
    for point in one, four:
        assert point["tps"] == sorted(run["tps"] for run in point["runs"])[1]
        assert 10e3 < point["cpu_ns_per_transaction"] < 2e6
    assert four["runs"][2]["collapse"]["lock"]["name"] == "known_waits", four
    assert all(run["collapse"] is None or run["collapse"]["lock"] is None
               for run in one["runs"] + four["runs"][:2])
    drawn = list(ElementTree.parse(chart).iter())
    assert {"1", "4", "Transactions a second"} <= {element.text for element in drawn}
    assert sum(element.get("r") == "5" for element in drawn) >= 1


def test_finished_runs_are_reported_after_ctrl_c(build):
    with Cluster(build) as cluster:
        process = spawn(sweep(cluster, "--clients", "2,3"), env=cluster.client_environment(),
                        stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        try:
            next(line for line in process.stderr if "run 1 of 3" in line)
            process.send_signal(signal.SIGINT)
            output, _ = process.communicate(timeout=60)
        finally:
            stop(process)
    rows = [line.split() for line in output.splitlines()[3:5]]
    assert process.returncode == 0
    assert rows[0][:2] == ["2", "1"] and rows[1][:3] == ["3", "0", "n/a"]


def test_mistakes_are_refused_and_nothing_is_overwritten(build):
    kept = scratch("chart") / "kept.svg"
    kept.write_text("mine")
    with Cluster(build) as cluster, Cluster(build) as other:
        assert "--force" in refusal(*sweep(cluster, "-o", kept)[1:], status=1)
        assert "--clients" in refusal(*sweep(cluster, "--clients", "1,x")[1:])
        assert "remove -c8" in refusal(*sweep(cluster)[1:], "-c8")
        for environment, script, complaint in [(cluster, "SELECT 1/0;", "division by zero"),
                                               (other, "SELECT 1;", "another server")]:
            result = run(sweep(cluster, script=script), env=environment.client_environment(),
                         check=False)
            assert result.returncode == 1 and complaint in result.stderr, result
    assert kept.read_text() == "mine"
