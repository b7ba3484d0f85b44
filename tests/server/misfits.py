# SPDX-License-Identifier: MIT
"""Servers that run as usual but that pgstall cannot fully read, made by editing their strings."""

import re
from typing import Mapping

from tests.harness import Build

# By the name of the one check that then fails. Extensions that import a renamed symbol do not
# load.
MISFITS = {
    "shared memory index": {b"Proc Header\0": b"Proc Heater\0"},
    "tranche names": {b"BufferMapping\0": b"BufferMopping\0"},
    "LWLock array": {b"\0MainLWLockArray\0": b"\0MainLWLockArrow\0"},
    "hash table layout": {b"Shared Buffer Lookup Table\0": b"Shared Buffer Lookup Cable\0"},
    "wait event pointer": {b"\0my_wait_event_info\0": b"\0my_wait_event_into\0"},
    "list of held LWLocks": {b"LWLockHeldByMe\0": b"LWLockHeldByUs\0"},
    "backend status": {b"\0MyBEEntry\0": b"\0MyBEEntre\0",
                       b"\0pgstat_report_appname\0": b"\0pgstat_report_appnome\0"},
    "buffer descriptors": {b"BufferDescriptors\0": b"BufferDescriptorz\0"},
    "process array": {b"\0MyProc\0": b"\0MyProg\0"},
}


def altered(build: Build, edits: Mapping[bytes, bytes]) -> Build:
    """A stripped copy of a build, with bytes of its executable replaced."""
    copy = Build(f"{build.name}-altered", build.pg_config, strip=True)
    data = copy.postgres.read_bytes()
    assert any(old in data for old in edits), edits
    for old, new in edits.items():
        assert len(old) == len(new), old
        data = data.replace(old, new)
    copy.postgres.write_bytes(data)
    return copy


def claiming_major(build: Build, major: int) -> Build:
    """Fails the "server version" check. The server itself goes by other strings."""
    banners = re.findall(rb"PostgreSQL \d\d([^\0]*, compiled by )", build.postgres.read_bytes())
    return altered(build, {b"PostgreSQL %d" % build.major + rest: b"PostgreSQL %d" % major + rest
                           for rest in banners})
