# SPDX-License-Identifier: MIT
"""Runs each libFuzzer target: briefly and from a fixed seed, or for PGSTALL_FUZZ_SECONDS."""

import os
import re
import shutil

import pytest

from tests.harness import SANITIZED, run, scratch

from .capture import capture
from .seeds import write_binaries, write_recordings

SECONDS = int(os.environ.get("PGSTALL_FUZZ_SECONDS", 0))

pytestmark = pytest.mark.usefixtures("sanitized")


def workspace(target):
    """What a run finds outlives it, with all that is needed to run it again."""
    folder = SANITIZED / "fuzz" / target
    for part in ("seeds", "capture") if SECONDS else ("seeds", "capture", "brief"):
        shutil.rmtree(folder / part, ignore_errors=True)
    for part in ("seeds", "capture", "brief", "corpus"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    return folder


def fuzz(folder, runs, longest, reached):
    """`reached` names functions deep in the reader, which the run must get to."""
    extent = ([f"-max_total_time={SECONDS}", "-entropic_scale_per_exec_time=1", folder / "corpus"]
              if SECONDS else ["-seed=1", f"-runs={runs}", folder / "brief"])
    result = run([SANITIZED / "tests/fuzz" / folder.name,
                  f"-max_len={longest}", "-timeout=60", "-malloc_limit_mb=256", "-reload=0",
                  "-print_coverage=1", "-print_funcs=0", f"-artifact_prefix={folder}/", *extent,
                  folder / "seeds"], check=False, timeout=SECONDS + 600,
                 env=os.environ | {"TMPDIR": str(scratch("fuzz")),
                                   "PGSTALL_FUZZ_CAPTURE": str(folder / "capture")})
    log, _, coverage = result.stderr.partition("COVERAGE:\n")
    (folder / "coverage").write_text(coverage)
    assert result.returncode == 0, log[-4000:]
    print(*re.findall(r"^#\d+\tDONE.*", log, re.M))
    covered = set(re.findall(r"^COVERED_FUNC: .* (\w+) /", coverage, re.M))
    assert set(reached.split()) - covered == set()
    return log


def test_binary(build):
    folder = workspace("binary")
    write_binaries(build, folder / "seeds")
    fuzz(folder, 200, 1 << 17,
         "describe_caller plan_delay guard_of add_table_edges add_s_lock_tail add_import "
         "find_tranches decide has_checksum compare_functions read_saved")


def test_server(root, build):
    folder = workspace("server")
    locks = capture(build, folder / "capture")
    # Only damage leads to conditions_lack.
    log = fuzz(folder, 300, 512,
               "note_tables merge read_wal_insert slot_advance entry_witness proc_witness look_up "
               "find_lock_of find_woken infer_holders find_delayed_waiter add_holder evaluate "
               "closes_cycle write_chain json_of_lockers conditions_lack")
    assert f"the capture has {locks} locks" in log


def test_recording():
    folder = workspace("recording")
    write_recordings(folder / "seeds")
    fuzz(folder, 500, 1 << 15,
         "rollup_fits tag_decode row_load name_move one_page_is_hot "
         "fast_path_overflows output_folded output_csv episodes_find point_add lock_judge")
