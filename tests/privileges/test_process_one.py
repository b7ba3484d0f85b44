# SPDX-License-Identifier: MIT
"""Inside a container whose process 1 is the server, pgstall leaves it no child to inherit."""

import shutil

import pytest

from tests.harness import run
from tests.production.container import DATA_DIR, Container
from tests.trace.stage import EXTENSION
from tests.trace.tracer import PGSTALL, refusal


def test_dsn_is_refused_and_the_server_keeps_its_sessions(build):
    if not shutil.which("runc"):
        pytest.skip("install runc")
    with Container(build, build.build_extension(EXTENSION) / "known_waits.so") as server:
        inside = ["nsenter", "--pid", f"--target={server.pid}", "unshare", "--mount-proc", PGSTALL]
        trace = ["trace", "-p", 1, "-d", "100ms"]
        run([*inside, *trace])
        assert "--init" in refusal(*trace, "--dsn", f"user=postgres host=/proc/1/root{DATA_DIR}",
                                   command=inside)
        assert server.holder.value("SELECT 1") == "1"
