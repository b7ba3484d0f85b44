# SPDX-License-Identifier: MIT
"""The tracers that the benchmark compares, each attached for the length of a `with`."""

import contextlib
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Optional

from tests.harness import Cluster
from tests.harness.bpftrace import Bpftrace
from tests.trace.tracer import Trace, total

# After attaching and after detaching, for the load to find its pace again.
SETTLE_SECONDS = 0.1

_PGSTALL = {"pgstall": ["--max-overhead", "off"],
            "pgstall-exact": ["--max-overhead", "off", "--hot", "exact"]}
ARMS = [*_PGSTALL, "bpftrace-three", "bpftrace-entry"]


@dataclass
class Findings:
    """What an arm has to say about its window. Rates are per second."""

    pid: Optional[int] = None
    spinlock_rate: Optional[float] = None
    lwlock_rate: Optional[float] = None
    attach_seconds: Optional[float] = None
    memory_bytes: Optional[int] = None
    own_share: Optional[float] = None
    own_cpus: Optional[float] = None


def usdt_script(postgres: Path) -> str:
    """Keeps a histogram of the waits for each name of LWLock."""
    probe = f"usdt:{postgres}:postgresql:lwlock__wait"
    return (f"{probe}__start {{ @start[tid] = nsecs; }}"
            f"{probe}__done /@start[tid]/ {{"
            " @ns[str(arg0)] = hist(nsecs - @start[tid]); delete(@start[tid]); }")


def _script(arm: str, postgres: Path, seconds: float) -> str:
    first, last = (int(edge * 1e9) for edge in (SETTLE_SECONDS, SETTLE_SECONDS + seconds))
    count = f"if (nsecs >= @ready + {first} && nsecs < @ready + {last}) {{ @calls = count(); }}"
    if arm == "bpftrace-entry":
        return f"uprobe:{postgres}:s_lock {{ {count} }}"
    return "".join(
        f"uprobe:{postgres}:{name} {{ {count if name == 's_lock' else ''} @t{n}[tid] = nsecs; }}"
        f"uretprobe:{postgres}:{name} /@t{n}[tid]/ {{"
        f" @ns{n} = hist(nsecs - @t{n}[tid]); delete(@t{n}[tid]); }}"
        for n, name in enumerate(["s_lock", "LWLockAcquire", "hash_search_with_hash_value"]))


def _memory_bytes(pid: int) -> int:
    """Peak resident memory, and what the kernel holds for its BPF maps and programs."""
    kernel = {}
    for file in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            text = file.read_text()
            if size := re.search(r"^memlock:\s*(\d+)", text, re.M):
                kernel[re.findall(r"^(?:map|prog)_id:.*", text, re.M)[0]] = int(size[1])
    peak_kb = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return int(peak_kb) * 1024 + sum(kernel.values())


@contextlib.contextmanager
def attached(arm: str, cluster: Cluster, seconds: float) -> Iterator[Findings]:
    """The caller stays for SETTLE_SECONDS and `seconds`. The findings are complete afterwards."""
    findings = Findings()
    start = time.monotonic()
    if arm == "none":
        yield findings
    elif arm in _PGSTALL:
        with Trace(cluster, *_PGSTALL[arm]) as trace:
            findings.pid = trace.process.pid
            findings.attach_seconds = time.monotonic() - start
            yield findings
            findings.memory_bytes = _memory_bytes(trace.process.pid)
        overhead = trace.report["overhead"]
        findings.own_share = overhead["share"]
        findings.own_cpus = sum(overhead["cost_ns"].values()) / 1e9 / trace.report["seconds"]
        findings.spinlock_rate, findings.lwlock_rate = (
            total((row for row in trace.report["locks"] if row["kind"] == kind), "waits")
            / trace.report["seconds"] for kind in ("spinlock", "lwlock"))
    else:
        with Bpftrace(_script(arm, cluster.build.postgres, seconds)) as bpftrace:
            findings.pid = bpftrace.process.pid
            findings.attach_seconds = time.monotonic() - start
            yield findings
            findings.memory_bytes = _memory_bytes(bpftrace.process.pid)
        findings.spinlock_rate = bpftrace.maps.get("@calls", 0) / seconds
