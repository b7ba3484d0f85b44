# SPDX-License-Identifier: MIT
"""pgstall record against real servers."""

import os
import subprocess
import time

import pytest

from tests.harness import Cluster, run, scratch, wait_until
from tests.trace.stage import Stage
from tests.trace.tracer import PGSTALL, UNGUARDED, Trace, refusal, row_for

from .support import Recorder, intervals_of, lines_of, report, vital, written

pytestmark = pytest.mark.usefixtures("root")


@pytest.fixture(scope="module")
def stage(build):
    with Stage(build) as cluster:
        yield cluster


def test_totals_equal_those_of_a_trace(stage):
    locks = [stage.lock("lwlock"), stage.lock("spinlock")]
    with (Trace(stage, "--hot", "off") as trace,
          Recorder(stage, "--hot", "off", *UNGUARDED) as recorder):
        # Each of the long waits is open at the end of an interval or two.
        seen = {lock: [stage.contend(lock, seconds) for seconds in (0.01, 0.25, 0.01)]
                for lock in locks}
        recorder.await_intervals(6)
    assert any(line.get("span") == 10 for line in lines_of(recorder.path))
    assert any("open_waits" in line for line in intervals_of(recorder.path))
    recorded = report(recorder.path)
    assert not recorded["open_waits"]
    for lock in locks:
        ours, theirs = row_for(recorded, lock), row_for(trace.report, lock)
        for field in ("kind", "name", "site", "partition", "waits", "spins", "sleeps", "modes",
                      "open_waits"):
            assert ours[field] == theirs[field], field
        assert ours["waits"] == 3
        # Each tracer reads the clock for itself.
        assert ours["wait_ns"] == pytest.approx(theirs["wait_ns"], rel=0.1)
        assert 0.27e9 <= ours["wait_ns"] <= sum(wait.wall_ns for wait in seen[lock])
        assert stage.holder.pid in {holder["pid"] for holder in ours["holders"]}

    by_backend = row_for(report("--by", "backend", recorder.path), locks[0])
    assert (by_backend["backend_type"], by_backend["waits"]) == ("client backend", 3)
    assert "--by caller" in refusal("report", "--by", "caller", recorder.path)


def test_commits_are_those_of_pgbench(each_major):
    """Read-only ones, and those of connections too short to be seen."""
    with Cluster(each_major) as cluster:
        script = scratch("script") / "select.sql"
        script.write_text("SELECT 1")
        with Recorder(cluster, "--hot", "off") as recorder:
            cluster.pgbench("-n", "-f", script, "-c", 2, "-t", 500).wait()
            cluster.pgbench("-n", "-f", script, "-C", "-t", 20).wait()
            recorder.await_intervals(4)
    intervals = intervals_of(recorder.path)
    assert "cannot be read" not in recorder.errors
    # To connect takes a transaction, and pgbench makes a few connections of its own.
    assert 1040 <= vital(intervals, "transactions") <= 1055
    assert vital(intervals, "stalled_ns") > 0
    assert not any(vital([one], "stalled_ns") and vital([one], "transactions") for one in intervals)
    assert 0 < vital(intervals, "cpu_busy_ns") <= vital(intervals, "cpu_ns")
    assert vital(intervals, "cpu_ns") == pytest.approx(
        os.cpu_count() * vital(intervals, "counted_ns"), rel=0.5)
    assert vital(intervals, "dirty_readings") == len(intervals)


def test_a_checkpoint_and_autovacuum_appear_when_they_ran(build, start_cluster):
    cluster = start_cluster(build, {"autovacuum_naptime": 1})
    cluster.sql("CREATE TABLE slow WITH (autovacuum_vacuum_cost_delay = 100,"
                " autovacuum_vacuum_cost_limit = 1) AS SELECT generate_series(1, 100000)")
    with Recorder(cluster, "--hot", "off") as recorder, cluster.session() as session:
        recorder.await_intervals(3)
        began = time.time_ns()
        session.query("CHECKPOINT")
        ended = time.time_ns()
        cluster.configure({"autovacuum": "on"})
        cluster.reload()
        wait_until(lambda: session.value("SELECT count(*) FROM pg_stat_activity"
                                         " WHERE query LIKE 'autovacuum:%slow'") != "0",
                   "autovacuum", period=0.05)
        recorder.await_intervals(3)
    intervals = intervals_of(recorder.path)
    writing = {one["index"]: one["activity"]["tallies"].get("checkpoint_write_ns", 0)
               for one in intervals}
    assert 0 < sum(writing.values()) <= ended - began
    for one in intervals:
        if writing[one["index"]]:
            assert began <= one["start_ns"] + one["length_ns"]
            assert intervals[one["index"] - 1]["start_ns"] <= ended
    assert not vital(intervals[:3], "autovacuum_ns") and vital(intervals[-2:], "autovacuum_ns")


def test_kill_leaves_every_interval_and_force_replaces_them(stage):
    with Recorder(stage) as recorder:
        recorder.await_intervals(3)
        recorder.process.kill()
        recorder.process.wait()
    path, content = recorder.path, recorder.path.read_bytes()
    assert path.stat().st_mode & 0o777 == 0o600
    assert report(path)["seconds"] == pytest.approx(
        sum(one["length_ns"] for one in intervals_of(path)) / 1e9, abs=1e-5)

    assert "--force" in refusal("record", "-p", stage.pid, "-o", path)
    refusal("record", "-p", os.getpid(), "--force", "-o", path, status=None)
    (link := path.with_name("link")).symlink_to(path)
    assert "not a regular file" in refusal("record", "-p", stage.pid, "--force", "-o", link)
    assert path.read_bytes() == content
    run([PGSTALL, "record", "-p", stage.pid, "-d", "100ms", "--force", "-o", path])
    assert len(intervals_of(path)) == 1


@pytest.mark.parametrize("suffix", [".gz", ".zst"])
def test_a_compressed_recording_survives_kill_and_cat(stage, suffix):
    folder = scratch("packed")
    with Recorder(stage, "--hot", "off", path=folder / f"killed{suffix}") as killed:
        killed.await_intervals(3)
        killed.process.kill()
        killed.process.wait()
    with Recorder(stage, "--hot", "off", "--rotate", "1kB", path=folder / f"r{suffix}"):
        wait_until((folder / f"r.1{suffix}").exists, "rotation")
    files = [killed.path, folder / f"r{suffix}", folder / f"r.1{suffix}"]
    run([{".gz": "gzip", ".zst": "zstd"}[suffix], "-t", *files[1:]])
    assert "was killed" in run([PGSTALL, "report", killed.path]).stderr
    assert report(written(b"".join(file.read_bytes() for file in files)))["seconds"] == (
        pytest.approx(sum(one["length_ns"] for file in files for one in intervals_of(file)) / 1e9,
                      abs=1e-5))


def test_a_dash_is_standard_output_and_the_first_release_could_read_it(stage, tmp_path):
    """Its reader skips fields that it does not know, but refuses such a value of these."""
    data = subprocess.run([PGSTALL, "record", "-p", str(stage.pid), "-d", "300ms", "-o", "-"],
                          stdout=subprocess.PIPE, cwd=tmp_path, check=True).stdout
    header, interval = lines_of(written(data))
    assert report(written(data))["server"]["pid"] == stage.pid and not list(tmp_path.iterdir())
    assert header["schema"] == 1
    assert interval["overhead"]["level"] in ("full", "no_hot", "no_detail")
    assert [interval["conditions"][name] for name in ("by", "hot", "waits")] == [
        "lock", "sampled", "sleeps"]
    assert "--rotate needs" in refusal("record", "--rotate", "1MB", "-o", "-")


def test_a_full_disk_leaves_whole_lines(stage):
    disk = scratch("disk")
    if run(["mount", "-t", "tmpfs", "-o", "size=32k", "tmpfs", disk], check=False).returncode:
        pytest.skip("cannot mount a tmpfs")
    try:
        with Recorder(stage, "--hot", "off", path=disk / "full") as recorder:
            assert recorder.process.wait(60) == 1
        assert "No space left on device" in recorder.errors
        assert recorder.path.read_text().endswith("}\n") and intervals_of(recorder.path)
        assert not run([PGSTALL, "report", recorder.path]).stderr

        content = recorder.path.read_bytes()
        run(["dd", "if=/dev/zero", f"of={disk}/rest"], check=False)
        for command in (["record", "-p", stage.pid, "--hot", "off", "-o"],
                        ["report", written(content), "--html"]):
            result = run([PGSTALL, *command, recorder.path, "--force"], check=False)
            assert result.returncode == 1 and "the old file is unchanged" in result.stderr
            assert recorder.path.read_bytes() == content
            assert {file.name for file in disk.iterdir()} == {"full", "rest"}
    finally:
        run(["umount", disk])


def test_rotation_keeps_the_newest_and_spares_strangers(stage):
    folder = scratch("rotation")
    (folder / "r.1").write_text("not ours")
    with Recorder(stage, "--rotate", "1kB", "--keep", 3, path=folder / "r"):
        wait_until(lambda: {file.name for file in folder.iterdir()} - {
            "r", "r.1", "r.2", "r.3", "r.4"}, "rotation")
    assert (folder / "r.1").read_text() == "not ours"
    files = sorted(set(folder.iterdir()) - {folder / "r.1"}, key=lambda file: -int(file.suffix[1:]))
    assert len(files) == 3
    oldest, whole = intervals_of(files[-1])[0], report(*files)
    newest = intervals_of(files[0])[-1]
    assert whole["seconds"] == pytest.approx(
        (newest["start_ns"] + newest["length_ns"] - oldest["start_ns"]) / 1e9, abs=0.01)


@pytest.mark.parametrize("arguments", [["--rotate", "lots"], ["--rotate", "5"], ["--keep", 2]])
def test_bad_options(arguments, tmp_path):
    assert "--rotate" in refusal("record", *arguments, "-o", tmp_path / "file")
    assert "-o FILE" in refusal("record")
    assert not list(tmp_path.iterdir())
