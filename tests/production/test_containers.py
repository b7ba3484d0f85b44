# SPDX-License-Identifier: MIT
"""A server in a container, traced from the host."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.blockers.scene import blockers_text
from tests.harness import TOP, run, wait_until
from tests.trace.tracer import PGSTALL, UNGUARDED, Trace, refusal, row_for
from tests.who.support import Asker, dsn_of

from .checks import (check_blockers, check_everything, check_exact_trace, check_sampled_trace,
                     stalled)
from .container import DATA_DIR, LIBRARIES, Container, inner_pid
from .exporter import Exporter


@pytest.fixture(scope="module")
def container(build, library):
    with Container(build, library) as stage:
        yield stage


def found_by(*arguments):
    output = run([PGSTALL, "blockers", "--format", "json", *arguments]).stdout
    return json.loads(output)["server"]["pid"]


def test_it_is_contained(container):
    for namespace in ("pid", "mnt", "user", "ipc"):
        assert os.readlink(f"/proc/{container.pid}/ns/{namespace}") != os.readlink(
            f"/proc/self/ns/{namespace}")
    assert not any(path.exists() for path in (container.executable, DATA_DIR, LIBRARIES))
    assert Path(f"/proc/{container.pid}/exe").readlink() == container.executable
    maps = Path(f"/proc/{container.pid}/maps").read_text()
    assert f"{LIBRARIES}/known_waits.so" in maps and f"{LIBRARIES}/libc.so.6" in maps
    assert " / overlay " in Path(f"/proc/{container.pid}/mounts").read_text()
    with pytest.raises(RuntimeError, match="signal 31"):
        container.sql("COPY (SELECT) TO PROGRAM 'exec nice true'")


def test_every_command(container):
    check_everything(container)


def test_login_through_its_root(container):
    with Asker(container, dsn_of(container, host=str(container.inside(DATA_DIR)))) as asker:
        assert asker.names((0, 1)) == ["template1"], asker.ask("problem")


def test_blockers_gives_both_pids(container):
    report = check_blockers(container)
    assert (report["server"]["pid"], report["server"]["inner_pid"]) == (container.pid, 1)
    own = {session.pid: int(session.value("SELECT pg_backend_pid()"))
           for session in (container.holder, container.waiter)}
    backends = [backend for lock in report["locks"]
                for backend in lock["holders"] + lock["waiters"]]
    assert own.items() <= {backend["pid"]: backend["inner_pid"] for backend in backends}.items()

    lock = container.lock("lwlock")
    with container.held(lock):
        container.start_waiting(lock)
        text = blockers_text(container.pid)
    container.seen()
    for pid, inner in {container.pid: 1, **own}.items():
        assert f"pid {pid} ({inner} inside)" in text


def test_trace_gives_both_pids(container):
    lock, holder, waiter = container.lock("lwlock"), container.holder.pid, container.waiter.pid
    with (Trace(container, *UNGUARDED, format="text") as text,
          Trace(container, "-i", "100ms", *UNGUARDED) as trace):
        with stalled(container, lock):
            container.start_waiting(lock)
            [wait] = wait_until(lambda: [wait for report in trace.reports_so_far()[-1:]
                                         for wait in report["open_waits"]], "an open wait")
        container.seen()
    server = trace.reports[0]["server"]
    assert (server["pid"], server["inner_pid"]) == (container.pid, 1)
    assert (wait["pid"], wait["inner_pid"]) == (waiter, inner_pid(waiter))
    assert {(blamed["pid"], blamed["inner_pid"]) for report in trace.reports
            for row in report["locks"] if row["name"] == "known_waits"
            for blamed in row["holders"] or []} - {(None, None)} == {(holder, inner_pid(holder))}
    assert f"pid {container.pid} (1 inside)" in text.output
    assert f"{holder} ({inner_pid(holder)} inside)" in text.output


def test_ways_to_name_it(container):
    for arguments in (("-p", container.waiter.pid), ("-D", container.data_dir), ("-D", DATA_DIR),
                      ("-D", f"{DATA_DIR}/base/../"), ("-D", container.inside(DATA_DIR))):
        assert found_by(*arguments) == container.pid


def test_an_inner_pid_is_refused_with_the_outer(library):
    run(["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", sys.executable, "-m",
         "tests.production.inner_pids", library], cwd=TOP)


def test_containers_of_one_image(build, library, container):
    """Their directories have one path, and one probe fires in both."""
    with Container(build, library, image=container.image) as twin:
        message = refusal("trace", "-D", DATA_DIR)
        assert "several containers" in message
        assert f" {container.pid} (" in message and f" {twin.pid} (" in message

        ours, theirs = container.lock("spinlock"), twin.lock("spinlock")
        with Trace(container, "--hot", "exact") as trace:
            twin.contend(theirs)
            container.contend(ours)
        assert str(twin.pid) in trace.errors
        assert row_for(trace.report, ours)["waits"] == 1 == sum(
            row["waits"] for row in trace.report["locks"] if row["name"].startswith("known_waits"))

        with Exporter("-p", twin.pid) as exporter:
            exporter.await_value("pgstall_attached", 1)
            twin.stop()
            wait_until(lambda: "not attached" in exporter.log.read_text(), "serve to wait")
            twin.start()
            exporter.await_value("pgstall_attaches_total", 2)
            twin.sql("SELECT spin_on_crowd(1, 7)")
            exporter.await_value(
                'pgstall_lock_wait_seconds_count{kind="spinlock",name="known_waits"}', 7)


def test_upgraded_during_and_before_a_trace(build, library):
    with Container(build, library) as container:
        check_sampled_trace(container, container.upgrade)
        check_everything(container, sampled=False)


def test_layer_that_the_host_cannot_see(build, library):
    """It can be traced until the executable is copied up. Then silence would be a lie."""
    with Container(build, library, hidden_layer=True) as container:
        check_exact_trace(container)
        with Trace(container, "-i", "100ms", *UNGUARDED) as trace:
            container.upgrade()
            with container.load("select-only", 1):
                wait_until(lambda: any(report["lost"]["hot_windows"]
                                       for report in trace.reports_so_far()), "a lost window")
        assert "overlayfs has copied it" in refusal("trace", "-p", container.pid, status=1)
        check_blockers(container)
