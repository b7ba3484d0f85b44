# SPDX-License-Identifier: MIT
"""pgstall record through restarts of a real server. The loop is that of top and serve too."""

import shutil
import signal
import time

import pytest

from tests.harness import Cluster, run, scratch, wait_until
from tests.trace.stage import Stage
from tests.trace.tracer import PGSTALL, refusal, rows_named, total
from tests.who.support import Scene, dsn_of

from .support import Recorder, intervals_of, lines_of, report

pytestmark = pytest.mark.usefixtures("root")


def await_saying(recorder, words, times=1):
    wait_until(lambda: recorder.errors.count(words) >= times or recorder.process.poll(), words, 120)
    assert recorder.errors.count(words) >= times, recorder.errors


def test_a_restart_onto_a_new_binary_is_a_gap_in_one_recording(build):
    with Stage(build) as stage, Recorder(stage, "--hot", "off") as recorder:
        system_id = stage.sql("SELECT system_identifier FROM pg_control_system()")
        stage.contend(stage.lock("lwlock"))
        recorder.await_intervals(2)
        before, pid = time.time_ns(), stage.pid
        stage.stop()
        await_saying(recorder, f"the server (pid {pid}) exited")
        # As a package manager does it: a new file under the old name.
        upgraded = build.postgres.with_suffix(".new")
        run(["cp", "-p", build.postgres, upgraded])
        upgraded.replace(build.postgres)
        down = time.time_ns()
        stage.start()
        await_saying(recorder, "pgstall: tracing", 2)
        after, pid = time.time_ns(), stage.pid
        stage.holder, stage.waiter = stage.session(), stage.session()
        stage.contend(stage.lock("lwlock"))
        recorder.await_intervals(11)

    result, intervals = report(recorder.path), intervals_of(recorder.path)
    assert total(rows_named(result, "known_waits"), "waits") == 2
    assert (result["server"]["pid"], result["server"]["exited"]) == (pid, False)
    assert (result["origin"]["system_id"], result["gaps"]["restarts"]) == (system_id, 1)
    [next] = [one for one in intervals if "gaps" in one]
    last, gap = intervals[next["index"] - 1], next["gaps"]
    assert last["server_exited"] and gap["longest_start_ns"] == last["start_ns"] + last["length_ns"]
    assert before < gap["longest_start_ns"] < down < next["start_ns"] < after
    assert gap["longest_start_ns"] + gap["ns"] == next["start_ns"]
    assert result["gaps"]["seconds"] == pytest.approx(gap["ns"] / 1e9, abs=1e-5)
    # What was unavailable after the restart alone would tell of a start that was not complete.
    assert not ({one["what"] for one in next.get("unavailable", [])}
                - {one["what"] for one in intervals[0].get("unavailable", [])})
    assert not any(line["index"] < next["index"] < line["index"] + line["span"]
                   for line in lines_of(recorder.path)[1:])
    assert "server restarted" in run([PGSTALL, "report", recorder.path]).stdout
    assert "server restarted" in recorder.errors


@pytest.mark.slow
def test_it_attaches_to_no_other_cluster(build):
    with Cluster(build) as cluster, Recorder(cluster, "--hot", "off") as recorder:
        pid = cluster.pid
        cluster.stop(clean=False)
        await_saying(recorder, "and waiting")
        # This one is a copy, with the same system identifier.
        with Cluster(build) as copy:
            other = scratch("other") / "recording"
            run([PGSTALL, "record", "-p", copy.pid, "--hot", "off", "-d", "500ms", "-o", other])
            settings = (cluster.data_dir / "postgresql.conf").read_text()
            for entry in cluster.data_dir.iterdir():
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
            run([build.bindir / "initdb", "--no-sync", "--no-locale", cluster.data_dir],
                unprivileged=True, env=build.environment(), timeout=600)
            (cluster.data_dir / "postgresql.conf").write_text(settings)
            cluster.start()
            assert recorder.process.wait(60) == 1
    assert "now holds another cluster" in recorder.errors
    assert {one["conditions"]["pid"] for one in intervals_of(recorder.path)} == {pid}
    assert "different servers" in refusal("report", recorder.path, other, status=1)


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [[], ["-d", "5s"]], ids=["signal", "duration"])
def test_it_can_end_in_the_gap(build, arguments):
    with Cluster(build) as cluster, Recorder(cluster, "--hot", "off", *arguments) as recorder:
        cluster.stop(clean=False)
        await_saying(recorder, "and waiting")
        if not arguments:
            recorder.process.send_signal(signal.SIGTERM)
        assert recorder.process.wait(60) == 0
    assert report(recorder.path)["server"]["exited"] and "recorded" in recorder.errors


@pytest.mark.slow
def test_names_are_looked_up_after_a_restart(build):
    with Scene(build) as scene, Recorder(scene, "--dsn", dsn_of(scene), "--hot", "off") as recorder:
        scene.stop()
        scene.start()
        await_saying(recorder, "pgstall: tracing", 2)
        scene.holder, scene.waiter = scene.session(), scene.session()
        scene.holder.query("CREATE TABLE after_restart AS SELECT 1")

        def is_named():
            scene.contend("hold_page('after_restart', 0, false)", "TABLE after_restart")
            return any("after_restart" in name["name"] for one in intervals_of(recorder.path)
                       for name in one.get("names", []))

        wait_until(is_named, "the table's name", period=0.1)
