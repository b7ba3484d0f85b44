# SPDX-License-Identifier: MIT
"""Where the checkout, the build, the cache and this run's temporary files are."""

import atexit
import functools
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
BUILD = TOP / os.environ.get("PGSTALL_BUILD", "build")
# tests/sanitized.mk makes it inside the plain build. `make test-sanitized` has it as BUILD.
SANITIZED = BUILD if BUILD.name == "sanitized" else BUILD / "sanitized"
CACHE = Path(os.environ.get("PGSTALL_CACHE", "/var/cache/pgstall-dev"))
# Where compiling or initdb would be slow: has `data`, and extensions under their sources' paths.
PREBUILT = Path(_given) if (_given := os.environ.get("PGSTALL_PREBUILT")) else None

# The server's user must be able to read what a run creates.
os.umask(0o022)

# By default these two end Python without running its clean-up.
for _number in (signal.SIGTERM, signal.SIGHUP):
    if signal.getsignal(_number) == signal.SIG_DFL:
        signal.signal(_number, lambda number, _: sys.exit(128 + number))


@functools.cache
def _run_folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="pgstall-"))
    folder.chmod(0o755)
    return folder


@atexit.register
def _remove_run_folder() -> None:
    # Registered before the clean-up of processes, so it runs after that.
    if _run_folder.cache_info().currsize:
        shutil.rmtree(_run_folder(), ignore_errors=True)


def scratch(name: str) -> Path:
    """A new, empty folder that every user can read. It is removed at exit."""
    folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=_run_folder()))
    folder.chmod(0o755)
    return folder


def publish(file: Path) -> Path:
    """A copy of a file that every user can read and run, wherever the checkout is."""
    copy = Path(shutil.copy(file, scratch("file")))
    copy.chmod(0o755)
    return copy
