# SPDX-License-Identifier: MIT
"""The check of the includes objects to each kind of fault, and to nothing else."""

import pytest

from .check import problems_in

GOOD = {
    "user/base/text.h": "#include <stdio.h>",
    "user/pgstall/model/rows.h": '#include "base/text.h"',
    "user/pgstall/report/text.h": '#include "pgstall/model/rows.h"',
    "user/pgstall/report/html/page.h": '#include "pgstall/report/text.h"',
    "bpf/shared/terms.h": "",
}


def problems_with(top, files):
    for name, text in (GOOD | files).items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    return list(problems_in(top))


def test_a_good_tree_passes(tmp_path):
    assert problems_with(tmp_path, {}) == []


@pytest.mark.parametrize("name, text, complaint", [
    ("user/pgstall/server/a.c", '#include "bpf/shared/terms.h"', "must not depend on"),
    ("user/pgstall/blockers/a.c", "#include <pgstall/report/text.h>", "must not depend on"),
    ("user/pgstall/trace/a.c", '#include "../report/text.h"', "must not depend on"),
    ("user/pgstall/report/a.c", '#include "pgstall/report/html/page.h"', "circle"),
    ("user/base/text.h", '#include "text.h"', "circle"),
    ("user/other/a.c", "", "in no layer"),
    ("debian/rules", "tests/run", "packaging must not"),
])
def test_a_fault_is_named(tmp_path, name, text, complaint):
    [problem] = problems_with(tmp_path, {name: text})
    assert complaint in problem
