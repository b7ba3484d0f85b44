# SPDX-License-Identifier: MIT
"""Child processes that never outlive the run."""

import atexit
import contextlib
import os
import pwd
import signal
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Sequence, TypeVar

from . import sanitizers

T = TypeVar("T")

SERVER_USER = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())

# Emulated, a poll takes milliseconds, so a guest pauses for this part of the time already waited.
_BACK_OFF = 0.05 if os.environ.get("PGSTALL_GUEST") else 0

_started: dict["subprocess.Popen[str]", signal.Signals] = {}


def spawn(command: Sequence[object], *, unprivileged: bool = False,
          stop_signal: signal.Signals = signal.SIGKILL, **options: Any) -> "subprocess.Popen[str]":
    """Like Popen in text mode, in a session of its own, so that Ctrl-C reaches only us.

    The child gets `stop_signal` from stop(), at exit, and from the kernel if the calling thread
    dies first.
    """
    wrapper = ["setpriv", "--pdeathsig", stop_signal.name]
    if unprivileged and os.geteuid() == 0:
        wrapper += [f"--reuid={SERVER_USER.pw_uid}", f"--regid={SERVER_USER.pw_gid}",
                    "--clear-groups"]
        options.setdefault("cwd", "/")
    if options.get("env") is not None:
        options["env"] = sanitizers.environment() | options["env"]
    options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("start_new_session", True)
    options.setdefault("errors", "surrogateescape")
    process = subprocess.Popen([*wrapper, "--", *map(str, command)], encoding="utf-8", **options)
    _started[process] = stop_signal
    return process


def children(pid: int) -> list[int]:
    """The processes whose parent is `pid`."""
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if int(Path(f"/proc/{name}/stat").read_bytes().rpartition(b")")[2].split()[1]) == pid:
                found.append(int(name))
    return found


def _signal_family(process: "subprocess.Popen[str]", number: signal.Signals) -> None:
    for pid in [*children(process.pid), process.pid]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def stop(process: "subprocess.Popen[str]") -> None:
    """Ends a spawned process and its children, even stopped ones, and closes its pipes."""
    if process.poll() is None:
        if _started[process] != signal.SIGKILL:
            process.send_signal(_started[process])
            _signal_family(process, signal.SIGCONT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(15)
        if process.poll() is None:
            _signal_family(process, signal.SIGKILL)
            process.wait()
    _started.pop(process, None)
    for pipe in (process.stdin, process.stdout, process.stderr):
        if pipe:
            with contextlib.suppress(BrokenPipeError):
                pipe.close()


@atexit.register
def _stop_all() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for process in reversed(list(_started)):
        stop(process)


def run(command: Sequence[object], *, check: bool = True, timeout: float = 120,
        **options: Any) -> "subprocess.CompletedProcess[str]":
    """Runs a command to its end and captures its output. The options are those of spawn()."""
    process = spawn(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
    try:
        output, errors = process.communicate(timeout=timeout)
    finally:
        stop(process)
    if check and process.returncode:
        words = " ".join(map(str, command))
        raise RuntimeError(f"{words} exited with {process.returncode}:\n{output}{errors}")
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def wait_until(condition: Callable[[], T], what: str, timeout: float = 60,
               period: float = 0.005) -> T:
    """Polls until `condition` gives a true value, and returns that."""
    start = time.monotonic()
    while not (value := condition()):
        if (waited := time.monotonic() - start) > timeout:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(max(period, waited * _BACK_OFF))
    return value
