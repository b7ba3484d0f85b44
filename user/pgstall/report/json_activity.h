/* SPDX-License-Identifier: MIT */
/* The parts of a JSON report that say what sessions did. CSV is made of them too. */
#ifndef REPORT_JSON_ACTIVITY_H
#define REPORT_JSON_ACTIVITY_H

#include <jansson.h>

#include "pgstall/model/snapshot.h"

/*
 * A row of any table as a report shows it, by way of `visit`, which takes over each reference.
 * Sessions and statements come summed over their waits.
 */
void json_each_row(const struct snapshot *snapshot, const struct row_table *table,
		   void (*visit)(json_t *row, void *context), void *context);

/* Commits, checkpoints and counts of sessions, as a new reference. */
json_t *json_of_activity(const struct snapshot *snapshot);

#endif
