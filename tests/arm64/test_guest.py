# SPDX-License-Identifier: MIT
"""The ordinary tests, and those of inside/, on emulated processors with Debian's arm64 server."""

import pytest

from .guest import Arm64Guest, prepare

pytestmark = pytest.mark.arm64

_HELPER = ["tests/arm64/inside/test_helper.py"]

# For each of QEMU's processors, the arguments of each run of pytest there.
SUITES = {
    # That of Graviton 2 and Ampere Altra. Its PMU would make every trap several times as slow.
    "neoverse-n1,pmu=off": {
        "known-waits": ["tests/trace/test_known_waits.py"],
        # An emulator cannot make the loads that the others need.
        "holders": ["tests/trace/test_holders.py",
                    "-k", "not saturating and not lock_manager and not servers_own"],
        "helper": _HELPER,
        "blockers": ["tests/blockers/test_versions.py", "tests/blockers/test_hangs.py",
                     "-k", "test_versions or rare_lwlock or spinlock_holder or own_section"
                     " or each_instruction"],
        "callers": ["tests/who/test_callers.py", "-k", "not static"],
        "commands": ["tests/arm64/inside/test_commands.py"],
        "providers": ["tests/arm64/inside/test_providers.py"],
        # The guest has one build of the server.
        "hint": [*(f"tests/pg_oncpu/test_{name}.py"
                   for name in ("decisions", "lwlocks", "startup", "tracing")),
                 "-k", "not another_build"],
    },
    # It signs return addresses, and checks the targets of indirect branches.
    "max,sve=off,sme=off,pauth-impdef=on": {
        "pmu": ["tests/arm64/inside/test_pmu.py"],
        "signed-holders": ["tests/trace/test_holders.py", "-k", "every_build"],
        "compilers": ["tests/arm64/inside/test_compilers.py"],
    },
    # That of the first Graviton. It has no `swp`, so the helper takes its other way.
    "cortex-a72,pmu=off": {"exclusive-helper": _HELPER},
}


@pytest.fixture(scope="module")
def guest(request, build):
    prepare(build)
    with Arm64Guest(request.param) as guest:
        yield guest


@pytest.mark.parametrize("guest, arguments", [
    pytest.param(cpu, arguments, id=name)
    for cpu, suites in SUITES.items() for name, arguments in suites.items()], indirect=["guest"])
def test_suite(guest, arguments):
    guest.run_tests(*arguments)
