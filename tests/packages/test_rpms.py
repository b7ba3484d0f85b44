# SPDX-License-Identifier: MIT
"""The RPMs: in an empty root with EL9's glibc, and in a copy of this system with its services."""

import os
import re
import shutil
from pathlib import Path

import pytest

from tests.harness import BUILD, CACHE, TOP, run, scratch
from tests.privileges.grants import running
from tests.trace.stage import Stage
from tests.trace.tracer import refusal

from .elsewhere import check_metrics, check_trace, empty_root, inside
from .root import Root, make
from .test_installed import OURS, Installed, check_dkms

GLIBC = CACHE / "el9-glibc"


@pytest.fixture(scope="module")
def rpms(root):
    if not shutil.which("rpmlint"):
        pytest.skip("no rpmlint: run `sudo make test-packages` on Debian 12")
    make("rpm")
    return {path.name.rsplit("-", 2)[0]: path for path in BUILD.glob("rpm/*.rpm")}


@pytest.fixture(scope="module")
def stage(build):
    with Stage(build) as cluster:
        yield cluster


def rpm(folder, *arguments, **options):
    return run(["rpm", "--root", folder, "--dbpath", "/var/lib/rpm", *arguments], **options)


@pytest.fixture(scope="module")
def el9(rpms, build):
    """RPM checks every dependency and runs every scriptlet, none of which may complain."""
    if not GLIBC.exists():
        pytest.skip(f"no {GLIBC}: run `sudo make test-packages` with micromamba installed")
    folder, work = empty_root(), scratch("el9")
    run(["rpmbuild", "-bb", "--dbpath", work, f"--define=_topdir {work}", f"--define=glibc {GLIBC}",
         f"--define=pg_major {build.major}", Path(__file__).with_name("el9.spec")])
    rpm(folder, "--install", *work.glob("RPMS/*/*.rpm"))
    said = rpm(folder, "--install", *(path for name, path in rpms.items() if name != "oncpu-dkms"))
    assert not re.search("scriptlet|not found", said.stderr), said.stderr
    rpm(folder, "--install", "--test", rpms["oncpu-dkms"])
    return folder


def test_the_packages_are_those_of_debian(rpms, build):
    assert set(rpms) == {"pgstall", "oncpu", "oncpu-dkms", "liboncpu", "liboncpu-devel",
                         f"pg_oncpu_{build.major}"}


def test_rpmlint_is_quiet(rpms):
    result = run(["rpmlint", "--strict", "--config", TOP / "user/dist/rpm/rpmlint.toml",
                  *rpms.values()], check=False, timeout=600)
    assert result.returncode == 0 and "0 errors, 0 warnings" in result.stdout, result.stdout


def test_pgstall_works_with_the_glibc_of_el9(el9, stage):
    pgstall = inside(el9, "/usr/bin/pgstall")
    assert "Red Hat" in run(inside(el9, "/lib64/libc.so.6")).stdout
    check_trace(pgstall, stage)
    check_metrics(pgstall, stage)
    assert "--dsn needs libpq: libpq.so.5" in refusal("trace", "-p", stage.pid, "--dsn", "postgres",
                                                      command=pgstall, status=None)


def test_oncpu_works_with_the_glibc_of_el9(el9):
    (el9 / "run").mkdir()
    with running(inside(el9, "/usr/bin/oncpu", "serve"), "oncpu: serving"):
        assert run(inside(el9, "/usr/bin/oncpu", "state", os.getpid())).stdout == "sleeping\n"


def test_the_extension_is_where_pgdg_looks(el9, build):
    home = el9 / f"usr/pgsql-{build.major}"
    assert (home / "lib/pg_oncpu.so").exists()
    assert (home / "share/extension/pg_oncpu.control").exists()


class TestRpms(Installed):
    PREFIX = "/usr"
    EXAMPLE = "/usr/share/doc/liboncpu-devel/counter.c"
    LIBRARY = "/usr/lib64/liboncpu.so.0"

    @pytest.fixture(scope="class")
    def system(self, rpms, build):
        """Links make Debian's server, linker and pkg-config look where those of EL9 do."""
        with Root(build, BUILD / "rpm") as system:
            system.run(f"""mkdir -p /usr/pgsql-{build.major}/share; cd /usr/pgsql-{build.major}
                ln -s /usr/lib/postgresql/{build.major}/lib .
                ln -s /usr/share/postgresql/{build.major}/extension share
                echo /usr/lib64 >/etc/ld.so.conf.d/el9.conf; mkdir -p /usr/lib64/pkgconfig
                rm -rf /usr/lib/pkgconfig; ln -s ../lib64/pkgconfig /usr/lib""")
            system.before = system.run(OURS).stdout
            system.run("rpm --install --nodeps /src/*.rpm")
            system.hide_source()
            yield system

    def test_dkms_builds_the_module(self, system):
        check_dkms(system)

    def test_an_upgrade_keeps_the_module_and_what_is_enabled(self, system):
        system.show_source()
        system.run("systemctl enable pgstall-serve oncpu; rpm --reinstall --nodeps /src/*.rpm;"
                   "systemctl is-enabled pgstall-serve; systemctl is-enabled oncpu")
        assert "installed" in system.run("dkms status oncpu").stdout

    def test_erasing_leaves_nothing(self, system, rpms):
        system.run('rpm --erase "$@"', *rpms)
        assert system.run(OURS).stdout == system.before
