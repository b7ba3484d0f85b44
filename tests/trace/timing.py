# SPDX-License-Identifier: MIT
"""Checks of times, which may repeat if a hypervisor took the CPU away during that very attempt.

The machine's own load is no excuse, since a backend can say how long it queued for a CPU. Stolen
time is different: it passes on the wall clock and appears in none of the backend's accounts.
"""

import functools
import os
import warnings
from pathlib import Path
from typing import Any, Callable

from .stage import Seen

ATTEMPTS = 3
TICK_NS = 10**9 // os.sysconf("SC_CLK_TCK")

# For the attempt that is running: by how many nanoseconds each check missed, and its message.
_attempts: list[list[tuple[float, str]]] = []


def stolen_ticks() -> int:
    return int(Path("/proc/stat").read_text().split()[8])


def check_time(ns: float, least: float, most: float, context: object) -> None:
    """Within an attempt, a miss is raised at the end, so that it hides no wrong count."""
    if least <= ns <= most:
        return
    message = f"{ns:.0f} ns is not between {least:.0f} and {most:.0f}: {context}"
    assert _attempts, message
    _attempts[-1].append((max(least - ns, ns - most), message))


def check_time_near(ns: float, truth: float, tolerance: float, context: object) -> None:
    check_time(ns, (1 - tolerance) * truth, (1 + tolerance) * truth, context)


def check_length(ns: int, waits: list[Seen], queued_ns: int | None, context: object) -> None:
    """`ns` is the reported length of these waits, of which `queued_ns` was spent on a run queue.

    A waiter can lose its CPU between reading its clock and beginning to wait, or at the other end.
    """
    wall_ns = sum(seen.wall_ns for seen in waits)
    outside_ns = max(sum(seen.runqueue_ns for seen in waits) - (queued_ns or 0), 0)
    check_time(ns, 0.95 * (wall_ns - outside_ns), wall_ns, (waits, context))


def repeat_if_stolen(attempt: Callable[[int], int]) -> None:
    """`attempt` takes its number, from 1, and returns how many ticks were stolen from it.

    Any failure but check_time's is final, and so is a miss by more than the time that was stolen.
    """
    for number in range(1, ATTEMPTS + 1):
        _attempts.append([])
        try:
            ticks = attempt(number)
        finally:
            misses = _attempts.pop()
        if not misses:
            return
        missed_ns, message = max(misses)
        message = f"with {ticks} ticks stolen from attempt {number}, {message}"
        # The kernel rounds its count down.
        assert ticks and missed_ns < (ticks + 1) * TICK_NS and number < ATTEMPTS, message
        warnings.warn(f"a test repeats: {message[:300]}")


def repeats_if_stolen(test: Callable[..., None]) -> Callable[..., None]:
    """Makes each run of a whole test one attempt."""
    @functools.wraps(test)
    def repeating(*arguments: Any, **fixtures: Any) -> None:
        def attempt(_: int) -> int:
            before = stolen_ticks()
            test(*arguments, **fixtures)
            return stolen_ticks() - before

        repeat_if_stolen(attempt)
    return repeating
