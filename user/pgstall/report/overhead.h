/* SPDX-License-Identifier: MIT */
/* Says what tracing cost, and what the overhead guard gave up. */
#ifndef REPORT_OVERHEAD_H
#define REPORT_OVERHEAD_H

#include <stdio.h>

#include "base/units.h"
#include "pgstall/model/snapshot.h"

/* Formats a share with the decimals that a small cost needs: "0.35%", "2%". */
struct cell format_overhead(double share);

/* The snapshot's conditions, with what the guard dropped among the things that they lack. */
void conditions_with_drops(const struct snapshot *snapshot, struct conditions *conditions);

/* What goes before a figure of the hot functions, and before a sum of holders or faults. */
const char *calls_mark(const struct snapshot *snapshot);
const char *detail_mark(const struct snapshot *snapshot);

void write_overhead(FILE *out, const struct snapshot *snapshot);

#endif
