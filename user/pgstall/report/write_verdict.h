/* SPDX-License-Identifier: MIT */
/* The verdict that opens a report, as text and as JSON. */
#ifndef REPORT_WRITE_VERDICT_H
#define REPORT_WRITE_VERDICT_H

#include <jansson.h>
#include <stdio.h>

#include "pgstall/model/snapshot.h"

/* Each takes a finished snapshot. Text keeps to text_columns(), with no empty line around it. */

/* Every finding, whole. */
void write_verdict(FILE *out, const struct snapshot *snapshot);

/* The first finding, and the titles of the rest, cut to `lines`. Returns how many it wrote. */
int write_verdict_brief(FILE *out, const struct snapshot *snapshot, int lines);

/* How the backends' time divides: three lines of at most 80 columns. */
void write_time_parts(FILE *out, const struct snapshot *snapshot);

json_t *json_of_verdict(const struct snapshot *snapshot); /* a new reference */

#endif
