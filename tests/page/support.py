# SPDX-License-Identifier: MIT
"""Recordings of imaginary loads, and a page's data without a browser."""

import base64
import json
import re
import subprocess
import zlib
from pathlib import Path
from typing import Iterable, Mapping

from tests.harness import BUILD, run, scratch
from tests.recording.support import FIXTURE, lines_of, written
from tests.trace.tracer import PGSTALL, Json

S = 10**9
START_NS = 1767225600 * S


def second(commits: int, waits: Mapping[str, float], **more: object) -> Json:
    """`waits` has the active sessions in each, such as "Lock:tuple" or "CPU"."""
    blocked = sum(sessions for name, sessions in waits.items() if name.startswith("Lock:"))
    tallies = {"sampled_ns": S, "active_ns": int(S * sum(waits.values())), "commits_ns": S,
               "blocked_ns": int(S * blocked), "commits": commits,
               "no_commit_ns": S * bool(blocked and not commits)}
    return {"span": 1, "length_ns": S, "conditions": {"version": "17.0", "has_sessions": True},
            "vitals": {"counted_ns": S, "transactions": commits, "stalled_ns": S * (not commits)},
            "activity": {"tallies": tallies, "gauges": {"cpus": 4}},
            "sessions": [{"pid": 100 + number, "wait_type": name.partition(":")[0],
                          "wait": name.rpartition(":")[2], "active_ns": int(S * sessions)}
                         for number, (name, sessions) in enumerate(waits.items())], **more}


def recording_of(seconds: Iterable[Json | None]) -> Path:
    """It has no roll-ups. None leaves a second out."""
    return written([lines_of(FIXTURE)[0], *(
        {"index": index, "span": 1, "start_ns": START_NS + index * S, **one}
        for index, one in enumerate(seconds) if one)])


def replayed(recording: Path, numbers: Iterable[int]) -> Path:
    """Those intervals of a recording, as seconds from 2026-01-01 on, with roll-ups."""
    path = scratch("replay") / "recording.jsonl"
    subprocess.run([BUILD / "tests/page-replay", recording, path], check=True, text=True,
                   input="".join(f"{number}\n" for number in numbers))
    return path


def page_of(*arguments: object) -> Path:
    """`arguments` are for pgstall report."""
    page = scratch("page") / "page.html"
    run([PGSTALL, "report", "--html", page, *arguments], timeout=900)
    return page


def data_in(page: str) -> Json:
    """With its points and steps unpacked, and only the first interval and span of each line."""
    def unpacked(text: str) -> object:
        return json.loads(zlib.decompress(base64.b64decode(text + "==")))

    [text] = re.findall('application/json">(.*)</script>', page)
    data: Json = json.loads(text)
    data["points"] = unpacked(data["points"])
    data["excerpt"] |= {"steps": unpacked(data["excerpt"]["steps"]),
                        "lines": [line[:2] for line in data["excerpt"]["lines"]]}
    return data


def data_of(*arguments: object) -> Json:
    return data_in(page_of(*arguments).read_text())
