# SPDX-License-Identifier: MIT
"""Every wait event that can dominate a server has a meaning, and the manual has every finding."""

import fnmatch
import re
import subprocess

import pytest

from tests.harness import BUILD, TOP

from .incidents import build_of

# Waits for work, or in processes that serve no client.
IDLE = ["Activity:*", "Client:ClientRead", "Client:WalSender*", "IPC:WalReceiver*",
        "IPC:ArchiveCleanupCommand", "IPC:RecoveryEndCommand", "IPC:CheckpointDelay*",
        "Timeout:CheckpointWriteDelay", "Timeout:RecoveryRetrieveRetryInterval",
        "Timeout:WalSummarizerError", "IO:WalSummary*", "LWLock:WALSummarizer",
        "LWLock:Autovacuum*"]

# Brief steps of starting a server or a process, or of a rare command.
RARE = ["IO:LockFile*", "IO:*TimelineHistory*", "IO:WalBootstrap*", "IO:WalSyncMethodAssign",
        "IPC:RepackWorkerExport", "Lock:userlock", "InjectionPoint:*", "LWLock:InjectionPoint",
        "LWLock:AddinShmemInit", "LWLock:AutoFile", "LWLock:BtreeVacuum", "LWLock:DSMRegistry*",
        "LWLock:LogicalDecodingControl", "LWLock:ShmemIndex", "LWLock:WaitEventCustom",
        "LWLock:WrapLimitsVacuum"]

# The row of the spinlock that was waited for has that time.
ELSEWHERE = ["Timeout:SpinDelay"]


def finding_ids(events):
    return subprocess.run([BUILD / "tests/verdict/explain"], check=True, capture_output=True,
                          input="\n".join(events).replace(":", " "), text=True).stdout.split()


@pytest.mark.live
def test_events_of_a_server(start_cluster):
    cluster = start_cluster(build_of([19, 18, 17]))
    events = cluster.sql("SELECT type || ':' || name FROM pg_wait_events").split()
    assert len(events) > 250
    assert not [event for event, found in zip(events, finding_ids(events), strict=True)
                if found in ("-", "unknown_wait", "contended_lock")
                and not any(fnmatch.fnmatch(event, name) for name in IDLE + RARE + ELSEWHERE)]


def test_events_as_older_servers_spell_them():
    expected = {
        "IO:WALSync": "wal_flush", "IO:BufFileWrite": "temporary_files", "IO:SLRURead": "slru_io",
        "LWLock:BufferIO": "data_reads", "IPC:BufferIO": "data_reads",
        "BufferPin:BufferPin": "buffer_pin", "Extension:Extension": "extension_wait",
        "LWLock:BufferContent": "page_contention", "LWLock:OldSnapshotTimeMap": "old_snapshots",
        "IPC:ProcArrayGroupUpdate": "snapshots", "IPC:XactGroupUpdate": "transaction_status",
        "IPC:BgWorkerStartup": "shared_memory", "IO:DSMFillZeroWrite": "shared_memory",
        "Client:ClientRead": "-", "IPC:NoSuchEvent": "unknown_wait"}
    assert dict(zip(expected, finding_ids(expected))) == expected


def test_manual_has_every_finding():
    source = "".join(file.read_text() for file in TOP.glob("user/pgstall/report/verdict/**/*.[ch]"))
    ids = set(re.findall(r'(?:\bid = |MEANING\(|ROOT_RULE\(|CPU_SHORTAGE )"(\w+)"', source))
    assert len(ids) > 80
    assert not ids - set(re.findall(r"`(\w+)`", (TOP / "docs/verdict.md").read_text()))
