# SPDX-License-Identifier: MIT
"""Runs `pgstall serve` on loopback, and sums its metrics."""

import re
import signal
import urllib.request

from tests.harness import scratch, spawn, stop, wait_until
from tests.trace.tracer import PGSTALL, default_environment

_fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


class Exporter:
    """Serving once it is made. It must still be running at the end of a `with`."""

    def __init__(self, *arguments: object):
        self.log = scratch("serve") / "errors"
        with open(self.log, "wb") as errors:
            self.process = spawn([PGSTALL, "serve", "--listen", "127.0.0.1:0", *arguments],
                                 stderr=errors, env=default_environment())
        [self._url] = wait_until(lambda: re.findall(r"serving (\S+)\n", self.log.read_text()),
                                 "the exporter")

    def __enter__(self) -> "Exporter":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            assert failure or self.process.poll() is None, self.log.read_text()
            self.process.send_signal(signal.SIGTERM)
            assert failure or self.process.wait(60) == 0, self.log.read_text()
        finally:
            stop(self.process)

    def page(self, path: str = "") -> str:
        with _fetch(self._url + path, timeout=60) as response:
            return str(response.read().decode())

    def value(self, series: str) -> float:
        """The sum of those that start with this."""
        return sum(float(line.rpartition(" ")[2]) for line in self.page().splitlines()
                   if line.startswith(series))

    def await_value(self, series: str, wanted: float) -> None:
        wait_until(lambda: self.value(series) == wanted, f"{series} to be {wanted:g}", period=0.05)
