# SPDX-License-Identifier: MIT
"""Which stretches of a recording count as episodes, and what a long one's page holds."""

import random

import pytest

from .support import data_of, recording_of, second

CALM = second(1000, {"CPU": 2})
BUSY = second(5000, {"CPU": 16})
IDLE = second(0, {})
COLLAPSE = second(200, {"CPU": 4, "LWLock:LockManager": 20})
SURGE = second(900, {"CPU": 2, "IO:DataFileRead": 10})
STALL = second(0, {"Lock:relation": 2})


def episodes(*stretches):
    """Each stretch is (seconds, what each of them is)."""
    data = data_of(recording_of(one for count, one in stretches for _ in range(count)))
    return [(row["start"], row["end"], row["wait"]) for row in data["episodes"]["rows"]]


@pytest.mark.parametrize("stretches, expected", [
    ([(60, CALM), (20, COLLAPSE), (60, CALM)], [(60, 80, "LWLock:LockManager")]),
    ([(60, CALM), (20, SURGE), (60, CALM)], [(60, 80, "IO:DataFileRead")]),
    ([(99, CALM), (20, second(2000, {"CPU": 15, "LWLock:WALWrite": 15})), (60, CALM)],
     [(99, 119, "LWLock:WALWrite")]),
    ([(60, CALM), (1, STALL), (60, CALM)], [(60, 61, "Lock:relation")]),
    ([(20, COLLAPSE), (100, CALM)], [(0, 20, "LWLock:LockManager")]),
    ([(60, CALM), (900, COLLAPSE)], [(60, 960, "LWLock:LockManager")]),
    ([(200, IDLE), (100, BUSY), (20, COLLAPSE), (100, BUSY), (99, IDLE)],
     [(300, 320, "LWLock:LockManager")]),
    ([(99, CALM), (30, second(2000, {"LWLock:WALWrite": 30}))], [(99, 129, "LWLock:WALWrite")]),
    ([(30, STALL)], [(0, 30, "Lock:relation")]),
    ([(60, CALM), (5, COLLAPSE), (2, CALM), (5, COLLAPSE), (9, CALM)],
     [(60, 72, "LWLock:LockManager")]),
    ([(99, CALM), (20, SURGE), (9, STALL), (9, CALM)],
     [(99, 119, "IO:DataFileRead"), (119, 128, "Lock:relation")]),
    ([(60, CALM), (5, COLLAPSE), (9, None), (5, COLLAPSE), (9, CALM)],
     [(60, 65, "LWLock:LockManager"), (74, 79, "LWLock:LockManager")]),
], ids=["collapse", "surge", "crowd", "stall", "at the start", "never ends",
        "within a load test", "crowd at the end", "nothing else", "short break",
        "surge then stall", "gap"])
def test_an_episode_is_found_to_the_second(stretches, expected):
    assert episodes(*stretches) == expected


@pytest.mark.parametrize("stretches", [
    [(100, IDLE)],
    [(60, CALM), (60, IDLE), (60, CALM)],
    [(200, IDLE), (200, CALM)],
    [(200, CALM), (700, second(5000, {"CPU": 10})), (200, CALM)],
    [(200, CALM), (30, second(5000, {"CPU": 12})), (200, CALM)],
    [(60, IDLE), (30, second(0, {"CPU": 1})), (60, IDLE)],
    [(60, CALM), (1, COLLAPSE), (60, CALM)],
], ids=["idle", "clients leave", "clients come", "a busier time", "a busy minute",
        "one long query", "a blip"])
def test_what_is_no_episode(stretches):
    assert episodes(*stretches) == []


def test_noise_is_no_episode():
    """An hour of four polls a second, each of 40 sessions that are active a tenth of the time."""
    dice = random.Random(1)
    assert episodes(*((1, second(int(dice.gauss(300, 40)),
                                 {"CPU": sum(dice.random() < 0.1 for _ in range(160)) / 4}))
                      for _ in range(3600))) == []


def test_of_many_episodes_the_worst_are_listed():
    data = data_of(recording_of(one for length in range(3, 28)
                                for one in [*100 * [CALM], *length * [COLLAPSE]]))["episodes"]
    assert data["count"] == 25
    assert [row["end"] - row["start"] for row in data["rows"]] == [*range(8, 28)]


def test_a_long_recording_keeps_each_second_of_the_chart_and_bounds_the_rest():
    data = data_of(recording_of([*7003 * [CALM], *20 * [COLLAPSE], *8977 * [CALM]]))
    assert [commits for _, _, _, commits, *_ in data["points"]] == [
        *7003 * [1000], *20 * [200], *8977 * [1000]]
    steps = data["excerpt"]["steps"]
    assert len(steps) < 400 and sum(span for _, span, *_ in steps) == 16000
    assert {7003, 7023} <= {start for _, _, start, *_ in steps}
