# SPDX-License-Identifier: MIT
"""The set-up script, against stand-ins for apt and dpkg."""

import os

import pytest

from tests.harness import TOP, run

SETUP = TOP / ".ci/setup"
ALL_PACKAGES = {word for file in SETUP.glob("packages.d/*.txt")
                for line in file.read_text().splitlines() for word in line.split("#")[0].split()}

APT_GET = """#!/bin/sh
case $1 in
--simulate) echo "$PLAN" ;;
install) echo "$@" >"$FOLDER/installed"; "$PGSTALL_POLICY_RC"; echo $? >"$FOLDER/verdict"
    exit "$STATUS" ;;
esac
"""


@pytest.fixture
def set_up(root, tmp_path):
    def call(missing, plan="", status=0):
        (tmp_path / "debian-15").mkdir(exist_ok=True)
        (tmp_path / "apt-get").write_text(APT_GET)
        (tmp_path / "dpkg-query").write_text("#!/bin/sh\n" + "".join(
            f"echo {'config-files' if name in missing else 'installed'} {name}\n"
            for name in ALL_PACKAGES))
        for program in ("apt-get", "dpkg-query"):
            (tmp_path / program).chmod(0o755)
        return run([SETUP / "run", "demo"], check=False, env={
            "PATH": f"{tmp_path}:{os.environ['PATH']}", "PGSTALL_CACHE": tmp_path,
            "PGSTALL_POLICY_RC": tmp_path / "policy", "FOLDER": tmp_path, "PLAN": plan,
            "STATUS": str(status)})
    return call


def test_does_nothing_when_nothing_is_missing(set_up, tmp_path):
    result = set_up(missing=[])
    assert (result.returncode, result.stderr) == (0, "")
    assert not (tmp_path / "installed").exists()


def test_installs_and_names_only_what_is_missing(set_up, tmp_path):
    result = set_up(missing=["clang", "libbpf-dev", "shellcheck"])
    assert (result.returncode, result.stderr) == (0, "setup: installing clang libbpf-dev\n")
    assert ALL_PACKAGES & set((tmp_path / "installed").read_text().split()) == {
        "clang", "libbpf-dev"}
    assert (tmp_path / "verdict").read_text() == "101\n"
    assert not (tmp_path / "policy").exists()


@pytest.mark.parametrize("plan", ["Inst libpq5 [15.1-1] (15.2-1 Debian:12 [amd64])",
                                  "Inst postgresql-15 (15.2-1 Debian:12 [amd64])"])
def test_never_touches_postgresql_as_a_dependency(set_up, tmp_path, plan):
    result = set_up(missing=["clang"], plan=f"Inst clang (14 Debian:12 [amd64])\n{plan}")
    assert result.returncode == 1 and plan.split()[1] in result.stderr
    assert not (tmp_path / "installed").exists()


@pytest.mark.parametrize("status", [0, 100])
def test_puts_back_the_hosts_service_policy(set_up, tmp_path, status):
    (tmp_path / "policy").write_text("the host's own")
    assert set_up(missing=["clang"], status=status).returncode == status
    assert (tmp_path / "verdict").read_text() == "101\n"
    assert (tmp_path / "policy").read_text() == "the host's own"
