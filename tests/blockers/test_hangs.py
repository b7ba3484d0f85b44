# SPDX-License-Identifier: MIT
"""The rarer hangs, the text report, and servers that are crowded, busy or in a container."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.binary.debugger import Attached
from tests.binary.processor import IP
from tests.harness import SERVER_USER, children, run, spawn, stop, wait_until
from tests.trace.scheduling import prompt
from tests.trace.stage import CUE_NONE, SLEEP_NEVER, await_next_sleep, sleeps_so_far
from tests.trace.tracer import PGSTALL, Trace, refusal

from .scene import (DECLARATIONS, EXTENSION, Scene, awaited_by, blockers, blockers_text, lock_in,
                    pids, stop_process)


def paragraph(text, start):
    [found] = [part for part in text.split("\n\n") if part.startswith(start)]
    return " ".join(found.split())


def status_field(pid, name):
    """The last number of a line of /proc/PID/status."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[-1]) for line in lines if line.startswith(f"{name}:"))


def test_idle_server(scene):
    assert blockers(scene.pid)["locks"] == []
    assert "Nobody waits" in blockers_text(scene.pid)


def test_refusals():
    assert "text or json" in refusal("blockers", "--format", "csv")
    assert str(os.getpid()) in refusal("blockers", "-p", os.getpid(), status=None)


def test_rare_lwlock_hangs(scene):
    first, second, own, shared, idle, passed = (scene.lock("lwlock") for _ in range(6))
    pair = scene.taker(first.address), scene.taker(second.address)
    scene.queuer(second.address, session=pair[0])
    scene.queuer(first.address, session=pair[1])
    selfish = scene.queuer(own.address, session=scene.taker(own.address, shared=True))

    readers = [scene.taker(shared.address, shared=True) for _ in range(3)]
    stop_process(readers[1].pid)
    scene.holder.query(f"SELECT leak({shared.address}, true)")
    scene.queuer(shared.address)
    scene.taker(idle.address)

    giver = scene.taker(passed.address)
    woken, behind = scene.queuer(passed.address), scene.queuer(passed.address)
    stop_process(woken.pid)
    giver.query(f"SELECT give_back({passed.address})")

    handle = scene.holder.value("SELECT make_segment()")
    near, far = scene.session(), scene.session()
    addresses = [int(session.value(f"SELECT attach({handle}, {pages})"))
                 for session, pages in ((near, 0), (far, 300))]
    assert addresses[0] != addresses[1]
    scene.taker(addresses[0], session=near)
    scene.queuer(addresses[1], session=far)

    hostile = scene.lock("hostile", 0)
    scene.taker(hostile.address)
    scene.queuer(hostile.address)

    report, text = blockers(scene.pid), blockers_text(scene.pid)
    lock = lock_in(report, first)
    assert (lock["chain"], lock["deadlock"]) == ([pair[0].pid, pair[1].pid], True)
    name = f"known_waits[{first.number}]"
    assert (f"Chain: {name} -> pid {pair[0].pid} -> known_waits[{second.number}] -> pid "
            f"{pair[1].pid} -> {name}: a deadlock") in paragraph(text, name)
    lock = lock_in(report, own)
    assert (lock["chain"], lock["deadlock"]) == ([selfish.pid], True)

    lock = lock_in(report, shared)
    assert sorted(pids(lock["holders"])) == sorted(reader.pid for reader in readers)
    assert (lock["chain"], lock["unseen_holders"]) == ([readers[1].pid], 1)
    assert hex(idle.address) not in [lock["address"] for lock in report["locks"]]

    lock = awaited_by(report, behind)
    assert (lock["status"], lock["chain"]) == ("free", [woken.pid])
    assert f"next in turn is pid {woken.pid}, stopped" in text

    lock = awaited_by(report, far)
    assert (lock["name"], pids(lock["holders"])) == ("ParallelAppend", [near.pid])

    assert lock_in(report, hostile)["name"].startswith("=evil?[2J?") and "=evil?[2J?" in text
    assert all(line.isprintable() and len(line) <= 100 for line in text.split("\n")), text


@pytest.mark.slow
def test_a_signal_between_two_scans_does_not_hide_a_leak(scene):
    """A backend's timer can still fire while it waits."""
    lock = scene.lock("lwlock")
    scene.holder.query(f"SELECT leak({lock.address}, false)")
    victim = scene.queuer(lock.address)
    with prompt(os.getpid()):
        scanner = spawn([PGSTALL, "blockers", "-p", scene.pid, "--format", "json"],
                        stdout=subprocess.PIPE)
        wait_until(lambda: "nanosleep" in Path(f"/proc/{scanner.pid}/wchan").read_text(),
                   "the pause between two scans", period=0.0005)
        stop_process(scanner.pid)
    await_next_sleep(victim.pid, signal.SIGALRM)
    scanner.send_signal(signal.SIGCONT)
    assert lock_in(json.loads(scanner.communicate()[0]), lock)["status"] == "no holder found"


def test_spinlock_holders(scene):
    asleep, faulting, interrupted, leaked, alone, spun = (scene.lock("spinlock") for _ in range(6))
    handler = scene.session()
    handler.send(f"SELECT hold_in_handler({interrupted.address})")
    # pg_usleep() calls nanosleep() or select(), which kernels name by what they have not inlined.
    wait_until(lambda: any(name in Path(f"/proc/{handler.pid}/wchan").read_text()
                           for name in ("nanosleep", "select", "poll_schedule")), "the handler")
    holders = {asleep: scene.keeper(asleep), faulting: scene.keeper(faulting, "faulting"),
               interrupted: handler, alone: scene.keeper(alone, "running")}
    stop_process(holders[alone].pid)
    scene.holder.query(f"SELECT leak_spinlock({leaked.address}), leak_spinlock({spun.address})")
    waiters = {lock: scene.spinner(lock) for lock in (asleep, faulting, interrupted, leaked)}
    waiters[spun] = scene.session()
    scene.start_waiting(spun, spins_per_delay=SLEEP_NEVER, waiter=waiters[spun])
    stop_process(waiters[spun].pid)

    # A backend that waits for the leaked spinlock holds an LWLock that a spinlock's holder wants.
    lwlock = scene.lock("lwlock")
    middle = scene.spinner(leaked, session=scene.taker(lwlock.address))
    outer, careless = scene.lock("spinlock"), scene.session()
    careless.send(f"SELECT take_under_spinlock({outer.address}, {lwlock.address})")
    scene.await_semaphore(careless)
    scene.spinner(outer)

    report, text = blockers(scene.pid), blockers_text(scene.pid)
    for lock, holder in holders.items():
        assert pids(lock_in(report, lock)["holders"]) == [holder.pid], lock
    for lock, waiter in waiters.items():
        assert waiter.pid in pids(lock_in(report, lock)["waiters"]), lock
    assert [lock_in(report, lock)["holders"][0]["state"] for lock in (faulting, alone)] == [
        "faulting", "stopped"]
    assert lock_in(report, outer)["chain"] == [careless.pid, middle.pid]
    assert lock_in(report, leaked)["status"] == "no holder found"
    assert "no holder found" in paragraph(text, f"{leaked.spinlock_name},")
    assert "PANIC" in paragraph(text, f"{faulting.spinlock_name},")
    assert (f"pid {middle.pid} -> {leaked.spinlock_name}, with no holder found"
            in paragraph(text, f"known_waits[{lwlock.number}]"))
    scene.cues[holders[asleep].pid] = CUE_NONE


def test_spinner_is_a_waiter_at_each_instruction(scene):
    """On arm64 its loop passes through the start of a section, having lost the exchange."""
    lock, spinner = scene.lock("spinlock"), scene.session()
    scene.holder.query(f"SELECT leak_spinlock({lock.address})")
    scene.start_waiting(lock, spins_per_delay=SLEEP_NEVER, waiter=spinner)
    seen = set()
    with Attached(spinner.pid) as debugger:
        while (place := debugger.registers[IP]) not in seen:
            seen.add(place)
            row = lock_in(blockers(scene.pid), lock)
            assert (pids(row["holders"]), pids(row["waiters"])) == ([], [spinner.pid]), hex(place)
            assert debugger.step()
    assert len(seen) > 3


def test_running_spinlock_holder_is_not_taken_for_a_leak(scene):
    lock = scene.lock("spinlock")
    with scene.held(lock, "running"):
        scene.start_waiting(lock)
        row = lock_in(blockers(scene.pid), lock)
    scene.seen()
    [holder] = row["holders"]
    assert holder["pid"] == scene.holder.pid and holder["state"] in ("running", "preempted")


def test_backend_stopped_in_the_servers_own_section(build, start_cluster):
    """A second backend is the oracle: it sleeps only if the first was stopped with the lock."""
    cluster = start_cluster(build.stripped)
    looper, asker = cluster.session(), cluster.session()
    calls = ", ".join(["pg_current_wal_insert_lsn()"] * 200)
    looper.send(f"SELECT count(*) FROM (SELECT {calls}, generate_series(1, 2000000000)) s")

    def stopped_with_lock():
        os.kill(looper.pid, signal.SIGCONT)
        time.sleep(0.002)
        stop_process(looper.pid)
        asker.send("SELECT pg_current_wal_insert_lsn()")
        while True:
            try:
                asker.receive(0.01)
                return False
            except TimeoutError:
                wchan = Path(f"/proc/{asker.pid}/wchan").read_text()
                if any(word in wchan for word in ("nanosleep", "select", "poll_schedule")):
                    return True

    wait_until(stopped_with_lock, "a stop inside the section")
    lock = awaited_by(blockers(cluster.pid), asker)
    os.kill(looper.pid, signal.SIGCONT)
    assert (lock["name"], lock["site"]["function"]) == ("XLOG Ctl+0", "GetXLogInsertRecPtr")
    assert [(holder["pid"], holder["state"]) for holder in lock["holders"]] == [
        (looper.pid, "stopped")]


def test_backend_stopped_as_it_takes_or_releases_an_lwlock(scene):
    """Its own list of locks lags behind the lock, which must not be mistaken for a leak."""
    lock, looper, asker = scene.lock("lwlock"), scene.session(), scene.session()
    looper.send(f"SELECT take_for_ever({lock.address})")
    waits = f"SELECT wait_event = 'known_waits' FROM pg_stat_activity WHERE pid = {asker.pid}"

    def caught_unlisted():
        os.kill(looper.pid, signal.SIGCONT)
        time.sleep(0.002)
        stop_process(looper.pid)
        asker.send(f"SELECT take({lock.address}, false), give_back({lock.address})")
        while scene.holder.value(waits) != "t":
            with contextlib.suppress(TimeoutError):
                return not asker.receive(0.01)
        [holder] = lock_in(blockers(scene.pid), lock)["holders"]
        assert (holder["pid"], holder["state"]) == (looper.pid, "stopped")
        os.kill(looper.pid, signal.SIGCONT)
        asker.receive()
        return holder["inferred"]

    wait_until(caught_unlisted, "a stop beside the atomic instruction")
    stop_process(looper.pid)


def test_500_backends(build):
    with Scene(build, {"max_connections": 520}) as scene:
        holder, victims = scene.crowd(500)
        [lock] = blockers(scene.pid)["locks"]
    assert pids(lock["holders"]) == [holder.pid]
    assert sorted(pids(lock["waiters"])) == victims


def test_busy_server_shows_no_hang(build, start_cluster):
    cluster = start_cluster(build, {"fsync": "on"})
    with cluster.load("wal-write", 24):
        locks = [lock for _ in range(3) for lock in blockers(cluster.pid)["locks"]]
    assert not [lock for lock in locks if lock["deadlock"] or lock["unseen_holders"]
                or lock["status"] == "no holder found"]


def test_server_in_another_pid_namespace(build, start_cluster):
    cluster = start_cluster(build, start=False)
    build.build_extension(EXTENSION)
    outer = spawn(["unshare", "--pid", "--fork", "--kill-child", "setpriv", "--pdeathsig", "KILL",
                   f"--reuid={SERVER_USER.pw_uid}", build.postgres, "-D", cluster.data_dir],
                  env=build.environment(), cwd="/", stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: not run([build.bindir / "pg_isready"], check=False,
                                   env=cluster.client_environment()).returncode, "the server")
        [postmaster] = children(outer.pid)
        holder, waiter = cluster.session(), cluster.session()
        outside = {status_field(pid, "NSpid"): pid for pid in children(postmaster)}
        holder.query(DECLARATIONS)
        take = f"SELECT take({holder.value('SELECT plain_lock()')}, false)"
        holder.query(take)
        waiter.send(take)
        [lock] = wait_until(lambda: blockers(postmaster)["locks"], "the wait")
        assert (pids(lock["holders"]), pids(lock["waiters"])) == (
            [outside[holder.pid]], [outside[waiter.pid]])
    finally:
        os.kill(*children(outer.pid), signal.SIGQUIT)
        outer.wait(30)
        stop(outer)


def test_trace_warns_before_the_panic(scene):
    """A signal cuts a sleep short, so 500 of them need not take a minute."""
    lock = scene.lock("spinlock")
    with Trace(scene, "--hot", "off", "-i", "100ms") as trace:
        with scene.held(lock):
            scene.start_waiting(lock)
            trace.await_reports(2)
            assert "PANIC" not in trace.errors
            enough = sleeps_so_far(scene.waiter.pid) + 520
            while sleeps_so_far(scene.waiter.pid) < enough:
                await_next_sleep(scene.waiter.pid, signal.SIGUSR1)
            wait_until(lambda: "PANIC" in trace.errors, "the warning", 30)
        scene.seen()
    [warning] = [line for line in trace.errors.splitlines() if "PANIC" in line]
    assert warning.startswith("pgstall: warning: ") and lock.spinlock_name in warning
