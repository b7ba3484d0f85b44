# SPDX-License-Identifier: MIT
"""The Containerfile's image, run with the flags that it gives, beside a server in a container."""

import json
import re
import shutil
import sys

import pytest

from tests.harness import BUILD, TOP, run, scratch, wait_until
from tests.privileges.grants import running
from tests.production.checks import stalled
from tests.production.container import Container, inner_pid
from tests.trace.stage import EXTENSION
from tests.trace.tracer import parse_report, row_for

from .root import make

FLAGS = re.findall(r"--(?:read-only|cap-\w+=\S+|security-opt=\S+)",
                   (TOP / "user/dist/Containerfile").read_text())
SCRAPE = """import http.client
connection = http.client.HTTPConnection("127.0.0.1", 9753)
connection.request("GET", "/metrics")
print(connection.getresponse().read().decode())"""


@pytest.fixture(scope="module")
def podman(root):
    if not shutil.which("podman"):
        pytest.skip("no podman: run `sudo make test-packages` on Debian 12")
    make("test-image")
    command = [TOP / "tests/packages/podman", scratch("podman")]
    run([*command, "load", "--input", BUILD / "tests/packages/image.tar"], timeout=600)
    return command


@pytest.fixture(scope="module")
def server(build):
    with Container(build, build.build_extension(EXTENSION) / "known_waits.so") as stage:
        yield stage


def sidecar(podman, server, *arguments, flags=FLAGS):
    """Podman's default limits are higher than some hosts allow."""
    return [*podman, "run", "--rm", "--pull=never", "--network=none", "--cgroups=no-conmon",
            "--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096",
            f"--pid=ns:/proc/{server.pid}/ns/pid", *flags, "pgstall", *arguments]


def test_it_finds_the_server_and_names_a_holder(podman, server):
    output, lock = scratch("trace") / "output", server.lock("lwlock")
    with open(output, "w") as file, running(sidecar(podman, server, "trace", "--format", "json"),
                                            "pgstall: tracing", stdout=file):
        with stalled(server, lock):
            server.start_waiting(lock)
            blockers = json.loads(run(sidecar(podman, server, "blockers", "--format=json")).stdout)
        server.seen()
    report, holder = parse_report(output.read_text()), inner_pid(server.holder.pid)
    assert [root["pid"] for root in blockers["roots"]] == [holder]
    assert report["server"]["pid"] == 1
    assert holder in {blamed["pid"] for blamed in row_for(report, lock)["holders"]}
    assert server.sql("SELECT 1") == "1"


def test_by_default_it_serves_metrics(podman, server):
    with running(sidecar(podman, server, flags=[*FLAGS, "--name=serving"]), "0.0.0.0:9753/metrics"):
        pid = run([*podman, "inspect", "--format={{.State.Pid}}", "serving"]).stdout.strip()
        scrape = ["nsenter", "--net", f"--target={pid}", sys.executable, "-c", SCRAPE]
        wait_until(lambda: "\npgstall_attached 1" in run(scrape).stdout, "it to attach", period=0.1)


def test_without_the_flags_it_names_what_it_lacks(podman, server):
    result = run(sidecar(podman, server, "trace", flags=[]), check=False)
    assert result.returncode == 1 and "CAP_BPF" in result.stderr and "container" in result.stderr


def test_the_manual_grants_a_pod_the_same():
    [granted] = re.findall(r"--cap-add=(\S+)", " ".join(FLAGS))
    assert f"add: [{granted.replace(',', ', ')}]" in (TOP / "docs/install.md").read_text()
