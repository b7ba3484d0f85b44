# SPDX-License-Identifier: MIT
"""What a page that is waited for is, against how it was made and against pageinspect."""

import os
import re
import signal

import pytest

from tests.trace.tracer import Trace

from .scene import Scene, awaited_by, blockers, blockers_text, stop_process

SETUP = """
CREATE EXTENSION pageinspect; CREATE EXTENSION bloom;
CREATE TABLE t AS SELECT n, ARRAY[n] AS list, point(n, n) AS spot FROM generate_series(1, 1500) n;
CREATE INDEX tree ON t (n); CREATE INDEX stump ON t (n) WHERE n < 5;
CREATE INDEX gin ON t USING gin (list); CREATE INDEX gist ON t USING gist (spot);
CREATE INDEX hash ON t USING hash (n); CREATE INDEX brin ON t USING brin (n);
CREATE INDEX spgist ON t USING spgist (spot); CREATE INDEX bloom ON t USING bloom (n);
CREATE SEQUENCE sequence; REINDEX INDEX tree; VACUUM t"""


def tree_block(scene, condition):
    return int(scene.holder.value(
        "SELECT min(blkno) FROM generate_series(1, pg_relation_size('tree')::int / 8192 - 1) n,"
        f" bt_page_stats('tree', n) WHERE {condition}"))


def check_kinds(build):
    with Scene(build) as scene:
        scene.holder.query(SETUP)
        expected = {
            ("t", 0, 1): "heap", ("t", 1, 0): "free space map", ("t", 2, 0): "visibility map",
            ("tree", 0, 0): "btree meta", ("stump", 0, 1): "btree only leaf",
            ("tree", 0, tree_block(scene, "type = 'r'")): "btree internal",
            ("tree", 0, tree_block(scene, "type = 'l' AND btpo_next > 0")): "btree leaf",
            ("tree", 0, tree_block(scene, "type = 'l' AND btpo_next = 0")): "btree rightmost leaf",
            **{(name, 0, 1): name for name in ("gin", "gist", "hash", "brin", "spgist")},
            ("gin", 0, 0): "gin", ("sequence", 0, 0): "sequence", ("bloom", 0, 1): None,
            ("pg_description", 0, 0): "heap"}
        with Trace(scene) as trace:
            waiters = {page: scene.page_waiter(*page) for page in expected}
        report, text = blockers(scene.pid), blockers_text(scene.pid)
    locks = {page: awaited_by(report, waiter) for page, waiter in waiters.items()}
    traced = {row["address"]: row["page_kind"] for row in trace.report["locks"]}
    assert {page: lock["page_kind"] for page, lock in locks.items()} == expected
    assert {page: traced[lock["address"]] for page, lock in locks.items()} == expected
    assert [page[0] for page, lock in locks.items() if lock["page_catalog"]] == [
        "pg_description"]
    # The file of tree is no longer numbered like the index.
    assert re.search(r" of tree, database \d+: btree rightmost leaf\n", text)
    assert "For block 0 of sequence, " in text


def test_every_kind_of_page(build):
    check_kinds(build)


@pytest.mark.slow
def test_every_kind_of_page_in_every_major(each_major):
    check_kinds(each_major)


def test_leaf_that_has_split_since_was_rightmost(build):
    with Scene(build) as scene:
        scene.holder.query(SETUP)
        block = tree_block(scene, "type = 'l' AND btpo_next = 0")
        with Trace(scene) as trace, Trace(scene, "--verbose", format="text") as text:
            waiter = scene.page_waiter("tree", 0, block)
            # No poll may come between the wait's end and the split.
            stop_process(trace.process.pid)
            try:
                scene.release_pages()
                waiter.receive()
                scene.holder.query("INSERT INTO t SELECT generate_series(2000, 3000)")
            finally:
                os.kill(trace.process.pid, signal.SIGCONT)
        assert tree_block(scene, "type = 'l' AND btpo_next = 0") != block
    assert [row["page_kind"] for row in trace.report["locks"]
            if row["waits"] and row["page"] and row["page"]["block"] == block] == [
        "btree rightmost leaf"]
    assert f"block {block} of tree, " in text.output
