# SPDX-License-Identifier: MIT
"""Runs the ordinary tests in an arm64 guest, with all that they would compile made beforehand."""

import functools
import shutil
from pathlib import Path

from tests.binary.tools import ARM64_SYSROOT
from tests.guest import Guest
from tests.guest.machines import arm64
from tests.harness import BUILD, TOP, Build, Cluster, run

CROSS = BUILD / "arm64"
PREBUILT = CROSS / "prebuilt"

ENVIRONMENT = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PGSTALL_BUILD": str(CROSS),
               "PGSTALL_PREBUILT": str(PREBUILT), "PGSTALL_STRETCH": "10",
               "PGSTALL_PG_CONFIGS": "/usr/lib/postgresql/15/bin/pg_config"}

_EXTENSIONS = ["tests/extension", "tests/blockers/extension", "tests/pg_oncpu/trials",
               "tests/server/oracle", "tests/who/extension", "user/pg_oncpu"]

# Ways to build the stand-in for PostgreSQL of tests/binary.
COMPILERS = [
    "gcc -O0 -pie -fPIE",
    "gcc -O2 -no-pie -fno-pie -fomit-frame-pointer",
    "gcc -O3 -pie -fPIC -mbranch-protection=standard -fstack-protector-strong",
    "gcc -Os -pie -fPIE -mcpu=neoverse-v1",
    "gcc -O2 -pie -fPIE -flto=auto -ffat-lto-objects -DSPLIT=1",
    "gcc -O2 -pie -fPIE -flto=auto -mbranch-protection=standard -DSPLIT=2",
    "clang -O2 -pie -fPIE -mbranch-protection=standard",
]


class _CrossBuild(Build):
    @property
    def compiler(self) -> str:
        return f"aarch64-linux-gnu-gcc --sysroot={ARM64_SYSROOT} -mbranch-protection=standard"

    def compile_into(self, source: Path, folder: Path) -> None:
        output = self._compile(source, (f"ARCHIVE_DIR={CROSS}",))
        shutil.copytree(output, folder, dirs_exist_ok=True)


def build_fixture(compiler: str) -> Path:
    name, *options = compiler.split()
    command = ["aarch64-linux-gnu-gcc"] if name == "gcc" else [name, "--target=aarch64-linux-gnu"]
    program = PREBUILT / "fixtures" / compiler
    program.parent.mkdir(parents=True, exist_ok=True)
    run([*command, *options, "-rdynamic", "-o", program,
         *sorted(TOP.glob("tests/binary/fixture/*.c"))])
    return program


@functools.cache
def prepare(build: Build) -> None:
    """`build` is this machine's PostgreSQL 15, whose new data directory suits arm64 too."""
    cross = _CrossBuild("arm64", ARM64_SYSROOT / "pg_config")
    for source in _EXTENSIONS:
        cross.compile_into(TOP / source, PREBUILT / source)
    for compiler in COMPILERS:
        build_fixture(compiler)
    with Cluster(build, start=False) as cluster:
        shutil.copytree(cluster.data_dir, PREBUILT / "data", dirs_exist_ok=True)


class Arm64Guest(Guest):
    def __init__(self, cpu: str):
        super().__init__("6.1", machine=arm64(cpu))

    def __enter__(self) -> "Arm64Guest":
        self.run("echo +cpu >/sys/fs/cgroup/cgroup.subtree_control")
        return self

    def run_tests(self, *arguments: object) -> None:
        """Prints pytest's output. A skip fails, since nobody would see it."""
        result = self.run(
            ["/usr/bin/python3", "-m", "pytest", "-p", "no:cacheprovider", "-v", "-rs", *arguments],
            check=False, timeout=3600, env=ENVIRONMENT)
        print(result.stdout, result.stderr)
        assert result.returncode == 0 and "SKIPPED" not in result.stdout
