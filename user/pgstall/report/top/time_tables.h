/* SPDX-License-Identifier: MIT */
/* The tables of `pgstall top` that say where time went, and the detail of their rows. */
#ifndef REPORT_TOP_TIME_TABLES_H
#define REPORT_TOP_TIME_TABLES_H

#include "pgstall/report/top/table.h"

void table_build_wait_events(struct table *table, const struct snapshot *snapshot);
void table_build_statements(struct table *table, const struct snapshot *snapshot);

/* One row for each session, or for each of the groups of `by` if sessions have such. */
void table_build_sessions(struct table *table, const struct snapshot *snapshot, enum grouping by);

static inline bool groups_sessions(enum grouping by)
{
	return !is_by_lock(by) && by != BY_QUERY && by != BY_CALLER;
}

/* The histogram of the wait event that has that label, and the statements that waited for it. */
void page_wait_event(FILE *out, const struct snapshot *snapshot, const struct topic *topic);

#endif
