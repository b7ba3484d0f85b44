# SPDX-License-Identifier: MIT
"""The library against stand-ins for servers of other releases, and ones that refuse it."""

import contextlib
import ctypes
import errno
import os
import socket
import struct
import threading
import time
from pathlib import Path

import pytest

from tests.harness import BUILD, scratch

from .member import BPF, Member

pytestmark = pytest.mark.skipif(Path("/dev/oncpu").exists(),
                                reason="clients would use the loaded oncpu.ko")

REQUEST_SIZE, TABLE_SIZE, CAP_AWAIT, MEMBER_ID = 32, 163904, 2, 1 << 36
HOLD_LIST = struct.pack("QQIHHII", 0x1000, 0x2000, 200, 16, 0, 0, 0)
HOLD_ARRAY = struct.pack("QQHHHHII", 0x4000, 0, 8, 16, 0, 12, 0, 0)
PATIENCE_MS = 30000


@contextlib.contextmanager
def standing_in(answer):
    """Gives the socket's path. `answer` turns each request into a result and files to share."""
    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    result, contents = answer(connection.recv(4096))
                    shares = [os.memfd_create("share") for _ in contents]
                    for share, content in zip(shares, contents):
                        os.write(share, content)
                    socket.send_fds(connection, [struct.pack("iIQ", result, 0, MEMBER_ID)], shares)
                    for share in shares:
                        os.close(share)

    path = scratch("oncpu") / "socket"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(path))
        listener.listen()
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield path
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


def test_a_server_that_knows_no_lists_or_arrays_is_joined_without_them():
    sizes = []

    def answer(request):
        sizes.append(len(request))
        if len(request) != REQUEST_SIZE:
            return -errno.EINVAL, []
        # A heartbeat may be a second off either way, so this one is good for nearly two.
        heartbeat = struct.pack("Q", int(time.time() * 1000) + 900)
        return 0, [struct.pack("II", 1, CAP_AWAIT).ljust(TABLE_SIZE, b"\0"), bytes(4096),
                   heartbeat + bytes(4 * 4096)]

    with standing_in(answer) as path, Member(path) as member:
        assert member.call("set_hold_list", HOLD_LIST) == 0
        assert member.call("set_hold_array", HOLD_ARRAY) == 0
        assert member.call("join", PATIENCE_MS) == 0
        assert [size - REQUEST_SIZE for size in sizes] == [
            len(HOLD_LIST + HOLD_ARRAY), len(HOLD_LIST), 0]
        assert [member.call(name) for name in ("provider", "capabilities", "self")] == [
            BPF, CAP_AWAIT, MEMBER_ID]
        # What that server lacks is not mapped, and must not be touched.
        member.call("pause", 1)
        assert not member.call("paused") & 1
        assert not member.call("holders", 0x3000, bytes(64)) & 1


@pytest.mark.parametrize("error, cause, remedy", [
    (errno.ENOSPC, "table is full", "4096"),
    (errno.EDQUOT, "no more tables for this user", "8 tables"),
    (errno.EPROTO, "another version", "same release"),
])
def test_each_refusal_has_its_own_error_and_words(error, cause, remedy):
    with standing_in(lambda _: (-error, [])) as path, Member(path) as member:
        assert member.call("join", PATIENCE_MS) == -error
        assert not member.call("joined") & 1
    library = ctypes.CDLL(str(BUILD / "liboncpu.so"))
    library.oncpu_error_cause.restype = library.oncpu_error_remedy.restype = ctypes.c_char_p
    assert cause in library.oncpu_error_cause(-error).decode()
    assert remedy in library.oncpu_error_remedy(-error).decode()
