# SPDX-License-Identifier: MIT
"""A throw-away copy of this system in which to install things, and the clone to install from."""

import os
import subprocess
from pathlib import Path
from typing import Any, Optional

import pytest

from tests.harness import BUILD, TOP, Build, run, scratch, spawn, stop

CLONE = BUILD / "tests/packages/home/pgstall"

_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root",
                "LC_ALL": "C.UTF-8", "DEBIAN_FRONTEND": "noninteractive"}


def make(goal: str) -> None:
    """Runs make in the checkout, apart from the make that may have started the tests."""
    environment = {key: value for key, value in os.environ.items()
                   if key not in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL")}
    run(["make", "-C", TOP, f"-j{os.cpu_count()}", goal,
         f"BUILD={os.environ.get('PGSTALL_BUILD', 'build')}"], env=environment, timeout=2400)


def debs() -> dict[str, Path]:
    return {path.name.split("_")[0]: path for path in CLONE.glob("build/deb/*.deb")}


class Root:
    """It has `source` at /src, `build` where Debian installs it, and a network of its own."""

    def __init__(self, build: Build, source: Path = CLONE):
        self.bindir = Path(f"/usr/lib/postgresql/{build.major}/bin")
        if not build.config["BINDIR"].endswith(str(self.bindir)):
            pytest.skip(f"{build} is not laid out as Debian's packages are")
        self._process = spawn(
            ["unshare", "--mount", "--net", Path(__file__).with_name("make-root"), scratch("root"),
             Path(build.config["BINDIR"]).parents[3], source, TOP, BUILD], stdout=subprocess.PIPE)
        assert self._process.stdout and self._process.stdout.readline() == "ready\n"

    def __enter__(self) -> "Root":
        return self

    def __exit__(self, *_: object) -> None:
        stop(self._process)

    def path(self, name: object) -> Path:
        """Good only where no absolute link is on the way."""
        return Path(f"/proc/{self._process.pid}/root{name}")

    def command(self, *words: object, user: Optional[str] = None) -> list[object]:
        """A command line, to be run outside, that runs `words` inside."""
        become = ["setpriv", f"--reuid={user}", "--regid=nogroup", "--init-groups",
                  "--pdeathsig=keep"] if user else []
        return ["nsenter", f"--target={self._process.pid}", "--mount", "--net", "--root", "--wd",
                "env", "-i", *(f"{key}={value}" for key, value in _ENVIRONMENT.items()), *become,
                *words]

    def run(self, script: str, *arguments: object, user: Optional[str] = None,
            **options: Any) -> "subprocess.CompletedProcess[str]":
        return run(self.command("bash", "-ec", script, "-", *arguments, user=user), timeout=600,
                   **options)

    def hide_source(self) -> None:
        self.run("mount -t tmpfs hidden /src && test ! -e /src/Makefile && test ! -e \"$1\"",
                 TOP / "Makefile")

    def show_source(self) -> None:
        self.run("umount /src")

    def install_debs(self, major: int) -> None:
        """The server is there, but dpkg need not know of it."""
        self.run(f"dpkg --ignore-depends=postgresql-{major} -i /src/build/deb/*.deb")
