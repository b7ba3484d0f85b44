# SPDX-License-Identifier: MIT
"""Saved sweeps with chosen figures, and ways to read a chart's figures back from its shapes."""

import json
import re
from pathlib import Path
from typing import Any, Mapping, Optional

from tests.harness import BUILD, run, scratch

PARTS = ["cpu", "runqueue", "locks", "heavyweight_locks", "io", "client", "other"]
TITLE = "Backends queue for <b>XidGen</b> & 'friends'"


def _point(clients: int, tps: float, knee: Optional[int]) -> dict[str, Any]:
    queued = clients - knee if knee and clients > knee else 0
    backends = {"cpu": 0.6 * (clients - queued), "client": 0.4 * (clients - queued),
                "locks": 0.9 * queued, "runqueue": 0.1 * queued, "idle": 5}
    summary = f"{TITLE}: much of the working time." if queued else "Backends mostly run queries."
    return {
        "clients": clients, "tps": tps, "cpu_ns_per_transaction": 1e9 * backends["cpu"] / tps,
        "transactions": tps, "pgbench_cpus": 0.1,
        "locks": [{"kind": "lwlock", "name": "XidGen", "limits": queued > 0,
                   "wait_ns_per_transaction": 1e9 * backends["locks"] / tps},
                  {"kind": "lwlock", "name": "ProcArray", "limits": False,
                   "wait_ns_per_transaction": 1000}],
        "runs": [{"tps": tps * share, "lost": 0, "collapse": None} for share in (0.97, 1, 1.04)],
        "verdict": {
            "time": {part: {"ns": 1e9 * backends.get(part, 0), "estimate": part == "client"}
                     for part in [*PARTS, "idle"]},
            "bottleneck": "locks" if queued else "cpu", "summary": summary, "next_step": "Act.",
            "findings": [{"id": "transaction_ids", "title": TITLE, "evidence": "Many waits."}]},
    }


def document(throughputs: Mapping[int, float], knee: Optional[int]) -> dict[str, Any]:
    return {"schema": 1, "server": {"version": "17.2", "cpus": 16}, "workload": "pgbench -n -N",
            "knee_clients": knee,
            "points": [_point(clients, tps, knee) for clients, tps in throughputs.items()]}


MASTER = document({1: 1000, 2: 2000, 4: 3900, 8: 4000, 16: 3500, 64: 2000}, 4)
PATCHED = document({1: 1010, 2: 2000, 4: 4000, 8: 7600, 16: 7700, 32: 7000}, 8)


def save(content: object, name: str = "sweep.json") -> Path:
    path = scratch("saved") / name
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def sweep(*arguments: object) -> str:
    return run([BUILD / "pgstall", "sweep", *arguments]).stdout


def shares_of(point: Mapping[str, Any]) -> dict[str, float]:
    time = {part: point["verdict"]["time"][part]["ns"] for part in PARTS}
    return {part: ns / sum(time.values()) for part, ns in time.items()}


def number(text: str) -> float:
    """Of a figure as pgstall shortens it: "12k", "~4.5%" or "1.2ms", the last in nanoseconds."""
    digits, unit = re.findall(r"^[~<]?([\d.]+)(\D*)$", text)[0]
    return float(digits) * {"": 1, "k": 1e3, "M": 1e6, "%": 0.01, "ns": 1, "us": 1e3, "ms": 1e6,
                            "s": 1e9}[unit]
