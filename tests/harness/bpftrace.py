# SPDX-License-Identifier: MIT
"""Runs bpftrace: an oracle for the tests, and a rival for the benchmark."""

import json
import signal
from typing import Any

from .paths import scratch
from .process import spawn, stop, wait_until

# BEGIN runs before the other probes are attached, but a timer's output is read only after.
# A script may use @ready, which is 0 until then and the time after.
_READY = 'interval:ms:20 /!@ready/ { @ready = nsecs; printf("ready"); }'

# It finds tracepoints in tracefs, which the host need not have mounted. This mount is its own.
_WITH_TRACEFS = ["unshare", "--mount", "sh", "-c", """
    mount -t tmpfs none /sys/kernel/debug && mkdir /sys/kernel/debug/tracing &&
    mount -t tracefs none /sys/kernel/debug/tracing; exec "$@" """, "sh"]


class Bpftrace:
    """Attached once it is made. After the end of a `with`, `maps` has what the script gathered."""

    def __init__(self, script: str):
        self.maps: dict[str, Any] = {}
        self._output = scratch("bpftrace") / "output"
        with open(self._output, "wb") as output:
            self.process = spawn([*_WITH_TRACEFS, "bpftrace", "-B", "none", "-f", "json", "-e",
                                  script + _READY], stdout=output, stderr=output)
        wait_until(self._is_ready, "bpftrace to attach")

    def _is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"bpftrace failed:\n{self._output.read_text()}")
        return '"data": "ready"' in self._output.read_text()

    def __enter__(self) -> "Bpftrace":
        return self

    def __exit__(self, *_: object) -> None:
        # bpftrace acts on SIGINT only when a poll is interrupted, as stopping it also does.
        # A second SIGINT could kill it before it has printed its maps.
        def has_ended() -> bool:
            self.process.send_signal(signal.SIGSTOP)
            self.process.send_signal(signal.SIGCONT)
            return "@ready" in self._output.read_text() or self.process.poll() is not None

        try:
            self.process.send_signal(signal.SIGINT)
            wait_until(has_ended, "bpftrace to end", period=0.1)
            assert self.process.wait(60) == 0, self._output.read_text()
        finally:
            stop(self.process)
        for line in self._output.read_text().splitlines():
            if line.startswith('{"type": "map"'):
                self.maps |= json.loads(line)["data"]
