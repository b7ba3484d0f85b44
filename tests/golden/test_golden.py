# SPDX-License-Identifier: MIT
"""Format 1 recordings open whole, and every output of them stays as it is, byte for byte."""

import json

import pytest

from tests.recording.support import intervals_of

from .outputs import COMMANDS, EXPECTED, RECORDINGS, produce


@pytest.mark.parametrize("name", COMMANDS)
def test_output_is_unchanged(name):
    expected = (EXPECTED / name).read_text(encoding="utf-8")
    assert produce(name).split("\n") == expected.split("\n"), "if that is meant, run `make golden`"


@pytest.mark.parametrize("recording", sorted(RECORDINGS.glob("*.jsonl")),
                         ids=lambda path: path.stem)
@pytest.mark.parametrize("field", ["waits", "wait_ns"])
def test_report_has_all_that_the_lines_have(recording, field):
    recorded = sum(row.get(field, 0) for interval in intervals_of(recording)
                   for row in interval.get("locks", []))
    report = json.loads(produce(f"{recording.stem}.json"))
    assert sum(row[field] for row in report["locks"]) == recorded > 0
