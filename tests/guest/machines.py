# SPDX-License-Identifier: MIT
"""The computers that a guest can be."""

from dataclasses import dataclass
from pathlib import Path

from tests.harness import BUILD, CACHE


@dataclass(frozen=True)
class Machine:
    root: Path  # has the guest's /usr, /etc and so on
    build: Path  # has what was compiled for it
    prefix: str  # of the names of its kernels in the cache
    emulator: tuple[str | Path, ...]
    ports: tuple[str, ...]  # options that connect the chardevs `console` and `port`, as ttyS1
    command_line: str
    checks: str  # what a stock kernel is to check of its own memory


# Debian 12's own QEMU hangs guests: see .ci/setup/steps.d/emulator.
_QEMU = CACHE / "qemu/usr"

X86_64 = Machine(
    root=Path("/"), build=BUILD, prefix="linux-",
    emulator=(_QEMU / "bin/qemu-system-x86_64", "-L", _QEMU / "share/qemu",
              "-L", _QEMU / "share/seabios"),
    ports=("-serial", "chardev:console", "-serial", "chardev:port"),
    command_line="console=ttyS0 tsc=reliable no_timer_check",
    checks="slub_debug=FZP init_on_free=1")


def arm64(cpu: str) -> Machine:
    """`cpu` is one of QEMU's. The board has one serial port, so a card brings ttyS0 and ttyS1."""
    return Machine(
        root=CACHE / "arm64-root", build=BUILD / "arm64", prefix="arm64-linux-",
        emulator=(CACHE / "arm64-qemu/usr/bin/qemu-system-aarch64", "-machine",
                  "virt,gic-version=3", "-cpu", cpu),
        ports=("-serial", "chardev:console", "-chardev", "null,id=unused",
               "-device", "pci-serial-2x,chardev1=unused,chardev2=port"),
        # The checks would make its boot several times as long.
        command_line="console=ttyAMA0 mem=1G", checks="")
