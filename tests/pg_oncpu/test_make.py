# SPDX-License-Identifier: MIT
"""The top Makefile builds and installs the extension where it can, and says so where not."""

import os
import shutil
from pathlib import Path

import pytest

from tests.harness import BUILD, TOP, run


@pytest.fixture
def make(tmp_path):
    """Builds in a folder of its own, from the archives that are already made."""
    kept = [f"--old-file={shutil.copy(BUILD / f'lib{name}.a', tmp_path)}"
            for name in ("binary", "oncpu", "base")]
    environment = {key: value for key, value in os.environ.items() if key != "MAKEFLAGS"}
    return lambda *words: run(["make", "-C", TOP, f"BUILD={tmp_path}", *kept, *words],
                              env=environment)


def test_install(build, make, tmp_path):
    root = tmp_path / "root"
    make("install-pg_oncpu", f"PG_CONFIG={build.pg_config}", f"DESTDIR={root}")
    assert (tmp_path / "pg_oncpu.so").exists()
    extension = Path(build.config["SHAREDIR"]) / "extension"
    assert {"/" / file.relative_to(root) for file in root.rglob("*") if file.is_file()} == {
        Path(build.config["PKGLIBDIR"]) / "pg_oncpu.so", extension / "pg_oncpu.control",
        extension / "pg_oncpu--1.0.sql", extension / "pg_oncpu--1.0--1.1.sql"}


@pytest.mark.parametrize("exists, reason", [(False, "there is no"), (True, "no server headers")])
def test_missing_headers_are_no_failure(make, tmp_path, exists, reason):
    pg_config = tmp_path / "pg_config"
    if exists:
        pg_config.write_text(f"#!/bin/sh\necho {tmp_path}/absent\n")
        pg_config.chmod(0o755)
    errors = make("install-pg_oncpu", f"PG_CONFIG={pg_config}", f"DESTDIR={tmp_path}").stderr
    assert errors.count("\n") == 1 and reason in errors and "postgresql-server-dev" in errors
    assert not (tmp_path / "pg_oncpu.so").exists()
