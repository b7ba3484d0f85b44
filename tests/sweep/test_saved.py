# SPDX-License-Identifier: MIT
"""pgstall sweep --load and --against, which need no server."""

import copy
import gzip
import json
import re
from xml.etree import ElementTree

import pytest

from tests.harness import BUILD, TOP, run, scratch
from tests.trace.tracer import refusal

from .saved import MASTER, PATCHED, TITLE, document, save, sweep


def test_text_gives_the_knee_and_each_reason_and_no_bystander():
    text = sweep("--load", save(MASTER))
    assert "    1-4  Backends mostly run queries\n" in text and f"   8-64  {TITLE}\n" in text
    assert (f"Scaling stops at 4 clients, with 3900 tps. It falls to 2000 at 64. With 8 clients: "
            f"{TITLE}") in " ".join(text.split())
    assert "XidGen" in text.splitlines()[2] and "ProcArray" not in text
    assert max(map(len, text.splitlines())) <= 100
    growing = sweep("--load", save(document({1: 10, 2: 20}, None)))
    assert "still grows at 2 clients" in growing and "XidGen" not in growing


def test_a_finding_that_takes_over_later_is_quoted_too():
    changing = copy.deepcopy(MASTER)
    changing["points"][3]["verdict"] |= {
        "summary": "No CPU is free.", "next_step": "Add some.",
        "findings": [{"id": "cpu_shortage", "title": "No CPU is free"}]}
    text = sweep("--load", save(changing))
    assert "With 8 clients: No CPU is free.\n  Add some.\n" in text
    assert f"With 64 clients: {TITLE}: much of the working time.\n  Many waits.\n  Act.\n" in text
    picture = " ".join(ElementTree.fromstring(sweep("--load", save(changing), "-o-")).itertext())
    assert "No CPU is free. With 64 clients: Backends queue" in " ".join(picture.split())
    assert sweep("--load", save(MASTER)).count("With ") == 1


def test_a_lock_that_a_patch_cures_is_shown_for_both_sweeps():
    cured = save(document({1: 1000, 64: 60000}, None))
    page = sweep("--load", cured, "--against", save(MASTER), "--html", "-")
    assert page[page.index("id='locks'"):].count("<polyline") == 2
    assert page[page.index("id='clients-64'"):].count("<dt>XidGen") == 2
    assert "ProcArray" not in page


def test_two_sweeps_are_compared_at_the_counts_that_they_share():
    both = ["--load", save(PATCHED, "patched.json"), "--against", save(MASTER, "master.json")]
    report = json.loads(sweep(*both, "--format", "json"))
    assert (report["label"], report["against"]["label"]) == ("patched", "master")
    assert report["points"][3]["tps"] == 7600 and report["against"]["knee_clients"] == 4
    assert [tuple(change.values()) for change in report["changes"]] == [
        (1, 1.01, True), (2, 1, True), (4, 1.025641, True), (8, 1.9, False), (16, 2.2, False)]
    text = sweep(*both)
    assert re.search(r"^ +8 +4000 +7600 +\+90% +every run is faster$", text, re.M)
    assert "From master to patched, the largest change is +120%, with 16 clients" in text
    assert "against" not in json.loads(sweep("--load", save(report), "--format", "json"))


def test_a_comparison_says_what_weakens_it():
    other = copy.deepcopy(PATCHED) | {"workload": "pgbench -S", "server": {"cpus": 8}}
    for point in other["points"]:
        del point["runs"][1:]
    text = " ".join(sweep("--load", save(other), "--against", save(MASTER)).split())
    assert "From before to sweep" in text and "too few runs to judge" in text
    assert "commands differ" in text and "16 and 8 CPUs" in text
    assert "no client count in common" in sweep("--load", save(document({3: 1}, None)),
                                                "--against", save(MASTER))


def test_a_sweep_of_the_first_release_opens():
    old = save({"schema": 1, "server": {"version": "15.4"}, "points": [
        {"clients": clients, "tps": 900.5, "cpu_ns_per_transaction": 1e5,
         "locks": [{"kind": "lwlock", "name": "ProcArray", "wait_ns_per_transaction": 5}],
         "runs": [{"tps": 900.5, "cpu_ns_per_transaction": 1e5, "lost": 0, "collapse": None}]}
        for clients in (1, 8)]})
    text = sweep("--load", old)
    assert "without verdicts" in text and text.splitlines()[3].split()[-2:] == ["100us", "n/a"]
    for picture in (sweep("--load", old, "-o-"), sweep("--load", save(MASTER), "--against", old,
                                                       "-o-")):
        assert ElementTree.fromstring(picture) and "nan" not in picture


def test_files_as_editors_and_pipes_give_them():
    clean = sweep("--load", save(MASTER))
    edited = b"\xef\xbb\xbf" + json.dumps(MASTER, indent=2).replace("\n", "\r\n").encode()
    assert sweep("--load", save(edited)) == clean
    assert run(["sh", "-c", 'cat "$1" | "$0" sweep --load -', BUILD / "pgstall",
                save(MASTER)]).stdout == clean


@pytest.mark.parametrize("content, complaint", [
    (b"", "as JSON, line 1"),
    (json.dumps(MASTER).encode()[:500], "as JSON, line 1"),
    (b"pgstall: tracing\n" + json.dumps(MASTER).encode(), "near 'pgstall'"),
    (json.dumps(MASTER).encode("utf-16"), "UTF-16"),
    (gzip.compress(json.dumps(MASTER).encode()), "compressed"),
    ((TOP / "tests/golden/expected/callers.json").read_bytes(), "lacks a sweep's"),
    (MASTER | {"schema": 2}, "later pgstall"),
    (MASTER | {"points": MASTER["points"][::-1]}, "damaged"),
    (MASTER | {"points": [MASTER["points"][0] | {"tps": -1}]}, "damaged"),
    (MASTER | {"points": [{"clients": 1, "runs": []}]}, "no run"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_what_is_no_sweep_is_refused_with_the_cause(content, complaint):
    assert complaint in refusal("sweep", "--load", save(content), status=1)


def test_mistakes_are_refused_before_any_run():
    saved, kept = save(MASTER), save(b"mine")
    assert "16 MB" in refusal("sweep", "--load", "/dev/zero", status=1)
    assert "cannot read /absent" in refusal("sweep", "--against", "/absent", "pgbench", status=1)
    assert "runs nothing" in refusal("sweep", "--load", saved, "--", "pgbench")
    assert "runs nothing" in refusal("sweep", "--load", saved, "--runs", 2)
    assert "--against" in refusal("sweep", "--load", saved, "--load", saved)
    assert "its own file" in refusal("sweep", "--load", saved, "-o-", "--html", "-")
    assert "missing" in refusal("sweep")
    for option in "--save", "--html", "-o":
        assert "--force" in refusal("sweep", "--load", saved, option, kept, status=1)
    assert kept.read_text() == "mine"


def test_text_stays_text_in_every_output():
    hostile = "</title></text><script>\x1b[2J\u202e\uffff]]>&"
    spoilt = save(json.dumps(MASTER | {"workload": hostile}).replace(
        "XidGen", json.dumps(hostile)[1:-1]).encode())
    folder = scratch("outputs")
    text = sweep("--load", spoilt, "--against", spoilt, "--label", hostile, "--save",
                 folder / "json", "-o", folder / "svg", "--html", folder / "html")
    for output in text, *(path.read_text() for path in folder.iterdir()):
        assert "script" in output and not {"\x1b", "\u202e"} & {*output}
    assert "<script" not in (folder / "html").read_text()
    assert not [node for node in ElementTree.parse(folder / "svg").iter() if "script" in node.tag]
