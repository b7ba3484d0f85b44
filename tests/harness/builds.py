# SPDX-License-Identifier: MIT
"""The PostgreSQL builds that the tests run, and this run's private copy of each."""

import functools
import os
import re
import shutil
from pathlib import Path
from typing import Optional

from .paths import CACHE, PREBUILT, TOP, scratch
from .process import run

MAJORS = range(13, 20)

# Debian's packages, by suite. The newer suites have newer compilers.
_DEBIAN = {"debian": 15, "trixie": 17, "sid": 18, "experimental": 19}


def _mirror(source: Path, target: Path, real_folders: list[Path]) -> None:
    """Rebuilds a tree from links, but with real folders on the way to `real_folders`."""
    for entry in source.iterdir():
        if any(folder.is_relative_to(entry) for folder in real_folders):
            (target / entry.name).mkdir()
            _mirror(entry, target / entry.name, real_folders)
        else:
            (target / entry.name).symlink_to(entry)


def _move_prefix(program: Path, old: Path, new: Path) -> None:
    """Does to a conda program what installing it in `new` would have done.

    Other builds find their folders from their own path, and have no such padded strings.
    """
    data = program.read_bytes()
    for folder in ("lib", "share"):
        padded = bytes(old / folder).ljust(200, b"\0")
        data = data.replace(padded, bytes(new / folder).ljust(len(padded), b"\0"))
    program.write_bytes(data)


class Build:
    """One installation of PostgreSQL.

    A probe that is attached by file fires in every process that runs the file, so a run never
    starts the installed executable. It starts its own copy, in a tree of links to the rest.
    """

    def __init__(self, name: str, pg_config: Path, strip: bool = False):
        self.name = name
        self.pg_config = pg_config
        self._strip = strip
        self._extensions: dict[Path, Path] = {}

    def __repr__(self) -> str:
        return self.name

    @functools.cached_property
    def config(self) -> dict[str, str]:
        """What the installed pg_config prints: BINDIR, INCLUDEDIR-SERVER, VERSION and so on."""
        lines = run([self.pg_config]).stdout.splitlines()
        return {key: value for key, _, value in (line.partition(" = ") for line in lines)}

    @property
    def version(self) -> str:
        """For example "15.20"."""
        return self.config["VERSION"].split()[1]

    @property
    def major(self) -> int:
        return int(re.split(r"\D", self.version)[0])

    @functools.cached_property
    def stripped(self) -> "Build":
        """The same build with no symbol table in its executable."""
        return self if self._strip else Build(f"{self.name}-stripped", self.pg_config, strip=True)

    @functools.cached_property
    def _folders(self) -> dict[str, Path]:
        installed = {"bin": Path(self.config["BINDIR"]), "lib": Path(self.config["PKGLIBDIR"]),
                     "extension": Path(self.config["SHAREDIR"]) / "extension"}
        prefix = Path(os.path.commonpath(list(installed.values())))
        root = scratch(self.name)
        _mirror(prefix, root, list(installed.values()))
        folders = {key: root / path.relative_to(prefix) for key, path in installed.items()}
        # These find the rest of the tree from their own path, after following links.
        for program in ("postgres", "initdb", "pg_ctl", "pg_config"):
            (folders["bin"] / program).unlink()
            shutil.copy(installed["bin"] / program, folders["bin"])
            _move_prefix(folders["bin"] / program, prefix, root)
        if self._strip:
            run(["strip", folders["bin"] / "postgres"])
        return folders

    @property
    def bindir(self) -> Path:
        return self._folders["bin"]

    @property
    def pkglibdir(self) -> Path:
        return self._folders["lib"]

    @property
    def postgres(self) -> Path:
        return self.bindir / "postgres"

    @functools.cached_property
    def has_usdt(self) -> bool:
        return b"lwlock__wait__start" in self.postgres.read_bytes()

    def environment(self) -> dict[str, str]:
        """For this build's programs: nothing in it can point them at another server."""
        variables = {key: value for key, value in os.environ.items() if not key.startswith("PG")}
        # Debian's clients have no run path, and the host may have no libpq. A newer suite's have
        # been given one, and its libc is no good to the host's programs.
        if (Path(self.config["LIBDIR"]) / "libpq.so.5").exists() and self.uses_host_libc:
            if "-rpath" not in self.config["LDFLAGS"]:
                variables["LD_LIBRARY_PATH"] = self.config["LIBDIR"]
        return variables | {"LC_ALL": "C"}

    def install(self, *files: Path) -> None:
        """Adds libraries (.so) and extension files (.control, .sql) to the private copy."""
        for file in files:
            target = self._folders["lib" if file.suffix == ".so" else "extension"] / file.name
            target.unlink(missing_ok=True)
            shutil.copyfile(file, target)

    @functools.cached_property
    def _missing_headers(self) -> Path:
        # conda-forge's 18 includes xlocale.h, which glibc has dropped, and needs nothing from it.
        folder = scratch("include")
        (folder / "xlocale.h").touch()
        return folder

    @property
    def compiler(self) -> str:
        """One that is installed, and makes libraries for this build's libc."""
        return "musl-gcc" if "musl" in self.config["CC"] else "gcc"

    @property
    def uses_host_libc(self) -> bool:
        return self.compiler == "gcc" and not (Path(self.config["LIBDIR"]) / "libc.so.6").exists()

    def compiler_flags(self) -> list[str]:
        """What a C file needs to include this build's server headers."""
        return ["-D_GNU_SOURCE", "-isystem", self.config["INCLUDEDIR-SERVER"],
                "-isystem", self.config["INCLUDEDIR"], "-idirafter", str(self._missing_headers)]

    def _compile(self, source: Path, variables: tuple[str, ...]) -> Path:
        output = scratch(source.name)
        environment = {key: value for key, value in os.environ.items()
                       if key not in ("MAKEFLAGS", "MFLAGS")}
        # conda-forge's builds name a compiler that is not installed, and its newer warnings.
        flags = [flag for flag in self.config["CFLAGS"].split() if not flag.startswith("-W")]
        flags += ["-Wall", "-Werror", "-idirafter", str(self._missing_headers)]
        run(["make", "-C", output, "-f", source / "Makefile", f"VPATH={source}",
             f"PG_CONFIG={self.pg_config}", f"CC={self.compiler}", "with_llvm=no",
             f"CFLAGS={' '.join(flags)}", *variables], env=environment)
        return output

    def build_extension(self, source: Path, *variables: str) -> Path:
        """Builds source/Makefile with PGXS, once, and installs the result in the private copy.

        `variables` are NAME=VALUE arguments for make. Returns the folder of the output.
        """
        if source not in self._extensions:
            output = (PREBUILT / source.relative_to(TOP) if PREBUILT
                      else self._compile(source, variables))
            self.install(*(file for folder in (source, output) for file in folder.iterdir()
                           if file.suffix in (".so", ".control", ".sql")))
            self._extensions[source] = output
        return self._extensions[source]


@functools.cache
def find_builds() -> list[Build]:
    """Those in PGSTALL_PG_CONFIGS (pg_config paths, with colons between), or else the cache's."""
    if not (listed := os.environ.get("PGSTALL_PG_CONFIGS")):
        paths = {f"{suite}-{major}":
                 CACHE / f"{suite}-{major}/usr/lib/postgresql/{major}/bin/pg_config"
                 for suite, major in _DEBIAN.items()}
        paths |= {f"conda-{major}": CACHE / f"conda-{major}/bin/pg_config" for major in MAJORS}
        return [Build(name, path) for name, path in paths.items() if path.exists()]

    builds = []
    for index, path in enumerate(filter(None, listed.split(":"))):
        if not os.path.isfile(path):
            raise FileNotFoundError(f"PGSTALL_PG_CONFIGS names {path}, which is not a pg_config")
        builds.append(Build(f"listed{index}", Path(path).absolute()))
        builds[-1].name += f"-{builds[-1].major}"
    return builds


def default_build() -> Optional[Build]:
    """Debian's, unless PGSTALL_PG_CONFIGS names others: then the first of those."""
    return next(iter(find_builds()), None)
