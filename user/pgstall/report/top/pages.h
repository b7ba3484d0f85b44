/* SPDX-License-Identifier: MIT */
/* The text that `pgstall top` shows besides its table. */
#ifndef REPORT_TOP_PAGES_H
#define REPORT_TOP_PAGES_H

#include "pgstall/report/top/table.h"

/* Two lines on where the time went, or more if the width demands it. */
void page_summary(FILE *out, const struct snapshot *snapshot);

/* `whole` is a snapshot that is not grouped yet, and `grouped` is the same one regrouped. */
void page_detail(FILE *out, const struct snapshot *whole, const struct snapshot *grouped,
		 const struct topic *topic, int width);

/* The verdict in full, and what was lost or cannot be measured. */
void page_verdict(FILE *out, const struct snapshot *snapshot);

void page_help(FILE *out);

#endif
