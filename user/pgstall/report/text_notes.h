/* SPDX-License-Identifier: MIT */
/* What a text report says around its tables: what was traced, and how far to trust the figures. */
#ifndef REPORT_TEXT_NOTES_H
#define REPORT_TEXT_NOTES_H

#include <stdio.h>

#include "pgstall/model/snapshot.h"

struct vitals;

/* The server, the time, any break in the trace, commits and checkpoints. `vitals` may be NULL. */
void write_heading(FILE *out, const struct snapshot *snapshot, const struct vitals *vitals);

/* The marks, the ways of counting, and then all of write_gaps_and_cost(). */
void write_notes(FILE *out, const struct snapshot *snapshot);

/* What could not be measured and why, what was lost, and what tracing cost. */
void write_gaps_and_cost(FILE *out, const struct snapshot *snapshot);

/* The same in a few lines, without the reasons. It still gives every count of lost events. */
void write_notes_brief(FILE *out, const struct snapshot *snapshot);

#endif
