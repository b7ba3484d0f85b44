# SPDX-License-Identifier: MIT
"""One hang of every main kind, all at once, on a stripped build of each kind."""

from types import SimpleNamespace

import pytest

from .scene import Scene, awaited_by, blockers, lock_in, pids, stop_process


def commit_together(scene, kind, holder, leader, follower):
    scene.taker(scene.lock(kind, 0).address, shared=True, session=holder)
    for session in leader, follower:
        session.send("COMMIT")
        scene.await_semaphore(session)


@pytest.fixture(scope="module")
def hang(each_build):
    with Scene(each_build.stripped) as scene:
        it = SimpleNamespace(major=each_build.major)
        it.inner, it.outer, it.leaked = (scene.lock("predicate") for _ in range(3))
        it.root = scene.taker(it.inner.address)
        it.query_id = None if it.major == 13 else int(scene.holder.value(
            f"SELECT query_id FROM pg_stat_activity WHERE pid = {it.root.pid}"))
        it.middle = scene.queuer(it.inner.address, session=scene.taker(it.outer.address))
        it.victims = [scene.queuer(it.outer.address, shared) for shared in (False, True)]
        stop_process(it.root.pid)

        scene.holder.query(f"SELECT leak({it.leaked.address}, false)")
        it.leak_victim = scene.queuer(it.leaked.address)

        it.spinlock, it.header = scene.lock("spinlock"), scene.lock("buffer_header")
        it.spin_holder = scene.keeper(it.spinlock)
        stop_process(it.spin_holder.pid)
        it.spinner = scene.spinner(it.spinlock)
        scene.keeper(it.header)
        it.header_spinner = scene.spinner(it.header)

        it.page = scene.lock("content")
        it.page_holders = [scene.keeper(it.page, "shared") for _ in range(2)]
        it.page_waiter = scene.session()
        it.page_waiter.send(f"SELECT wait_for({it.page}, 'exclusive', 0)")
        scene.await_semaphore(it.page_waiter)

        it.proc_array, it.xact = ([scene.session() for _ in range(3)] for _ in range(2))
        for session in it.proc_array[1:] + it.xact[1:]:
            session.query("BEGIN; SELECT txid_current()")
        commit_together(scene, "proc_array", *it.proc_array)
        commit_together(scene, "xact", *it.xact)
        it.report = blockers(scene.pid)
    return it


def test_chain_leads_to_the_stopped_holder(hang):
    inner, outer = lock_in(hang.report, hang.inner), lock_in(hang.report, hang.outer)
    assert (outer["kind"], outer["name"]) == ("lwlock", "PredicateLockManager")
    assert outer["partition"] == hang.outer.number
    assert [(waiter["pid"], waiter["mode"]) for waiter in outer["waiters"]] == [
        (hang.victims[0].pid, "exclusive"), (hang.victims[1].pid, "shared")]
    [middle], [root] = outer["holders"], inner["holders"]
    assert hang.report["locks"][middle["waits_for"]] == inner
    assert (outer["chain"], outer["deadlock"]) == ([hang.middle.pid, hang.root.pid], False)
    assert (root["pid"], root["state"], root["mode"]) == (hang.root.pid, "stopped", "exclusive")
    assert (root["query_id"], root["backend_type"]) == (hang.query_id, "client backend")
    assert (root["wait_event_type"], root["waits_for"]) == ("Client", None)
    assert {root["pid"]: root["blocks"] for root in hang.report["roots"]} == {
        hang.root.pid: 3, hang.spin_holder.pid: 1, hang.proc_array[0].pid: 2, hang.xact[0].pid: 2,
        **{holder.pid: 1 for holder in hang.page_holders}}


def test_content_lock_has_its_page_and_holders(hang):
    lock = lock_in(hang.report, hang.page)
    assert (lock["name"], lock["page"]["block"]) == ("BufferContent", hang.page.number)
    assert [(waiter["pid"], waiter["mode"]) for waiter in lock["waiters"]] == [
        (hang.page_waiter.pid, "exclusive")]
    assert {(holder["pid"], holder["mode"]) for holder in lock["holders"]} == {
        (holder.pid, "shared") for holder in hang.page_holders}


def test_leaked_lwlock_has_no_holder(hang):
    lock = lock_in(hang.report, hang.leaked)
    assert (lock["status"], pids(lock["waiters"])) == ("no holder found", [hang.leak_victim.pid])


def test_stopped_spinlock_holder(hang):
    lock = lock_in(hang.report, hang.spinlock)
    [holder], [waiter] = lock["holders"], lock["waiters"]
    assert (lock["kind"], lock["name"]) == ("spinlock", hang.spinlock.spinlock_name)
    assert (holder["pid"], holder["state"]) == (hang.spin_holder.pid, "stopped")
    assert (lock["site"]["function"], waiter["pid"]) == ("wait_spinning", hang.spinner.pid)
    assert 1 <= waiter["sleeps"] < 1000


def test_buffer_header_has_a_waiter_but_no_known_holder(hang):
    lock = lock_in(hang.report, hang.header)
    assert (lock["kind"], lock["status"]) == ("buffer_header", "unknown")
    assert pids(lock["waiters"]) == [hang.header_spinner.pid]


@pytest.mark.parametrize("group, name", [("proc_array", "procarraygroupupdate"),
                                         ("xact", "xactgroupupdate")])
def test_followers_wait_for_their_leader(hang, group, name):
    holder, leader, follower = getattr(hang, group)
    lock = awaited_by(hang.report, follower)
    assert (lock["kind"], lock["name"].lower()) == ("group_update", name)
    assert lock["chain"] == [leader.pid, holder.pid]
