// SPDX-License-Identifier: MIT
/* Changes the view as snapshots arrive and keys are pressed. */
#include "pgstall/report/top/top.h"

#include <limits.h>

#include "base/text.h"
#include "base/util.h"
#include "pgstall/model/groups.h"
#include "pgstall/report/top/terminal.h"
#include "pgstall/report/top/time_tables.h"

#define SIDEWAYS_STEP 16

/* A line number past the end of any table or page, which can still be added to without overflow. */
#define FAR (INT_MAX / 2)

void top_init(struct top *top, enum grouping by)
{
	*top = (struct top){ .by = by, .has_stacks = by == BY_CALLER, .order.sort = DEFAULT_SORT };
}

void top_free(struct top *top)
{
	snapshot_clear(&top->whole);
	snapshot_clear(&top->grouped);
	free(top->table.entries);
}

/* Returns the table's length if no row has that topic. */
static size_t row_of(const struct table *table, const struct topic *topic)
{
	size_t row = 0;

	while (row < table->count && !topic_equals(&table->entries[row].topic, topic))
		row++;
	return row;
}

static void rebuild(struct top *top)
{
	size_t row;

	snapshot_clear(&top->grouped);
	free(top->table.entries);
	snapshot_regroup(&top->whole, top->by, &top->grouped);
	top->table = (struct table){ 0 };
	if (top->view == VIEW_LOCKS)
		table_build(&top->table, &top->grouped);
	else if (top->view == VIEW_WAIT_EVENTS)
		table_build_wait_events(&top->table, &top->whole);
	else if (top->view == VIEW_STATEMENTS)
		table_build_statements(&top->table, &top->whole);
	else if (top->view == VIEW_SESSIONS)
		table_build_sessions(&top->table, &top->whole, top->by);
	top->order.sort = MIN(top->order.sort, top->table.column_count);
	table_sort(&top->table, top->order);
	row = row_of(&top->table, &top->topic);
	if (top->follows_topic && row < top->table.count)
		top->cursor = row;
	top->cursor = MIN(top->cursor, MAX(top->table.count, 1) - 1);
}

static void exchange(struct snapshot *a, struct snapshot *b)
{
	struct snapshot kept = *a;

	*a = *b;
	*b = kept;
}

void top_take(struct top *top, struct snapshot *snapshot)
{
	if (top->paused && top->has_snapshot)
		return;
	top->has_snapshot = true;
	history_add(&top->history, snapshot);
	exchange(&top->whole, snapshot);
	rebuild(top);
	/*
	 * If the new snapshot has nothing on the open detail page, keep the old one. Waits come in
	 * bursts, and a page that went blank between them could not be read.
	 */
	top->is_old =
		top->page == PAGE_DETAIL && row_of(&top->table, &top->topic) == top->table.count;
	if (top->is_old) {
		exchange(&top->whole, snapshot);
		rebuild(top);
	}
}

void top_warn(struct top *top, const char *text)
{
	text_clean(top->warning, sizeof(top->warning), text, strlen(text));
	top->warning_ns = clock_ns(CLOCK_MONOTONIC);
}

static void cursor_move(struct top *top, int rows)
{
	if (!top->table.count)
		return;
	top->cursor = MAX(MIN((long)top->cursor + rows, (long)top->table.count - 1), 0);
	top->topic = top->table.entries[top->cursor].topic;
	top->follows_topic = true;
}

static void rearrange(struct top *top, enum grouping by, struct order order)
{
	if (top->view == VIEW_LOCKS && is_by_lock(by) != is_by_lock(top->by))
		order = (struct order){ DEFAULT_SORT, false };
	top->by = by;
	top->order = order;
	top->cursor = 0;
	top->follows_topic = false;
	rebuild(top);
}

static void sort_move(struct top *top, int columns)
{
	int count = 1 + table_columns_shown(&top->table, terminal_columns());

	rearrange(top, top->by,
		  (struct order){ (top->order.sort + columns + count) % count, false });
}

/* Goes `step` places along the groupings, passing over those that the view cannot show. */
static void grouping_move(struct top *top, int step)
{
	static const enum grouping cycle[] = { BY_LOCK,	    BY_CLASS,	BY_QUERY,
					       BY_DATABASE, BY_USER,	BY_APPLICATION,
					       BY_CLIENT,   BY_BACKEND, BY_CALLER };
	int count = ARRAY_SIZE(cycle), place = 0;
	enum grouping by;

	while (place < count - 1 && cycle[place] != top->by)
		place++;
	do {
		place = (place + step + count) % count;
		by = cycle[place];
	} while (top->view == VIEW_SESSIONS ? by != BY_LOCK && !groups_sessions(by)
					    : by == BY_CALLER && !top->has_stacks);
	rearrange(top, by, top->order);
}

static void view_open(struct top *top, enum view view)
{
	top->view = view;
	top->page = PAGE_TABLE;
	top->first_line = top->first_column = 0;
	rearrange(top, top->by, (struct order){ DEFAULT_SORT, false });
}

static void page_open(struct top *top, enum screen_page page)
{
	top->page = top->page == page ? PAGE_TABLE : page;
	top->first_line = top->first_column = 0;
}

static int lines_moved(const struct top *top, int press)
{
	switch (press) {
	case PRESS_UP:
	case 'k':
		return -1;
	case PRESS_DOWN:
	case 'j':
		return 1;
	case PRESS_PAGE_UP:
		return -top_body_lines(top);
	case PRESS_PAGE_DOWN:
		return top_body_lines(top);
	case PRESS_HOME:
		return -FAR;
	case PRESS_END:
		return FAR;
	default:
		return 0;
	}
}

static int columns_moved(int press)
{
	return (press == PRESS_RIGHT || press == '>') - (press == PRESS_LEFT || press == '<');
}

static void press_on_table(struct top *top, int press)
{
	if (lines_moved(top, press)) {
		cursor_move(top, lines_moved(top, press));
	} else if (columns_moved(press)) {
		sort_move(top, columns_moved(press));
	} else if (press == 'r') {
		rearrange(top, top->by, (struct order){ top->order.sort, !top->order.reversed });
	} else if (press == 'g' || press == 'G') {
		if (top->view == VIEW_LOCKS || top->view == VIEW_SESSIONS)
			grouping_move(top, press == 'g' ? 1 : -1);
	} else if (press == PRESS_ENTER && top->table.count) {
		cursor_move(top, 0);
		page_open(top, PAGE_DETAIL);
	}
}

/* Scrolling may pass the page's end here. Only drawing knows the page's size, and corrects that. */
static void press_on_page(struct top *top, int press)
{
	top->first_line = MIN(MAX(top->first_line + lines_moved(top, press), 0), FAR);
	top->first_column = MAX(top->first_column + columns_moved(press) * SIDEWAYS_STEP, 0);
	if (press == PRESS_ENTER || press == PRESS_ESCAPE)
		page_open(top, PAGE_TABLE);
}

bool top_press(struct top *top, int press)
{
	static const char view_keys[] = VIEW_KEYS;
	const char *view_key = press > 0 && press <= CHAR_MAX ? strchr(view_keys, press) : NULL;

	if (view_key)
		view_open(top, view_key - view_keys);
	else if (press == '\t')
		view_open(top, (top->view + 1) % VIEW_COUNT);
	else if (press == '?' || press == 'h')
		page_open(top, PAGE_HELP);
	else if (press == 'v')
		page_open(top, PAGE_VERDICT);
	else if (press == 'p' || press == ' ')
		top->paused = !top->paused;
	else if (top->page != PAGE_TABLE || !top->table.column_count)
		press_on_page(top, press);
	else
		press_on_table(top, press);
	return press == 'q' || press == 'Q';
}
