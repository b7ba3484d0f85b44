# SPDX-License-Identifier: MIT
"""The commands whose own tests need a browser, tmux, Prometheus or a fast machine."""

import json
import os
import pty
import select

from tests.harness import run, spawn, stop, wait_until
from tests.recording.support import Recorder, report
from tests.serve.test_serve import Exporter
from tests.sweep.test_sweep import sweep
from tests.trace.tracer import PGSTALL, UNGUARDED, Trace, row_for


def test_without_a_pmu_there_are_no_cycles(stage):
    said = run([PGSTALL, "doctor", "-p", stage.pid]).stdout
    assert "probes load and attach" in said and "n/a   cycles: " in said and "TSC" not in said, said
    lock = stage.lock("spinlock")
    with Trace(stage) as trace:
        stage.contend(lock)
    assert (trace.report["cycle_source"], row_for(trace.report, lock)["cycles"]) == (None, None)
    assert {"cycles", "undisturbed spins and cycles"} <= {
        gap["what"] for gap in trace.report["unavailable"]}


def test_record_report_and_diff(stage):
    lock = stage.lock("lwlock")
    with Recorder(stage, *UNGUARDED) as recorder:
        stage.contend(lock, 0.5)
        recorder.await_intervals(2)
    row = row_for(report(recorder.path), lock)
    assert row["waits"] == 1 and stage.holder.pid in {holder["pid"] for holder in row["holders"]}
    assert "TSC" not in run([PGSTALL, "report", "--verbose", recorder.path]).stdout
    assert "known_waits" in run([PGSTALL, "diff", "--format", "json", *[recorder.path] * 2]).stdout


def test_serve(stage):
    series = 'pgstall_lock_wait_seconds_sum{kind="lwlock",name="known_waits"}'
    with Exporter("-p", stage.pid) as exporter:
        exporter.await_value("pgstall_traced_seconds_total", bool)
        seen = stage.contend(stage.lock("lwlock"))
        exporter.await_value(series, bool)
        assert 0.02 <= exporter.samples()[series] <= seen.wall_ns / 1e9


def test_top(stage):
    ours, theirs = pty.openpty()
    top = spawn([PGSTALL, "top", "-p", stage.pid], stdin=theirs, stdout=theirs,
                env={"TERM": "xterm", "LINES": "30", "COLUMNS": "100"})
    screen = bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 4096))
        assert top.poll() is None, screen
        return text.encode() in screen

    try:
        wait_until(lambda: shows("No backend waited"), "top to start", 300, period=0.1)
        with stage.held(lock := stage.lock("lwlock")):
            stage.start_waiting(lock)
            wait_until(lambda: shows(f"known_waits[{lock.number}]"), "the lock", period=0.1)
        stage.seen()
        os.write(ours, b"q")
        assert top.wait(60) == 0
    finally:
        stop(top)
        os.close(ours)
        os.close(theirs)


def test_sweep(stage):
    stage.sql("CREATE UNLOGGED TABLE hot AS SELECT 0 n")
    command = sweep(stage, "--clients", "1,6", "--runs", 1, "-d", 4, "--format", "json",
                    script="BEGIN;\nUPDATE hot SET n = n + 1;\nSELECT pg_sleep(0.1);\nEND;")
    output = run(command, env=stage.client_environment(), timeout=600).stdout
    _, crowd = json.loads(output)["points"]
    assert crowd["verdict"]["bottleneck"] == "heavyweight_locks", crowd["verdict"]
