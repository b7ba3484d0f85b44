# SPDX-License-Identifier: MIT
"""Holds the words and figures that a page shows to `pgstall report --format json`."""

import re
from typing import Any, Callable, Iterable

import pytest

from tests.recording.support import report
from tests.trace.tracer import Json, total

MOST_ROWS = 50

_UNITS = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "%": 0.01, "ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}
_HOLDER_STATES = {"running": "Running", "preempted": "Preempted", "sleeping": "Asleep"}

Row = dict[str, str]


def number(text: str) -> Any:
    """Equals whatever rounds to the text. Times are in nanoseconds."""
    if text == "n/a":
        return None
    match = re.fullmatch(r"[~>]?(<?)(\d+)(?:\.(\d+))? ?(\S*)", text)
    assert match, text
    below, whole, fraction, unit = match.groups("")
    value, last = float(f"{whole}.{fraction}") * _UNITS[unit], 0.1**len(fraction) * _UNITS[unit]
    if below:
        return pytest.approx(value / 2, abs=value / 2)
    # Zeros at the end of three digits are not written.
    is_fixed = unit == "%" or text.endswith("0") and fraction or not unit and fraction
    return pytest.approx(value, abs=0.501 * (last if is_fixed else min(last, value / 100 or last)))


def report_between(start: float, end: float, *arguments: object) -> Json:
    return report("--from", f"{start:.3f}s", "--to", f"{end:.3f}s", *arguments)


def lock_label(row: Json) -> str:
    part = "*" if row["folded"] else row["partition"]
    return str(row["name"]) if part is None else f"{row['name']}[{part}]"


def event_label(row: Json) -> str:
    if row["name"] == "(none)":
        return "(asleep in no event)"
    return f"{row['type']}:{row['name']}" if row["type"] != row["name"] else str(row["name"])


def _check_rows(shown: list[Row], rows: Iterable[Json], is_named: Callable[[Row, Json], object],
                columns: dict[str, str]) -> None:
    """Each row shown takes a row of the report with its name and figures, until none is left."""
    left = [*rows]
    assert len(shown) == min(len(left), MOST_ROWS), (shown, left)
    for one in shown:
        same = [row for row in left if is_named(one, row) and all(
            row[field] == number(one[title]) for title, field in columns.items())]
        assert same, (one, [{field: row[field] for field in columns.values()}
                            for row in left if is_named(one, row)])
        left.remove(same[0])


def check_verdict(viewer: Any, expected: Json) -> None:
    verdict, text = expected["verdict"], viewer.text("section#verdict")
    assert viewer.text("#verdict .summary") == verdict["summary"]
    assert (verdict["next_step"] or "") in text
    for shown, finding in zip(viewer.texts(".finding"), verdict["findings"], strict=True):
        for field in "title", "evidence", "object", "who":
            assert (finding[field] or "") in shown
        assert finding["share"] == number(re.findall(r"\((\S+) of working time\)", shown)[0])


def check_totals(viewer: Any, expected: Json) -> None:
    """What holds even where the page has summed its lesser rows."""
    figures, activity = viewer.figures(), expected["activity"]
    assert expected["backend_seconds"] / expected["seconds"] == number(figures["Backends"])
    if sessions := activity["sessions"]:
        assert sessions["active_ns"] / sessions["sampled_ns"] == number(figures["Active sessions"])
        assert activity["commits"]["no_commit_ns"] == number(figures["Stalled without commits"])
    _check_rows(viewer.table("#wait_events"),
                [row | {"sessions": (row["ns"] - row["background_ns"]) / 1e9 / expected["seconds"]}
                 for row in expected["wait_events"] or [] if not row["idle"]],
                lambda one, row: one["Event"] == event_label(row),
                {"Waits": "waits", "Total": "ns", "Sessions": "sessions", "p99": "p99_ns",
                 "Longest": "max_ns"})


def check_tables(viewer: Any, expected: Json) -> None:
    _check_rows(viewer.table("#locks"),
                [row for row in expected["locks"] if row["waits"] or row["open_waits"]],
                lambda one, row: one["Lock"] == lock_label(row),
                {"Waits": "waits", "Total": "wait_ns", "p99": "p99_ns"})
    _check_rows(viewer.table("#roots"), expected["lock_roots"] or [],
                lambda one, row: row["object"] in one["Lock"] and (
                    f"pid {row['pid']}" if row["pid"] else "Short") in one["Blocker"],
                {"Waited": "wait_ns", "Most blocked": "most_blocked"})
    _check_rows(viewer.table("#sessions"), expected["sessions"] or [],
                lambda one, row: one["Session"].startswith(str(row["pid"] or "(others)")),
                {"Active": "active_ns"})
    _check_rows(viewer.table("#statements"), expected["statements"] or [],
                lambda one, row: str(row["query_id"] or "") in one["Statement"] + one["note"],
                {"Active": "active_ns"})
    _check_rows(viewer.table("#profile"),
                [row for row in expected["profile"] or []
                 if row["samples"] and row["function"] != "(others)"],
                lambda one, row: one["Function"] == row["function"],
                {"CPU time": "cpu_ns", "Samples": "samples"})


def check_holders(viewer: Any, expected: Json) -> None:
    """Of the first lock, which it opens."""
    first = viewer.table("#locks")[0]
    [row, *_] = [row for row in expected["locks"]
                 if lock_label(row) == first["Lock"] and row["wait_ns"] == number(first["Total"])]
    viewer.click("#locks [aria-expanded]")
    shown = {one["The holder was"]: one["Time"] for one in viewer.table("#locks .detail > div")}
    assert shown
    for state, words in _HOLDER_STATES.items():
        held = total([one for one in row["holders"] if one["state"] == state], "wait_ns")
        assert held == number(shown.get(words, "0")), shown
    viewer.click("#locks [aria-expanded]")


def check_selection(viewer: Any, *arguments: object) -> Json:
    """Checks the range that is in the address, and returns its report."""
    expected = report_between(*viewer.selection(), *arguments)
    for check in check_verdict, check_totals, check_tables:
        check(viewer, expected)
    return expected
