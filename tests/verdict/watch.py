# SPDX-License-Identifier: MIT
"""Follows the verdicts of a running trace, and holds each to the rules that all must obey."""

import itertools
import json
from typing import Callable, Iterator

import pytest

from tests.harness import Cluster, wait_until
from tests.trace.tracer import Json, Trace

# Half a second of a busy machine can be unlike the rest, so a load gets this many reports.
PATIENCE = 30


def checked(report: Json) -> Json:
    """The report's verdict."""
    verdict: Json = report["verdict"]
    shares = [part["share"] for part in verdict["time"].values()]
    if None not in shares:
        assert sum(shares) == pytest.approx(1, abs=1e-4) and min(shares) >= 0, verdict
    times = [finding["wait_ns"] for finding in verdict["findings"]]
    assert times == sorted(times, reverse=True), verdict
    assert sum(finding["share"] for finding in verdict["findings"]) <= 1.001, verdict
    assert not times or verdict["findings"][0]["title"] in verdict["summary"], verdict
    assert all(finding["evidence"] and finding["next_step"] for finding in verdict["findings"])
    return verdict


def findings(verdict: Json) -> dict[str, Json]:
    return {finding["id"]: finding for finding in verdict["findings"]}


class Watch(Trace):
    """Attach it before the load: on a saturated machine that takes far longer."""

    def __init__(self, cluster: Cluster, *arguments: object):
        super().__init__(cluster, "-i", "500ms", "--hot", "off", *arguments)

    def __enter__(self) -> "Watch":
        return self

    def _lines(self) -> list[str]:
        return self.output.split("\n")[:-1]

    def fresh_reports(self) -> Iterator[Json]:
        """From the next one to begin."""
        for index in itertools.count(len(self._lines()) + 1):
            wait_until(lambda: len(self._lines()) > index, "a report", period=0.02)
            yield json.loads(self._lines()[index])

    def next_verdict(self) -> Json:
        return checked(next(self.fresh_reports()))

    def verdicts_until(self, condition: Callable[[Json], object]) -> list[Json]:
        """Fresh verdicts, up to the first that meets a condition."""
        verdicts = []
        for report in itertools.islice(self.fresh_reports(), PATIENCE):
            verdicts.append(checked(report))
            if condition(verdicts[-1]):
                return verdicts
        raise AssertionError(f"not in {PATIENCE} reports; the last: {verdicts[-1]}")

    def busy_verdicts(self, count: int) -> list[Json]:
        """Fresh verdicts, until that many have found the server at work."""
        busy: list[bool] = []

        def are_enough(verdict: Json) -> bool:
            busy.append(verdict["bottleneck"] != "none")
            return sum(busy) == count

        return self.verdicts_until(are_enough)

    def until(self, condition: Callable[[Json], object]) -> Json:
        return self.verdicts_until(condition)[-1]

    def until_found(self, name: str) -> Json:
        return findings(self.until(lambda verdict: name in findings(verdict)))[name]

    def until_bottleneck(self, name: str) -> Json:
        return self.until(lambda verdict: verdict["bottleneck"] == name)
