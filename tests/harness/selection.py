# SPDX-License-Identifier: MIT
"""Leaves tests out of a run without reporting them as skipped."""

from typing import Any


def keep_only(config: Any, items: list[Any], kept: list[Any]) -> None:
    """Has pytest count the other items as deselected."""
    chosen = set(kept)
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = kept
