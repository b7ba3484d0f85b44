# SPDX-License-Identifier: MIT
"""A name that is badly encoded costs no other name, and a good one is converted."""

import os

import pytest

from tests.harness import run

from .support import Asker, dsn_of
from .test_names import DATABASE, QUERY, RELATION, USER


def raw_sql(scene, database, sql):
    """Sends bytes that the server takes to be in the database's own encoding."""
    environment = scene.client_environment() | {"PGCLIENTENCODING": "SQL_ASCII",
                                                "PGDATABASE": os.fsdecode(database)}
    return run([scene.build.bindir / "psql", "-XqAt", "-c", os.fsdecode(sql)],
               env=environment).stdout.strip()


def create_database(scene, name, encoding, within="postgres"):
    raw_sql(scene, within, b'CREATE DATABASE "%s" TEMPLATE template0 ENCODING %s'
            % (os.fsencode(name), encoding.encode()))
    raw_sql(scene, name, b"CREATE EXTENSION pg_stat_statements")
    return raw_sql(scene, name, b"SELECT oid FROM pg_database WHERE datname = current_database()")


def create_table(scene, database, name):
    return raw_sql(scene, database,
                   b"CREATE TABLE %s (); SELECT '%s'::regclass::oid" % (name, name))


def run_query(scene, database, sql):
    """Returns its key, which is found without reading any text."""
    ids = b"SELECT queryid FROM pg_stat_statements(false)"
    raw_sql(scene, database, ids)
    before = set(raw_sql(scene, database, ids).split())
    raw_sql(scene, database, sql)
    [new] = set(raw_sql(scene, database, ids).split()) - before
    return QUERY, new


@pytest.fixture(autouse=True)
def _no_texts_of_other_tests(scene):
    scene.sql("SELECT pg_stat_statements_reset()")


@pytest.mark.parametrize("encoding, written, shown", [
    ("SQL_ASCII", b"caf\xc3\xa9\xe9s", "café?s"), ("LATIN1", b"caf\xe9s", "cafés"),
    ("WIN1252", b"\x80\x81s", "€?s"), ("EUC_JP", b"\xa9\xa1\xc6\xfcs", "?日s")],
    ids=["SQL_ASCII", "LATIN1", "WIN1252", "EUC_JP"])
def test_each_kind_of_name(scene, encoding, written, shown):
    database = create_database(scene, encoding, encoding)
    named = create_database(scene, written, encoding, within=encoding)
    role = raw_sql(scene, encoding, b"CREATE SCHEMA %s; CREATE ROLE %s; SELECT '%s'::regrole::oid"
                   % (written, written, written))
    expected = {
        (RELATION, create_table(scene, encoding, b"plain"), database): "plain",
        (RELATION, create_table(scene, encoding, written), database): f'"{shown}"',
        (RELATION, create_table(scene, encoding, written + b".t"), database): f'"{shown}".t',
        (RELATION, create_table(scene, written, b"far"), named): "far",
        (DATABASE, database): encoding, (DATABASE, named): shown,
        (USER, 10): "postgres", (USER, role): shown,
        run_query(scene, encoding, b"TABLE plain"): "TABLE plain",
        run_query(scene, encoding, b"TABLE " + written): f"TABLE {shown}"}
    with Asker(scene, dsn_of(scene, dbname=encoding)) as asker:
        assert asker.names(*expected) == list(expected.values())
        assert asker.ask("problem") == ""


@pytest.mark.parametrize("home, shown", [("UTF8", "?t?"), ("LATIN9", "été"), ("EUC_KR", "??")])
def test_shared_names_from_databases_of_other_encodings(scene, home, shown):
    create_database(scene, home, home)
    create_database(scene, f"from_{home}", "LATIN1")
    create = b"CREATE ROLE %s; SELECT '%s'::regrole::oid"
    keys = [(USER, raw_sql(scene, database, create % ((home.lower().encode() + name,) * 2)))
            for database, name in [(f"from_{home}", b"\xe9t\xe9"), ("postgres", "日".encode())]]
    with Asker(scene, dsn_of(scene, dbname=home)) as asker:
        assert asker.names(*keys, (USER, 10)) == [
            home.lower() + shown, home.lower() + "日", "postgres"]


def test_texts_that_pg_stat_statements_cannot_convert(scene):
    """It fails as a whole, except in an SQL_ASCII database."""
    create_database(scene, "bytes", "SQL_ASCII")
    create_database(scene, "western", "LATIN1")
    keys = [run_query(scene, "bytes", b"SELECT FROM pg_am \xe9"),
            run_query(scene, "western", b"SELECT FROM pg_cast \xe8")]
    with Asker(scene, dsn_of(scene)) as asker:
        assert asker.names((USER, 10), *keys) == ["postgres", "", ""]
        assert "name an SQL_ASCII database in --dsn" in asker.ask("problem")
    with Asker(scene, dsn_of(scene, dbname="bytes")) as asker:
        assert asker.names(*keys) == ["SELECT FROM pg_am ?",
                                      "SELECT FROM pg_cast è"]
