# SPDX-License-Identifier: MIT
"""Real kernels, old and new. Each boots once."""

import pytest

from tests.guest import SERIES, Guest
from tests.guest import test_guests as usual
from tests.harness import CACHE
from tests.oncpu import conformance

from .scenes import AS_5_10, AS_5_15

pytestmark = pytest.mark.all_guests

# What each release lacks, by the kernel's history.
LACKS = {"5.10": AS_5_10, "5.15": AS_5_15, "6.1": "task-lookup,uprobe-links", "6.12": "", "7.3": ""}

# Debian has no 5.15, so set-up cannot fetch one.
OTHERS = [series for series in LACKS
          if series not in SERIES and (series != "5.15" or (CACHE / "linux-5.15").exists())]

known_waits = usual.known_waits


def script(guest, module, *arguments):
    return guest.run(["/usr/bin/python3", "-m", module, *arguments], timeout=900).stdout


def check_suite(result, provider):
    for case in usual.all_but_full_table(provider):
        conformance.check(result, case)


class EveryKernel:
    def test_the_features_are_found_and_the_counts_are_right(self, guest, known_waits):
        found = {*script(guest, "tests.kernels.scenes", known_waits).split()}
        # Only the later stable releases of 6.12 have safe return probes.
        if guest.series == "6.12":
            found.discard("return-probes")
        assert found == {*LACKS[guest.series].split(",")} - {""}


class TestUsualKernels(EveryKernel):
    """tests/guest has the module and the provider on these."""

    @pytest.fixture(scope="class", params=SERIES)
    def guest(self, request, known_waits):
        with Guest(request.param) as booted:
            yield booted


class TestOtherKernels(EveryKernel):
    @pytest.fixture(scope="class", params=OTHERS)
    def guest(self, request, known_waits):
        with Guest(request.param) as booted:
            yield booted

    def test_the_tracer_loads_with_other_options(self, guest, known_waits):
        said = script(guest, "tests.guest.staged_waits", known_waits, "thorough")
        assert "the counts are right" in said

    def test_the_module(self, guest):
        check_suite(usual.with_module(guest, f"{usual.SUITE} module {usual.FULL_TABLE}"), "module")

    def test_the_provider_serves_or_says_why_not(self, guest):
        result = guest.run(f"""{usual.ONCPU} serve &
                               while kill -0 $! && [ ! -S /run/oncpu.sock ]; do sleep 0.1; done
                               kill -0 $! && {usual.SUITE} bpf {usual.FULL_TABLE}
                               kill $!; wait""", check=False)
        if "timers" in LACKS[guest.series]:
            assert "lacks task-registers, atomics, timers; load the module" in result.stderr
        else:
            check_suite(result, "bpf")
