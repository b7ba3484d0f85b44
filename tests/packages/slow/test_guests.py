# SPDX-License-Identifier: MIT
"""On Debian's kernels: the capabilities, and the packages under a real systemd and udev."""

import shutil

import pytest

from tests.guest import SERIES, Guest
from tests.harness import BUILD, CACHE, TOP, Cluster, run

from ..root import debs


@pytest.fixture(scope="module")
def known_waits(build):
    with Cluster(build, start=False):
        return shutil.copy(build.build_extension(TOP / "tests/extension") / "known_waits.so",
                           BUILD / "tests")


@pytest.fixture(scope="module")
def example():
    example = BUILD / "tests/counter"
    run(["cc", "-O2", f"-I{TOP}/user/oncpu/lib", "-o", example,
         TOP / "user/oncpu/example/counter.c",
         BUILD / "liboncpu.a"])
    return example


@pytest.fixture(params=SERIES)
def guest(request, known_waits, example):
    with Guest(request.param) as guest:
        yield guest


def test_capabilities(known_waits, guest):
    said = guest.run(["/usr/bin/python3", "-m", "tests.packages.slow.paranoia", known_waits])
    # Debian's 6.1 has the stable series' check in its uprobe events, and 6.12 uses no such events.
    assert said.stdout.splitlines() == [
        "3: needs CAP_SYS_ADMIN",
        "2: needs CAP_SYS_ADMIN" if guest.series == "6.1" else "2: spares CAP_SYS_ADMIN"]


def test_services(clone, known_waits, example, guest):
    guest.run(["modprobe", "-d", CACHE / f"linux-{guest.series}", "overlay"])
    said = guest.run([TOP / "tests/packages/slow/boot-systemd", debs()["pgstall"],
                      debs()["oncpu"], "--", "/usr/bin/python3", "-m",
                      "tests.packages.slow.services", known_waits, guest.module, example],
                     timeout=900)
    assert said.stdout.endswith("the services work\n")
