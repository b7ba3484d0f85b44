# SPDX-License-Identifier: MIT
"""In a guest: a member is woken by interrupts, and then by itself as it loads wake_self.ko."""

import ctypes
import sys
import time
from pathlib import Path


def main(library_path: str, module: str) -> None:
    library = ctypes.CDLL(library_path)
    library.oncpu_open.restype = ctypes.c_void_p
    assert library.oncpu_join(ctypes.c_void_p(library.oncpu_open(b"sixteen bytes...")), 0) == 0
    time.sleep(0.01)
    image = Path(module).read_bytes()
    assert ctypes.CDLL(None).init_module(image, ctypes.c_ulong(len(image)), b"") == 0


if __name__ == "__main__":
    main(*sys.argv[1:])
