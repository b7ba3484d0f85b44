# SPDX-License-Identifier: MIT
"""The module, the BPF provider and the tracer on Debian's kernels. Each boot serves one class."""

import shlex
import shutil
import tempfile

import pytest

from tests.harness import BUILD, TOP, Cluster
from tests.oncpu import conformance

from . import SERIES, Guest, GuestError

# Emulation makes its 4,096 threads slow, so the module has it on the first kernel alone. The BPF
# provider has it on the host.
FULL_TABLE = "a_full_table_refuses_and_then_reuses_a_slot"
ONCPU = shlex.quote(str(BUILD / "oncpu"))
SUITE = shlex.quote(str(conformance.PROGRAM))


def all_but_full_table(provider):
    return [case for case in conformance.cases(provider) if case != FULL_TABLE]


def boot(series, preempt):
    with Guest(series, preempt=preempt) as guest:
        said = guest.run("uname -r; mount -t debugfs none /sys/kernel/debug; "
                         "cat /sys/kernel/debug/sched/preempt").stdout
        assert said.startswith(f"{series}.") and f"({preempt})" in said
        yield guest


def with_module(guest, command):
    guest.load_module()
    try:
        return guest.run(command, check=False)
    finally:
        guest.run("rmmod oncpu && test ! -e /dev/oncpu")


@pytest.fixture(scope="module")
def known_waits(build):
    """Builds here what would take long there: the extension, and a data directory for the cache."""
    Cluster(build, start=False).close()
    with tempfile.TemporaryDirectory(dir=BUILD / "tests") as shared:
        yield shutil.copy(build.build_extension(TOP / "tests/extension") / "known_waits.so", shared)


class TestDefaultPreemption:
    # The first kernel's boot is the one that `make test` has.
    @pytest.fixture(scope="class", params=[
        pytest.param(SERIES[0], marks=pytest.mark.one_guest), *SERIES[1:]])
    def guest(self, request, known_waits):
        yield from boot(request.param, "voluntary")

    @pytest.fixture(scope="class")
    def results(self, guest):
        return with_module(guest, f"{SUITE} module {FULL_TABLE}")

    @pytest.mark.parametrize("case", all_but_full_table("module"))
    def test_module(self, results, case):
        conformance.check(results, case)

    def test_members_move_from_the_server_to_the_module(self, guest):
        guest.run(f"/usr/bin/python3 -m tests.oncpu.member {shlex.quote(str(guest.module))}"
                  " && rmmod oncpu")

    def test_the_tracer_counts_staged_waits(self, guest, known_waits):
        output = guest.run(["/usr/bin/python3", "-m", "tests.guest.staged_waits", known_waits])
        assert "the counts are right" in output.stdout


class TestLongRuns:
    @pytest.fixture(scope="class", params=SERIES)
    def guest(self, request, known_waits):
        yield from boot(request.param, "voluntary")

    @pytest.mark.parametrize("guest", SERIES[:1], indirect=True)
    def test_full_table(self, guest):
        conformance.check(with_module(guest, f"{SUITE} module"), FULL_TABLE)

    def test_the_tracer_loads_with_other_options(self, guest, known_waits):
        output = guest.run(["/usr/bin/python3", "-m", "tests.guest.staged_waits", known_waits,
                            "thorough"])
        assert "the counts are right" in output.stdout

    def test_known_waits_in_a_container(self, guest, known_waits):
        output = guest.run(["/usr/bin/python3", "-m", "tests.production.in_guest", known_waits])
        assert "the counts are right" in output.stdout


class TestFullPreemption:
    @pytest.fixture(scope="class", params=SERIES)
    def guest(self, request):
        yield from boot(request.param, "full")

    @pytest.fixture(scope="class")
    def module_results(self, guest):
        return with_module(guest, f"{SUITE} module {FULL_TABLE}")

    @pytest.fixture(scope="class")
    def bpf_results(self, guest):
        return guest.run(f"""{ONCPU} serve &
                             while kill -0 $! && [ ! -S /run/oncpu.sock ]; do sleep 0.1; done
                             {SUITE} bpf {FULL_TABLE}
                             kill $! && wait""", check=False)

    @pytest.mark.parametrize("case", all_but_full_table("module"))
    def test_module(self, module_results, case):
        conformance.check(module_results, case)

    @pytest.mark.parametrize("case", all_but_full_table("bpf"))
    def test_bpf(self, bpf_results, case):
        conformance.check(bpf_results, case)

    def test_the_module_loads_and_unloads_while_tasks_switch(self, guest):
        """The hooks go while they are firing; the device is root's until udev gives it away."""
        output = guest.run(f"""set -e
            yes | cat >/dev/null &
            for round in 1 2 3 4 5; do
                insmod {shlex.quote(str(guest.module))}
                stat -c %a /dev/oncpu
                {ONCPU} state 1
                rmmod oncpu
            done
            kill $!
            ! {ONCPU} state 1""")
        assert output.stdout.split() == ["600", "sleeping"] * 5
        assert "no provider" in output.stderr

    def test_a_warning_in_the_log_fails_the_run(self, guest):
        with pytest.raises(GuestError, match="a drill"):
            guest.run("echo '<3>WARNING: a drill' >/dev/kmsg; sleep 0.5")
