# SPDX-License-Identifier: MIT
"""Debian's pg_wait_sampling: an oracle for the tests, and a rival for the benchmark."""

from typing import Optional

from .builds import Build
from .paths import CACHE


def wait_sampling_settings(build: Build) -> Optional[dict[str, object]]:
    """The settings that load it, or None if the cache has none for that build."""
    folder = (CACHE / f"postgresql-{build.major}-pg-wait-sampling"
              / f"usr/lib/postgresql/{build.major}/lib")
    if not folder.is_dir() or not build.name.startswith("debian"):
        return None
    return {"shared_preload_libraries": "pg_wait_sampling",
            "dynamic_library_path": f"$libdir:{folder}"}
