/* SPDX-License-Identifier: MIT */
/* The live view: what is on the screen, and how keys and snapshots change it. */
#ifndef REPORT_TOP_TOP_H
#define REPORT_TOP_TOP_H

#include "pgstall/report/top/history.h"
#include "pgstall/report/top/table.h"

/* What is shown under the verdict. */
enum view {
	VIEW_LOCKS,
	VIEW_WAIT_EVENTS,
	VIEW_BLOCKERS,
	VIEW_STATEMENTS,
	VIEW_SESSIONS,
	VIEW_HISTORY,
	VIEW_COUNT,
};

/* The key that chooses each view. */
#define VIEW_KEYS "lwbtsa"

enum screen_page {
	PAGE_TABLE,
	PAGE_DETAIL,
	PAGE_VERDICT,
	PAGE_HELP,
};

/* Start from top_init(). */
struct top {
	struct snapshot whole, grouped;
	bool has_snapshot;
	struct history history;
	enum view view;
	struct table table; /* empty in a view that is no table */
	enum grouping by;
	bool has_stacks;
	struct order order;

	enum screen_page page;
	bool paused;
	bool is_old; /* a newer snapshot had nothing on the topic of the detail */

	/* The cursor stays on the first row until it is moved, and then on its topic. */
	size_t cursor, first_row;
	bool follows_topic;
	struct topic topic;
	int first_line, first_column; /* of a page, or of the blockers */

	char warning[1024];
	uint64_t warning_ns;
};

/* The view offers grouping by caller only if `by` is BY_CALLER from the start. */
void top_init(struct top *top, enum grouping by);
void top_free(struct top *top);

/*
 * Takes a snapshot that is not grouped yet. It may swap it for an older one; the caller clears
 * whichever is left.
 */
void top_take(struct top *top, struct snapshot *snapshot);
void top_warn(struct top *top, const char *text);

/* `press` is from terminal_press(). Returns whether it means to quit. */
bool top_press(struct top *top, int press);

/* draw.c */
void top_draw(struct top *top);
int top_body_lines(const struct top *top);

#endif
