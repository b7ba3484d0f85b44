/* SPDX-License-Identifier: MIT */
/* The text report's table of pg_oncpu's spins for LWLocks. */
#ifndef REPORT_TEXT_HINT_H
#define REPORT_TEXT_HINT_H

#include <stdio.h>

#include "pgstall/model/snapshot.h"

/* An empty line, a heading and at most `top` tranches; nothing if pg_oncpu never spun. */
void write_hint_spins(FILE *out, const struct snapshot *snapshot, size_t top);

#endif
