/* SPDX-License-Identifier: MIT */
/* The text that `pgstall top` shows besides its table. */
#ifndef REPORT_TOP_PAGES_H
#define REPORT_TOP_PAGES_H

#include "pgstall/report/top/top.h"

/* Two lines on where the time went. */
void page_time(FILE *out, const struct snapshot *snapshot);

/* What stands in place of a view's table that has no rows. */
void page_empty(FILE *out, const struct snapshot *snapshot, enum view view, int lines);

/* Those that others waited behind for heavyweight locks. */
void page_blockers(FILE *out, const struct snapshot *snapshot);

/* A statement's or a session's row, with nothing cut. */
void page_entry(FILE *out, const struct table *table, const struct topic *topic);

/* `whole` is a snapshot that is not grouped yet, and `grouped` is the same one regrouped. */
void page_detail(FILE *out, const struct snapshot *whole, const struct snapshot *grouped,
		 const struct topic *topic, int width);

/* The verdict in full, and what was lost or cannot be measured. */
void page_verdict(FILE *out, const struct snapshot *snapshot);

void page_help(FILE *out);

#endif
