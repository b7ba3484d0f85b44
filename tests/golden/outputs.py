# SPDX-License-Identifier: MIT
"""The commands whose outputs are pinned. Run as a program, it rewrites the expected ones."""

import json
import re
import subprocess
from pathlib import Path

from tests.harness import BUILD
from tests.page.support import data_in

RECORDINGS = Path(__file__).parent / "recordings"
EXPECTED = Path(__file__).parent / "expected"

_REPORT = [str(BUILD / "pgstall"), "report"]
_DIFF = [str(BUILD / "pgstall"), "diff"]
_FORMATS = {
    "txt": _REPORT,
    "verbose.txt": [*_REPORT, "--verbose"],
    "json": [*_REPORT, "--format", "json"],
    "csv": [*_REPORT, "--format", "csv"],
    "html": [*_REPORT, "--html", "-"],
    "metrics": [str(BUILD / "tests/golden/metrics")],
}

# By the name of the file that has the expected output.
COMMANDS = {
    **{f"{recording.stem}.{suffix}": [*command, recording.name]
       for recording in sorted(RECORDINGS.glob("*.jsonl")) for suffix, command in _FORMATS.items()},
    **{f"callers.by-{by}.{suffix}": [*_FORMATS[suffix], "--by", by, "callers.jsonl"]
       for by in ("class", "query", "database", "user", "backend", "caller")
       for suffix in ("txt", "csv")},
    "callers.by-query.json": [*_FORMATS["json"], "--by", "query", "callers.jsonl"],
    "callers.folded": [*_REPORT, "--format", "folded", "callers.jsonl"],
    "checkpoint.diff.txt": [*_DIFF, "checkpoint-calm.jsonl", "checkpoint-stall.jsonl"],
    "checkpoint.diff.json": [*_DIFF, "--format", "json", "checkpoint-calm.jsonl",
                             "checkpoint-stall.jsonl"],
}


def produce(name: str) -> str:
    """Leaves out what no recording decides: all of a page but its data, and our own CPU time."""
    output = subprocess.run(COMMANDS[name], cwd=RECORDINGS, check=True, stdout=subprocess.PIPE,
                            encoding="utf-8", timeout=60).stdout
    if name.endswith(".html"):
        # A line for each member, and nothing deflated: the bytes of that depend on the zlib.
        return "".join(f"{key}: {json.dumps(value)}\n" for key, value in data_in(output).items())
    if name.endswith(".metrics"):
        return re.sub(r"^(process_\w+) .*", r"\1", output, flags=re.M)
    return output


if __name__ == "__main__":
    for file_name in COMMANDS:
        (EXPECTED / file_name).write_text(produce(file_name), encoding="utf-8")
