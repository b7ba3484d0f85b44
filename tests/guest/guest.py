# SPDX-License-Identifier: MIT
"""Boots a guest that sees the host's programs, this checkout and the cache, all read-only."""

import contextlib
import functools
import lzma
import os
import re
import select
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path
from typing import Mapping, Optional, Sequence, Union

import pytest

from tests.harness import BUILD, CACHE, TOP, run, scratch, spawn, stop, wait_until

from .faults import TROUBLE
from .machines import X86_64, Machine

SERIES = ("6.1", "6.12")

_VIRTIOFSD = "/usr/lib/qemu/virtiofsd"
_MEMORY = "2G"
# Mitigations only slow the emulator. QEMU does not see virtiofsd write to a page, so it would run
# the code that the page last had, but for the kernel's zeroing it first.
_COMMAND_LINE = ("loglevel=5 panic=-1 oops=panic mitigations=off cryptomgr.notests "
                 "init_on_alloc=1 sysctl.kernel.hung_task_timeout_secs=60")
# KASAN does more than a machine's `checks`, and its boot takes longer the more memory there is.
_DEBUG_OPTIONS = "mem=512M"
# Machine check, bad page, oops, warning, soft lock-up.
_BAD_TAINTS = 1 << 4 | 1 << 5 | 1 << 7 | 1 << 9 | 1 << 14
# A guest sends a dot every two seconds, from the end of its boot.
_SILENCE_SECONDS = 30
_BOOT_SECONDS = 120
# For the rest of a complaint to reach the log.
_COMPLAINT_SECONDS = 5


class GuestError(Exception):
    """The guest's kernel complained, hung or died."""


def _is_debug(series: str) -> bool:
    return series.endswith("-debug")


def _shares(root: Path) -> dict[Path, Path]:
    """The host's folder for each of the guest's, with each before those inside it."""
    listed = filter(None, os.environ.get("PGSTALL_PG_CONFIGS", "").split(":"))
    own = {TOP, BUILD, CACHE, _exchange(), *(Path(path).absolute().parents[1] for path in listed)}
    system = {Path("/", name): root / name for name in ("usr", "etc", "bin", "sbin", "lib", "lib64")
              if (root / name).exists() and not (root / name).is_symlink()}
    return dict(sorted(({path: path for path in own} | system).items()))


@functools.cache
def _exchange() -> Path:
    """The one folder that guests can write to."""
    return scratch("exchange")


def _boot_modules(kernel: Path) -> list[str]:
    """In the order of loading. The debug kernel has its drivers built in."""
    modules = kernel / "modules"
    if not modules.exists():
        return []
    plan = run(["/sbin/modprobe", "-d", kernel, "-S", modules.resolve().name, "-a",
                "--show-depends", "virtio_pci", "virtiofs", "overlay"]).stdout
    return list(dict.fromkeys(re.findall(r"^insmod (\S+)", plan, re.M)))


@functools.cache
def _initramfs(kernel: Path, root: Path) -> Path:
    tree = scratch("initramfs")
    for folder in ("bin", "modules"):
        (tree / folder).mkdir()
    shutil.copy(root / "bin/busybox", tree)
    (tree / "bin/sh").symlink_to("/busybox")
    shutil.copy(Path(__file__).with_name("init"), tree)
    (tree / "shares").write_text("".join(f"{path}\n" for path in _shares(root)))
    for index, path in enumerate(_boot_modules(kernel)):
        data = Path(path).read_bytes()
        (tree / f"modules/{index:02}.ko").write_bytes(
            lzma.decompress(data) if path.endswith(".xz") else data)
    image = scratch("image") / "initramfs"
    run(["sh", "-c", 'find . | cpio --quiet -o -H newc >"$0"', image], cwd=tree)
    return image


def _share_command(folder: Path, root: Path) -> list[object]:
    """Serves the shares from a mount namespace in which they are read-only."""
    script = ["set -e"]
    for path, origin in _shares(root).items():
        source, target = shlex.quote(str(origin)), shlex.quote(f"{folder}/root{path}")
        mode = "rw" if path == _exchange() else "ro"
        script += [f"mkdir -p {target}", f"mount --bind -o {mode} {source} {target}"]
    script.append(shlex.join([
        "exec", _VIRTIOFSD, f"--socket-path={folder}/files", "--rlimit-nofile=0", "-o",
        f"source={folder}/root,sandbox=chroot,cache=always,announce_submounts"]))
    return ["unshare", "--mount", "sh", "-c", 'ulimit -n "$(ulimit -Hn)"\n' + "\n".join(script)]


class Guest:
    """Running once it is made, and gone at the end of a `with`. Skips the test if it cannot be.

    It has emulated CPUs and no network, so its timings prove nothing. It caches the host's
    files: build before booting. /tmp is its own. A hang or a complaint of its kernel raises
    GuestError, and nothing is tried again.
    """

    def __init__(self, series: str, *, preempt: str = "voluntary", cpus: int = 2,
                 machine: Machine = X86_64):
        if os.geteuid() != 0:
            pytest.skip("a guest needs root: run `sudo make test`")
        self._machine, self._kernel = machine, CACHE / f"{machine.prefix}{series}"
        for needed in (self._kernel, Path(machine.emulator[0]), Path(_VIRTIOFSD),
                       machine.root / "bin/busybox"):
            if not needed.exists():
                target = "test-debug-kernel" if _is_debug(series) else "test-guests"
                target = target if machine == X86_64 else "test-arm64"
                pytest.skip(f"no {needed}: run `sudo make {target}` on Debian 12")
        self.series = series
        self.module = machine.build / f"kmod/linux-{series}/oncpu.ko"
        self._preempt, self._cpus = preempt, cpus
        self._jobs = 0
        self._stack = contextlib.ExitStack()
        try:
            self._boot(self._stack)
        except BaseException:
            self._stack.close()
            raise

    def _boot(self, stack: contextlib.ExitStack) -> None:
        folder = self._folder = scratch("guest")
        machine = self._machine
        self._log_checked = 0
        options = _DEBUG_OPTIONS if _is_debug(self.series) else machine.checks
        # A kernel without ACPI finds only one CPU in each socket.
        sockets = self._cpus if _is_debug(self.series) else 1
        # Threads that outnumber the host's CPUs spin for each other's locks for whole time slices.
        # A single thread moves on to the next emulated CPU as soon as one spins.
        threads = "multi" if self._cpus <= max(2, len(os.sched_getaffinity(0))) else "single"
        output = stack.enter_context(open(folder / "output", "w", encoding="utf-8"))
        files = spawn(_share_command(folder, machine.root), stdout=output, stderr=output)
        stack.callback(stop, files)
        wait_until(lambda: "Waiting for" in self._read("output") or files.poll(), "virtiofsd")
        self._port, theirs = socket.socketpair()
        stack.enter_context(self._port)
        with theirs:
            stack.callback(stop, spawn([
                *machine.emulator, "-accel", f"tcg,thread={threads}", "-m", _MEMORY,
                "-smp", f"{self._cpus},sockets={sockets}",
                "-nodefaults", "-display", "none", "-nic", "none", "-no-reboot",
                "-object", f"memory-backend-memfd,id=memory,size={_MEMORY},share=on",
                "-machine", "memory-backend=memory",
                "-chardev", f"socket,id=files,path={folder}/files",
                "-device", "vhost-user-fs-pci,chardev=files,tag=host",
                "-chardev", f"socket,id=port,fd={theirs.fileno()}",
                "-chardev", f"file,id=console,path={folder}/console", *machine.ports,
                "-kernel", self._kernel / "vmlinuz",
                "-initrd", _initramfs(self._kernel, machine.root), "-append",
                f"{machine.command_line} {_COMMAND_LINE} {options} preempt={self._preempt}",
            ], pass_fds=[theirs.fileno()], stdout=output, stderr=output))
        self._receive("its boot", _BOOT_SECONDS, _BOOT_SECONDS)

    def __enter__(self) -> "Guest":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._stack:
            if not failure and self._port.fileno() >= 0:
                taints = int(self.run("cat /proc/sys/kernel/tainted").stdout)
                if taints & _BAD_TAINTS:
                    raise GuestError(f"the kernel's taint is {taints:#x}:\n{self.log()}")

    def _read(self, name: str) -> str:
        path = self._folder / name
        return path.read_text(errors="replace") if path.exists() else ""

    def log(self) -> str:
        """The kernel's messages, from warnings up."""
        return self._read("console")

    def _receive(self, what: str, timeout: float, silence: float = _SILENCE_SECONDS) -> str:
        """QEMU exits with 0 whatever happened, so only a line from the guest is a verdict."""
        line, hung = b"", False
        heard = time.monotonic()
        deadline = heard + timeout
        while b"\n" not in line and not hung and time.monotonic() < deadline:
            if select.select([self._port], [], [], 1)[0]:
                if not (data := self._port.recv(4096)):
                    break
                line += data.replace(b".", b"")
                heard = time.monotonic()
            hung = time.monotonic() >= heard + silence
            if TROUBLE.search(self.log(), self._log_checked):
                deadline = min(deadline, time.monotonic() + _COMPLAINT_SECONDS)
        log = self.log()[self._log_checked:]
        self._log_checked += len(log)
        if b"\n" not in line:
            self._port.close()
            raise GuestError(f"Linux {self.series} died or hung in {what}\n"
                             f"{self._read('output')}{log}")
        if TROUBLE.search(log):
            raise GuestError(f"Linux {self.series} complained in {what}\n{log}")
        return line.decode().strip()

    def run(self, command: Union[str, Sequence[object]], *, check: bool = True,
            timeout: float = 300,
            env: Optional[Mapping[str, str]] = None) -> "subprocess.CompletedProcess[str]":
        """Runs a shell line or an argument list, as root, at the top of the checkout."""
        if not isinstance(command, str):
            command = shlex.join(map(str, command))
        variables = {key: value for key, value in os.environ.items() if key.startswith("PGSTALL_")}
        variables.pop("PGSTALL_TALLY", None)
        variables |= {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root",
                      "PGSTALL_GUEST": "1", "PYTHONDONTWRITEBYTECODE": "1",
                      # Emulated probes are over any budget.
                      "PGSTALL_MAX_OVERHEAD": "off", **(env or {})}
        script = (f"export {shlex.join(f'{k}={v}' for k, v in variables.items())}\n"
                  f"cd {shlex.quote(str(TOP))}\n{command}\n")
        self._jobs += 1
        job = _exchange() / f"{self._folder.name}-{self._jobs}"
        job.write_text(script)

        def written(suffix: str) -> str:
            return Path(f"{job}.{suffix}").read_text(errors="replace")

        if self._port.fileno() < 0:
            raise GuestError(f"Linux {self.series} has died or hung already")
        self._port.sendall(f"{job}\n".encode())
        try:
            status = int(self._receive(command, timeout))
        except GuestError:
            with contextlib.suppress(FileNotFoundError):
                print(written("out"), written("err"))
            raise
        if check and status:
            raise RuntimeError(f"{command} exited with {status}:\n{written('out')}{written('err')}")
        return subprocess.CompletedProcess(command, status, written("out"), written("err"))

    def pytest(self, *arguments: object, timeout: float = 600) -> str:
        """Runs pytest there, and returns its output. A skip fails, since nobody would see it."""
        output = self.run(["/usr/bin/python3", "-m", "pytest", "-p", "no:cacheprovider", "-rs",
                           *arguments], timeout=timeout,
                          env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).stdout
        if "SKIPPED" in output:
            raise RuntimeError(f"tests were skipped in the guest:\n{output}")
        return output

    def load_module(self) -> None:
        """Loads oncpu.ko, and opens the device to every user, as there is no udev here."""
        self.run(f"insmod {shlex.quote(str(self.module))} && chmod 666 /dev/oncpu")
