# SPDX-License-Identifier: MIT
"""--by caller and --format folded."""

import re

import pytest

from tests.harness import Build
from tests.trace.tracer import Trace, rows_named, total

from .support import Scene, callers, functions_of, split_off_debug_file

UNLOCK = "SELECT pg_advisory_unlock(1)"


@pytest.mark.parametrize("form", ["unstripped", "stripped", "debug file"])
def test_static_caller(unstripped, form):
    expected = {f"postgres+{start:#x}" if form == "stripped" else name
                for start, (_, names) in functions_of(unstripped.postgres).items()
                for name in names if name.startswith("AdvanceXLInsertBuffer")}
    build = unstripped.stripped if form == "stripped" else unstripped
    if form == "debug file":
        build = Build("with-debug-file", unstripped.pg_config)
        split_off_debug_file(build.postgres, build.bindir / "postgres.debug")
    with Scene(build) as scene, Trace(scene, "--by", "caller", "--hot", "off") as trace:
        scene.contend("hold_wal_buffers()",
                      "SELECT pg_logical_emit_message(false, '', repeat('x', 2000000))")
    found = {callers(row)[0] for row in rows_named(trace.report, "WALBufMapping") if row["waits"]}
    assert found and found <= expected


def test_acquisitions_per_caller(scene):
    with Trace(scene, "--by", "caller", "--hot", "exact") as trace:
        scene.waiter.query("SELECT acquire_from_callers(300, 70)")
    # A sample of the profile can add a row, which has time but no caller and no calls.
    rows = [row for row in rows_named(trace.report, "AutoFile") if row["acquires"]]
    assert {callers(row)[0]: row["acquires"] for row in rows} == {
        "first_caller": 300, "second_caller": 70}
    assert total(rows, "acquires") == 370


def test_folded(scene):
    scene.waiter.query("SELECT pg_advisory_lock(1)")
    with Trace(scene, "--hot", "off", format="folded") as trace:
        scene.contend("hold_lock_manager()", UNLOCK)
    lines = trace.output.splitlines()
    assert all(re.fullmatch(r"[^;]+(;[^;]+)* [1-9]\d*", line) for line in lines)
    [frames] = (line.rpartition(" ")[0].split(";") for line in lines if "LockManager" in line)
    assert frames[-1] == "lwlock:LockManager" and "LockRelease" in frames[-3:]
    if "-fno-omit-frame-pointer" in scene.build.config["CFLAGS"]:
        outermost_first = ["PostmasterMain", "PostgresMain", "PortalRun", "LockRelease"]
        assert [frame for frame in frames if frame in outermost_first] == outermost_first
