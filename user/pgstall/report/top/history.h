/* SPDX-License-Identifier: MIT */
/* The active sessions of the latest intervals, by wait event, and their chart. */
#ifndef REPORT_TOP_HISTORY_H
#define REPORT_TOP_HISTORY_H

#include <stdio.h>

#include "pgstall/model/snapshot.h"

#define HISTORY_COLUMNS 300
#define HISTORY_WAITS 8

struct history_column {
	uint64_t end_ns;
	bool is_break; /* it stands for time that was not shown, and has no sessions */
	double sessions;
	struct history_part {
		struct wait_event_name wait;
		double sessions;
	} parts[HISTORY_WAITS]; /* the greatest, and then zeroes */
};

/* Zeroed, it is empty. */
struct history {
	struct history_column columns[HISTORY_COLUMNS]; /* a ring */
	size_t count;					/* ever added */
};

void history_add(struct history *history, const struct snapshot *snapshot);

/* Draws the latest intervals that fit, one in each column, with a time axis and a legend. */
void history_write(FILE *out, const struct history *history, int columns, int lines);

#endif
