# SPDX-License-Identifier: MIT
"""The patch against PostgreSQL's source is tuned as pg_oncpu is."""

import re

from tests.harness import TOP, run

PATCH = TOP / "user/oncpu/example/postgresql-18.patch"

SOURCES = ("lwlock_policy.h", "demand.c", "tranche_stats.h", "shared.h")

# pg_oncpu's name for each constant that the patch calls otherwise.
RENAMED = {"ENOUGH_WINS": "ENOUGH_USES", "MAX_WINS": "MAX_USES", "PAUSE_NS": "VERDICT_NS",
           "WIN_BATCH": "USE_BATCH", "CREDIT_SLOTS": "TRANCHE_STATS_ROWS"}


def definitions(text):
    return re.findall(r"^\+?#define (\w+)[ \t]+(\S.*)", text, re.MULTILINE)


def test_the_patch_has_the_constants_of_pg_oncpu(tmp_path):
    ours = definitions("".join((TOP / "user/pg_oncpu" / name).read_text()
                               for name in SOURCES))
    patched = definitions(PATCH.read_text())
    assert len(patched) > 10
    source = ['#include "base/util.h"', *(f"#define {name} {value}" for name, value in ours)]
    for name, value in patched:
        value = re.sub(r"\b[A-Z_]{2,}\b", r"PATCH_\g<0>", value)
        source += [f"#define PATCH_{name} {value}",
                   f'_Static_assert(PATCH_{name} == {RENAMED.get(name, name)}, "{name}");']
    (tmp_path / "compare.c").write_text("\n".join(source))
    run(["cc", "-D_GNU_SOURCE", "-I", TOP / "user", "-fsyntax-only", tmp_path / "compare.c"])
