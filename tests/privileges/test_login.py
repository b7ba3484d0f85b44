# SPDX-License-Identifier: MIT
"""--dsn logs in as the server's owner, who gains nothing, and with the invoking user's secrets."""

import os
import select
import shutil
import signal
import socket
from pathlib import Path

import pytest

from tests.harness import (BUILD, SERVER_USER, Cluster, children, publish, run, spawn, stop,
                           wait_until)
from tests.who.support import Asker, libpq_environment

from .grants import LOOKING, USER, folder_of, granting, kept_by, program, running, sets_in, tracing

TEMPLATE = (0, 1)  # the key of template1's name
OWNER = SERVER_USER.pw_name
PASSWORD_FILE = "*:*:*:secret:sesame\n"
HBA = f"""local all postgres trust
local all secret scram-sha-256
local template1 {OWNER} reject
local all all peer
hostssl all certified 127.0.0.1/32 cert
"""


def write(file, text, owner=0):
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    file.chmod(0o600)
    os.chown(file, owner, owner)
    return file


@pytest.fixture(scope="module")
def server(build):
    """Its socket is in a folder that only its owner can enter. One certificate does for all."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with Cluster(build, {"log_connections": "on", "password_encryption": "scram-sha-256"}) as it:
        it.sql(f"CREATE ROLE {OWNER} LOGIN; CREATE ROLE root LOGIN; CREATE ROLE certified LOGIN;"
               "CREATE ROLE secret LOGIN PASSWORD 'sesame'")
        it.stop()
        run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=certified",
             "-keyout", it.data_dir / "server.key", "-out", it.data_dir / "server.crt"],
            unprivileged=True)
        (it.data_dir / "pg_hba.conf").write_text(HBA)
        it.configure({"listen_addresses": "127.0.0.1", "port": port, "ssl": "on",
                      "ssl_ca_file": "server.crt"})
        it.start()
        it.port = port
        yield it


@pytest.fixture
def home():
    return folder_of(0, 0o700)


def environment(server, **variables):
    result = libpq_environment(server) | {"PGPORT": server.port} | variables
    del result["PGUSER"]
    return {name: str(value) for name, value in result.items()}


def problem(server, dsn, command=None, **variables):
    """Why the login fails, or nothing."""
    with Asker(server, dsn, environment(server, **variables), command) as asker:
        [name], reason = asker.names(TEMPLATE), asker.ask("problem")
    assert name == ("" if reason else "template1")
    return reason


@pytest.mark.parametrize("dsn", [f"user={OWNER}", "", "user=root", "template1"],
                         ids=["owner", "default-owner", "invoker", "default-invoker"])
def test_peer_authentication(server, dsn):
    assert problem(server, dsn) == ""


def test_only_the_first_login_as_the_invoker_is_refused(server):
    start = len(server.log())
    with Asker(server, "user=root", environment(server)) as asker:
        assert asker.names(TEMPLATE) == ["template1"] and asker.names((1, 10)) == ["postgres"]
    assert server.log()[start:].count("Peer authentication failed") == 1


def test_refusal_names_its_cause_and_remedy(server):
    assert problem(server, "user=certified").endswith(
        'Peer authentication failed for user "certified"; check --dsn and pg_hba.conf')


def test_passwords(server, home):
    assert "no password" in problem(server, "user=secret", HOME=home)
    assert problem(server, "user=secret password=sesame") == ""
    assert problem(server, "user=secret", PGPASSWORD="sesame") == ""
    file = write(folder_of(USER, 0o700) / "passwords", PASSWORD_FILE, USER)
    assert problem(server, "user=secret", PGPASSFILE=file) == ""
    assert problem(server, f"user=secret passfile={file}") == ""
    write(home / ".pgpass", PASSWORD_FILE)
    assert problem(server, "user=secret", HOME=home) == ""
    (home / ".pgpass").chmod(0o640)
    assert "no password" in problem(server, "user=secret", HOME=home)


def test_service_files(server, home):
    passwords = write(home / "passwords", PASSWORD_FILE)
    file = write(home / ".pg_service.conf", f"[mine]\nuser=secret\npassfile={passwords}\n")
    assert problem(server, "service=mine", HOME=home) == ""
    assert problem(server, "", PGSERVICE="mine", PGSERVICEFILE=file) == ""
    assert '"other" not found' in problem(server, "service=other", HOME=home)


def test_certificates(server, home):
    dsn = "host=127.0.0.1 user=certified sslmode=verify-ca"
    for ours, its in [("postgresql.crt", "crt"), ("postgresql.key", "key"), ("root.crt", "crt")]:
        write(home / ".postgresql" / ours, (server.data_dir / f"server.{its}").read_text())
    assert problem(server, dsn, HOME=home) == ""
    key = shutil.move(home / ".postgresql/postgresql.key", home / "key")
    assert "private key" in problem(server, dsn, HOME=home)
    key.chmod(0o640)
    assert problem(server, f"{dsn} sslkey={key}", HOME=home) == ""


def test_user_who_cannot_become_the_owner(server):
    command = [*granting(LOOKING), publish(BUILD / "tests/who/ask")]
    home = folder_of(USER, 0o700)
    write(home / ".pgpass", PASSWORD_FILE, USER)
    assert problem(server, "user=secret", command, HOME=home) == ""
    assert "use sudo" in problem(server, f"user={OWNER}", command, HOME=home)


def test_roots_connection_is_lent_only_to_the_owners_sockets(server, home):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{home}/.s.PGSQL.{server.port}")
        listener.listen()
        assert "Permission denied" in problem(server, f"host={home}")
        with listener.accept()[0] as connection:
            assert connection.recv(1) == b""


def trace(server, name):
    return ["setpriv", "--groups=0,4", "--pdeathsig=keep", program("pgstall"), "trace", "-p",
            server.pid, "--dsn", f"user={OWNER} application_name={name}"]


def test_login_process_has_nothing_for_the_owner(server, home):
    write(home / ".pgpass", PASSWORD_FILE)
    with running(trace(server, "bare"), "pgstall: tracing",
                 env=environment(server, HOME=home, API_TOKEN="hidden")) as (process, _):
        wait_until(lambda: "application_name=bare" in server.log(), "the login")
        [child] = children(process.pid)
        proc = Path(f"/proc/{child}")
        status = (proc / "status").read_text()
        fields = {words[0]: words[1:] for words in map(str.split, status.splitlines())}
        assert fields["Uid:"] == [str(SERVER_USER.pw_uid)] * 4 and fields["Groups:"] == []
        assert fields["Gid:"] == [str(SERVER_USER.pw_gid)] * 4
        assert kept_by(child) == {frozenset()} and not sets_in(status)["Eff"]
        assert kept_by(process.pid) == {tracing() | {"dac_override"}}
        assert "libpq" not in Path(f"/proc/{process.pid}/maps").read_text()
        assert "anon_inode" not in (proc / "maps").read_text()
        assert b"hidden" not in (proc / "environ").read_bytes()
        assert os.getsid(child) == child and os.readlink(proc / "cwd") == "/"
        wait_until(lambda: len(os.listdir(proc / "fd")) == 6, "only its own files to be open")
        fds = sorted(os.listdir(proc / "fd"), key=int)
        assert [os.readlink(proc / "fd" / fd).partition(":")[0] for fd in fds] == [
            *["/dev/null"] * 3, "socket", "pipe", "/memfd"]
        for entry in ("environ", "mem", f"fd/{fds[-1]}"):
            read = run(["head", "-c1", proc / entry], unprivileged=True, check=False,
                       env={"PATH": os.defpath})
            assert "Permission denied" in read.stderr


def test_login_process_ends_with_pgstall_even_if_stopped(server):
    process = spawn(trace(server, "orphan"), env=environment(server))
    try:
        wait_until(lambda: "application_name=orphan" in server.log(), "the login")
        [child] = children(process.pid)
        with open(os.pidfd_open(child)) as exited:
            os.kill(child, signal.SIGSTOP)
            process.kill()
            assert select.select([exited], [], [], 60)[0]
    finally:
        stop(process)


def test_end_of_the_login_process_is_reported(server):
    with Asker(server, "", environment(server)) as asker:
        assert asker.names(TEMPLATE) == ["template1"]
        [child] = children(asker.process.pid)
        os.kill(child, signal.SIGKILL)
        assert asker.names(TEMPLATE, (1, 10)) == ["template1", ""]
        assert "start pgstall again" in asker.ask("problem")
