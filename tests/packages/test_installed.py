# SPDX-License-Identifier: MIT
"""Installed either way, with the source out of sight, each part does its job."""

import re
import signal
import subprocess

import pytest

from tests.harness import CACHE, TOP, run, spawn, stop, wait_until
from tests.privileges.grants import running
from tests.trace.stage import Stage
from tests.trace.tracer import parse_report, row_for

from .root import Root, debs

VERSION = re.findall(r"^VERSION := (\S+)", (TOP / "Makefile").read_text(), re.M)[0]
UNITS = ["pgstall-serve.service", "pgstall-record.service", "oncpu.service"]
OURS = r"find /usr /etc -name '*pgstall*' -o -name '*oncpu*' | sort"


@pytest.fixture(scope="module")
def stage(build):
    with Stage(build) as cluster:
        yield cluster


def test_building_leaves_nothing_outside_build(clone, build):
    assert run(["git", "-C", clone, "status", "--porcelain", "--ignored"]).stdout == "!! build/\n"
    assert list(clone.parent.iterdir()) == [clone]
    assert set(debs()) >= {"pgstall", "oncpu", "oncpu-dkms", "liboncpu0", "liboncpu-dev",
                           f"postgresql-{build.major}-pg-oncpu"}
    assert all(f"_{VERSION}_" in path.name for path in debs().values())


def test_make_deb_names_a_missing_server(clone):
    result = run(["make", "-C", clone, "deb", "PG_CONFIG=/absent/pg_config"], check=False)
    assert result.returncode and "postgresql-server-dev" in result.stderr and debs()


def check_dkms(system):
    headers = CACHE / "linux-6.1/build"
    if not system.path(headers).exists():
        pytest.skip(f"no {headers} under /var: run `sudo make test` on Debian 12")
    release = (CACHE / "linux-6.1/modules").resolve().name
    system.run(f'mkdir /lib/modules/{release}; ln -s "$1" /lib/modules/{release}/build;'
               f"dkms autoinstall -k {release}", headers)
    said = system.run(f"modinfo /lib/modules/{release}/updates/dkms/oncpu.ko").stdout
    assert re.search(rf"^vermagic: +{release} ", said, re.M), said


class Installed:
    def test_versions_and_manuals(self, system):
        for tool in ("pgstall", "oncpu"):
            assert system.run(f"{tool} --version").stdout == f"{tool} {VERSION}\n"
            page = system.run(f"man {tool}").stdout
            assert f"{tool} {VERSION}" in page and "@" not in page
        system.run('man -w liboncpu; cd "$1"/share; test -s doc/pgstall/docs/install.md;'
                   "ls pgstall/{grafana.json,alerts.yml} bash-completion/completions/"
                   "{pgstall,oncpu}", self.PREFIX)

    def test_a_known_wait_is_recorded_and_reported(self, system, stage):
        lock = stage.lock("spinlock")
        with running(system.command("pgstall", "record", "-p", stage.pid, "-o", "/tmp/recording"),
                     "recording to"):
            seen = stage.contend(lock)
        report = parse_report(system.run("pgstall report --format json /tmp/recording").stdout)
        row = row_for(report, lock)
        assert (row["waits"], row["spins"]) == (1, seen.spins)
        page = system.run("pgstall report --html /tmp/page /tmp/recording; cat /tmp/page").stdout
        assert 'id="verdict"' in page and "Dygraph" in page

    def test_the_extension_and_the_example_use_the_provider(self, system):
        system.run(f"cc -o /tmp/counter {self.EXAMPLE} $(pkg-config --cflags --libs oncpu)")
        assert f"=> {self.LIBRARY}" in system.run("ldd /tmp/counter").stdout
        system.run(f"{system.bindir}/initdb --no-sync --no-locale -U postgres /tmp/data",
                   user="nobody")
        system.run("adduser --quiet nobody oncpu")
        with running(system.command("oncpu", "serve", "--group", "oncpu"), "oncpu: serving"):
            assert system.run("/tmp/counter", user="nobody").stdout == (
                "joined a table\ncounted to 8000000\n")
            server = spawn(system.command(
                system.bindir / "postgres", "-D/tmp/data", "-k/tmp/data", "-h", "", "-c",
                "shared_preload_libraries=pg_oncpu", user="nobody"),
                stop_signal=signal.SIGQUIT, stdout=subprocess.DEVNULL)

            def sql(text, **options):
                return system.run(f'{system.bindir}/psql -qAt -h /tmp/data -U postgres -c "$1"',
                                  text, **options).stdout

            try:
                wait_until(lambda: sql("SELECT 1", check=False) or server.poll(), "the server")
                sql("CREATE EXTENSION pg_oncpu")
                wait_until(lambda: sql("SELECT provider FROM pg_oncpu_stats") == "bpf\n",
                           "a backend to join")
            finally:
                stop(server)

    def test_units_are_sound_hardened_and_off(self, system):
        verified = system.run('systemd-analyze verify "$@"', *UNITS, "oncpu.socket")
        assert not re.search("pgstall|oncpu", verified.stderr), verified.stderr
        for unit in UNITS:
            assert system.run(f"systemctl is-enabled {unit}", check=False).stdout == "disabled\n"
            # It fails above that exposure, in tenths. A unit with no sandbox has over 90.
            system.run(f"systemd-analyze security --offline=yes --threshold=30 {unit}")
        system.run("id pgstall")


class TestPackages(Installed):
    PREFIX = "/usr"
    EXAMPLE = "/usr/share/doc/liboncpu-dev/examples/counter.c"
    LIBRARY = "/lib/x86_64-linux-gnu/liboncpu.so.0"

    @pytest.fixture(scope="class")
    def system(self, clone, build):
        with Root(build) as system:
            system.before = system.run(OURS).stdout
            system.install_debs(build.major)
            system.hide_source()
            yield system

    def test_dkms_builds_the_module(self, system):
        check_dkms(system)

    def test_purging_leaves_only_the_recordings(self, system):
        system.run('mkdir -p /var/lib/pgstall; touch /var/lib/pgstall/kept; dpkg --purge "$@";'
                   "test -e /var/lib/pgstall/kept", *debs())
        assert system.run(OURS).stdout == system.before


class TestMakeInstall(Installed):
    PREFIX = "/usr/local"
    EXAMPLE = "/usr/local/share/doc/oncpu/counter.c"
    LIBRARY = "/usr/local/lib/liboncpu.so.0"

    @pytest.fixture(scope="class")
    def system(self, clone, build):
        with Root(build) as system:
            system.before = system.run(OURS).stdout
            system.run(f"make -C /src -j2 install PG_CONFIG={system.bindir}/pg_config;"
                       "systemd-sysusers")
            system.hide_source()
            yield system

    def test_uninstall_leaves_nothing(self, system):
        system.show_source()
        system.run(f"make -C /src uninstall PG_CONFIG={system.bindir}/pg_config")
        assert system.run(OURS).stdout == system.before
        assert system.run("find /usr/local ! -type d").stdout == ""
