# SPDX-License-Identifier: MIT
"""The BPF provider on this machine's kernel: conformance, and providers that come and go."""

import contextlib
import errno
import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests.harness import BUILD, children, publish, run, scratch, spawn, wait_until

from . import conformance
from .member import BPF, NONE, UNKNOWN, Member, meet
from .server import client_environment, serving

pytestmark = [
    pytest.mark.usefixtures("root"),
    pytest.mark.skipif(Path("/dev/oncpu").exists(), reason="clients would use the loaded oncpu.ko"),
]


def cpu_ticks(pid):
    with contextlib.suppress(OSError):
        return int(Path(f"/proc/{pid}/stat").read_text().split()[13])
    return 0


@pytest.fixture
def socket():
    return scratch("oncpu") / "socket"


@pytest.fixture(scope="module")
def results():
    path = scratch("oncpu") / "socket"
    with serving(path):
        return run([conformance.PROGRAM, "bpf"], check=False, env=client_environment(path),
                   timeout=600)


@pytest.mark.parametrize("case", conformance.cases("bpf"))
def test_conformance(results, case):
    conformance.check(results, case)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=lambda s: s.name)
def test_running_members_follow_a_provider_that_comes_goes_and_returns(socket, ending):
    with Member(socket) as first, Member(socket) as second:
        assert first.call("join", 0) == -errno.ENOENT
        with serving(socket) as server:
            meet(first, second, BPF)
            old = second.call("self")
            server.send_signal(ending)
            server.wait()
        wait_until(lambda: first.call("join", 0) == -errno.ENOENT, "the heartbeat to be missed")
        assert first.call("provider") == NONE
        assert first.call("state", old) == UNKNOWN
        # The second member never saw the gap.
        with serving(socket):
            meet(first, second, BPF)
            assert first.call("state", old) == UNKNOWN


def test_a_stopped_server_blocks_nobody(socket):
    with Member(socket) as first, Member(socket) as second, serving(socket) as server:
        wait_until(lambda: first.call("join", 0) == 0, "a first member")
        server.send_signal(signal.SIGSTOP)
        wait_until(lambda: first.call("join", 0) == -errno.EINPROGRESS, "the heartbeat to stop")
        assert second.call("join", 20) == -errno.EINPROGRESS
        assert second.call("ping", 20) == -errno.ETIMEDOUT
        wait_until(lambda: second.call("join", 0) == -errno.ETIMEDOUT, "the hang to be reported")
        server.send_signal(signal.SIGCONT)
        meet(first, second, BPF)


def test_the_lock_excludes_while_its_provider_dies_and_returns(socket):
    """The benchmark's driver fails if an update is lost. Its workers burn CPU once all are in."""
    driver = publish(BUILD / "tests/bench/oncpu_locks")
    with serving(socket) as server:
        load = spawn([driver, "oncpu", 8, 100, 100, 1, 2500],
                     env=client_environment(socket), stdout=subprocess.PIPE, unprivileged=True)
        wait_until(lambda: any(cpu_ticks(pid) > 2 for pid in children(load.pid))
                   or load.poll() is not None, "the workers to start")
        server.kill()
    with serving(socket):
        output, _ = load.communicate(timeout=60)
    assert load.returncode == 0 and json.loads(output)["operations"]
