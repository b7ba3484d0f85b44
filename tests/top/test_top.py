# SPDX-License-Identifier: MIT
"""`pgstall top` in tmux, over waits that the tests stage."""

import contextlib
import os
import re
import signal
import threading
import time

import pytest

from tests.harness import children, wait_until
from tests.trace.stage import Stage, task_state
from tests.trace.tracer import PGSTALL, UNGUARDED, refusal

from .terminal import PROMPT, Terminal

KEYS = "^q quit"


@pytest.fixture(scope="module")
def stage(root, build):
    with Stage(build, {"compute_query_id": "on"} if build.major >= 14 else {}) as cluster:
        yield cluster


@pytest.fixture
def terminal(root):
    with Terminal() as opened:
        yield opened


def start_top(terminal, cluster, interval="200ms", hot="off", options=()):
    pid = terminal.start(PGSTALL, "top", "-p", cluster.pid, "-i", interval, "--hot", hot, *options)
    terminal.await_text("of PostgreSQL")
    return pid


def rows(screen):
    """Each lock's name and WAITS."""
    return [(name, int(waits)) for name, waits in
            re.findall(r"^(known_waits\S*|=evil)\S* +\S+ +(\d+) ", screen, re.MULTILINE)]


def names(screen):
    return [name for name, _ in rows(screen)]


@contextlib.contextmanager
def repeating(action):
    done = threading.Event()

    def repeat():
        while not done.is_set():
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def pause_when(terminal, is_wanted):
    """An interval can end after the screen is read and before the key arrives."""
    while True:
        terminal.await_text(is_wanted)
        terminal.press("p")
        if is_wanted(screen := terminal.await_text("^PAUSED")):
            return screen
        terminal.press("p")
        terminal.await_text(r"\A\d")


def test_sorting_grouping_and_detail(stage, terminal):
    slow, often, hostile = stage.lock("lwlock"), stage.lock("spinlock"), stage.lock("hostile", 0)
    slow_name, often_name = f"known_waits[{slow.number}]", f"known_waits+{often.number}"

    def contend():
        stage.contend(slow, 0.1)
        for _ in range(3):
            stage.contend(often, 0)
        stage.contend(hostile, 0)

    def is_typical(screen):
        found = rows(screen)
        return len(found) == 3 and found[0][0] == slow_name and dict(found)[often_name] > max(
            waits for name, waits in found if name != often_name)

    start_top(terminal, stage, "500ms", options=UNGUARDED)
    with repeating(contend):
        first = pause_when(terminal, is_typical)
    assert re.search(r"^Time: CPU \S+%", first, re.MULTILINE) and "=evil?[2J?" in first
    assert first.splitlines()[1].startswith("VERDICT"), first
    assert re.search(KEYS, first.splitlines()[23])

    terminal.press(">")
    by_waits = names(terminal.await_text("vWAITS"))
    assert by_waits[0] == often_name
    terminal.press("r")
    assert names(terminal.await_text(r"\^WAITS")) == by_waits[::-1]
    terminal.press("<", "<")
    assert names(terminal.await_text("vLOCK")) == ["=evil", often_name, slow_name]

    terminal.press("Down", "Down", "Enter")
    detail = terminal.await_text(rf"^{re.escape(slow_name)}: LWLock")
    assert re.search(rf"the holder was sleeping: pid {stage.holder.pid} ", detail), detail
    counts = re.findall(r" (\d+) \|#* *\| +\S+%$", detail, re.MULTILINE)
    assert sum(map(int, counts)) == dict(rows(first))[slow_name], detail
    if stage.build.major >= 14:
        stage.contend(slow, 0)
        holding, waiting = (stage.sql(f"SELECT query_id FROM pg_stat_activity WHERE pid = {it.pid}")
                            for it in (stage.holder, stage.waiter))
        terminal.press("End")
        terminal.await_text(rf"^QUERY .*\n{holding} .*\n{waiting} ")
        terminal.press("Escape")
        terminal.await_text("vLOCK")
        terminal.press("g")
        assert "known_waits[*]" in terminal.await_text("^vCLASS")
        terminal.press("g")
        terminal.await_text(rf"^QUERY +vCAUSED.*\n{holding} ")
        terminal.press("Enter")
        terminal.await_text(rf"^query {holding}\n\nLOCK .*\n{re.escape(slow_name)} ")
        terminal.press("Enter", "G", "G", "G")
        terminal.await_text("^BACKEND .*\nclient backend ")
    terminal.press("v")
    terminal.await_text("^VERDICT(.*\n)*q quit.*Esc back")
    terminal.press("?")
    terminal.await_text("reverse the order")


def test_hang_is_shown_and_its_page_outlasts_it(stage, terminal):
    lock = stage.lock("lwlock")
    start_top(terminal, stage)
    terminal.await_text("No backend waited")
    with stage.held(lock):
        stage.start_waiting(lock)
        terminal.await_text(rf"^known_waits\[{lock.number}\] +\S+ +0 +\S+ +1 ")
        terminal.press("Enter")
        terminal.await_text(f"pid {stage.waiter.pid}, for ")
    stage.seen()
    assert "#" in terminal.await_text("^NO WAITS SINCE")


def test_a_queue_behind_an_idle_transaction_shows_in_every_view(stage, terminal):
    stage.sql("CREATE TABLE queued_for (n int)")
    with stage.session() as root, stage.session() as alter:
        root.query("SET application_name = 'forgetful'; BEGIN; SELECT * FROM queued_for")
        alter.query("SET application_name = 'migration'")
        alter.send("ALTER TABLE queued_for ADD m int")
        start_top(terminal, stage)
        first = terminal.await_text(rf"(?s)^VERDICT.*pid {root.pid}\b.*^Time: ")
        assert "No backend waited for a lock" not in first
        for key, wanted in {"w": r"^Lock:relation +\S+ +0 +1 ",
                            "Enter": r"^  1 still waiting(.*\n)*.* ALTER",
                            "b": rf"\[b blockers\].*\n(.*\n)*.*pid {root.pid} .forgetful",
                            "t": r"^\S+ ALTER.* 100% Lock:relation",
                            "s": rf"^{alter.pid} migration .* 100% Lock:relation",
                            "a": r"^ +1\.0 \|.*##\n(.*\n)*.*# Lock:relation"}.items():
            terminal.press(key)
            screen = terminal.await_text(wanted)
            assert key == "Enter" or screen.splitlines()[1].startswith("VERDICT"), screen
        terminal.press("s", "g", "g", "g")
        terminal.await_text(r"^APPLICATION .*\nmigration ")
        root.query("COMMIT")
        alter.receive()


def test_resize_suspend_and_quit(stage, terminal):
    lock, before = stage.lock("lwlock"), terminal.settings()
    pid = start_top(terminal, stage, hot="sampled")
    assert terminal.settings() != before
    with stage.held(lock):
        stage.start_waiting(lock)
        terminal.await_text(r"^known_waits\[")
        for columns, lines in (200, 60), (40, 10), (10, 3), (1, 1), (80, 24):
            terminal.resize(columns, lines)
            terminal.press("End", "Enter", "NPage", "Right", "v", "?", "?", ">", "<", "g", "G",
                           *["Tab", "End"] * 6)
            if lines >= 10:
                screen = terminal.await_text(lambda text: text.splitlines()[-1].startswith("q quit")
                                             and "\nknown_waits[" in text)
                assert ("SLEEPS" in screen) == (columns == 200), screen
    stage.seen()

    terminal.press("C-z")
    terminal.await_text(f"Stopped.*\n(.*\n)*{PROMPT}")
    assert task_state(pid) == "T" and terminal.settings() == before
    terminal.press("bg", "Enter")
    wait_until(lambda: task_state(pid) != "T", "top to go on in the background")
    time.sleep(0.3)
    assert terminal.settings() == before
    terminal.press("fg", "Enter")
    terminal.await_text(KEYS)
    terminal.press("q")
    assert terminal.await_exit() == 0 and terminal.settings() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGQUIT],
                         ids=lambda number: number.name)
def test_signal_restores_the_terminal(stage, terminal, number):
    before = terminal.settings()
    os.kill(start_top(terminal, stage), number)
    assert terminal.await_exit() == 0 and terminal.settings() == before


def test_terminal_goes_away(stage, terminal):
    """In a session of its own it gets no SIGHUP, and has to notice for itself."""
    terminal.start("setsid", "--wait", PGSTALL, "top", "-p", stage.pid, "--hot", "off")
    terminal.await_text(KEYS)
    [pid] = children(children(terminal.shell)[0])
    terminal.close()

    def has_ended():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return task_state(pid) == "Z"
        return True

    try:
        wait_until(has_ended, "top to end", 30)
    except TimeoutError:
        os.kill(pid, signal.SIGKILL)
        raise


def test_it_outlives_a_restart(build, start_cluster, terminal):
    cluster, before = start_cluster(build), terminal.settings()
    start_top(terminal, cluster)
    cluster.stop(clean=False)
    terminal.await_text("not attached since")
    cluster.start()
    terminal.await_text("The server restarted")
    terminal.await_text(f"pid {cluster.pid}")
    cluster.stop(clean=False)
    terminal.await_text("not attached since")
    terminal.press("q")
    assert terminal.await_exit() == 0 and terminal.settings() == before


def test_refusals(stage, terminal):
    assert "needs a terminal" in refusal("top", "-p", stage.pid)
    terminal.press(f"TERM=dumb {PGSTALL} top -p {stage.pid}", "Enter")
    terminal.await_text('type "dumb"')
    assert terminal.await_exit() == 2
