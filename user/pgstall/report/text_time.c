// SPDX-License-Identifier: MIT
/* Writes the tables of wait events, statements and sessions. */
#include "pgstall/report/text_time.h"

#include <limits.h>
#include <math.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/model/histogram.h"
#include "pgstall/report/describe_active.h"
#include "pgstall/report/lock_roots.h"
#include "pgstall/report/text_histogram.h"

#define EVENT_COLUMNS 30
#define EVENT_FORMAT " %6s %7s %7s %7s %7s %8s %10s %5s\n"
#define OWNER_COLUMNS 46
#define OWNER_FORMAT " %7s %8s  "
#define SPENT_COLUMNS 35
#define ROOT_LINES 4 /* three, and one to count the roots that were cut */

/* A brief table ends before a row with less than this share of its first row's time. */
#define LEAST_BRIEF_SHARE 0.02

static int by_client_time(const void *first, const void *second)
{
	const struct wait_event_row *const *a = first, *const *b = second;

	return DESCENDING(wait_event_client_ns(*a), wait_event_client_ns(*b))
		       ?: wait_event_rows.rank(*a, *b);
}

const struct wait_event_row **wait_events_ranked(const struct snapshot *snapshot, size_t *count)
{
	const struct wait_event_row **rows, *row;

	rows = xcalloc(HASH_COUNT(snapshot->wait_events) + 1, sizeof(void *));
	*count = 0;
	for_each_row(row, snapshot->wait_events)
		if (!wait_event_is_idle(&row->key))
			rows[(*count)++] = row;
	qsort(rows, *count, sizeof(void *), by_client_time);
	return rows;
}

static void write_wait_event(FILE *out, const struct snapshot *snapshot,
			     const struct wait_event_row *row)
{
	write_fitted(out, wait_event_label(&row->key).text, EVENT_COLUMNS);
	fprintf(out, EVENT_FORMAT, format_count((double)row->waits).text,
		format_ns((double)row->ns).text,
		format_ns(histogram_quantile(row->buckets, row->max_ns, 0.5)).text,
		format_ns(histogram_quantile(row->buckets, row->max_ns, 0.99)).text,
		format_ns((double)row->max_ns).text,
		format_average(average_over(snapshot, wait_event_client_ns(row))).text,
		format_average(average_over(snapshot, (double)row->background_ns)).text,
		format_count((double)row->open).text);
}

void write_wait_events(FILE *out, const struct snapshot *snapshot, size_t top, bool brief)
{
	size_t count;
	const struct wait_event_row **rows = wait_events_ranked(snapshot, &count);

	for (size_t i = 0; i < MIN(count, top); i++) {
		if (brief && wait_event_client_ns(rows[i]) <=
				     LEAST_BRIEF_SHARE * wait_event_client_ns(rows[0]))
			break;
		if (!i)
			fprintf(out, "\n%-*s" EVENT_FORMAT, EVENT_COLUMNS, "WAIT EVENT", "ENDED",
				"TOTAL", "P50", "P99", "MAX", "SESSIONS", "BACKGROUND", "OPEN");
		write_wait_event(out, snapshot, rows[i]);
	}
	if (!brief)
		write_omitted(out, count, top);
	free(rows);
}

void write_wait_event_detail(FILE *out, const struct wait_event_row *row)
{
	write_wrapped(out, 0, "%s: %s in all", wait_event_label(&row->key).text,
		      format_ns((double)row->ns).text);
	if (row->runqueue_ns && row->ns)
		write_wrapped(out, 2, "%s of this wait, the waiter had been woken and lacked a CPU",
			      format_share((double)row->runqueue_ns / (double)row->ns).text);
	if (row->open)
		write_wrapped(out, 2, "%s still waiting; the longest wait so far is %s",
			      format_count((double)row->open).text,
			      format_ns((double)row->max_ns).text);
	if (row->waits)
		write_histogram(out, row->buckets, row->max_ns, 0);
}

void write_lock_roots(FILE *out, const struct snapshot *snapshot, size_t top)
{
	if (!snapshot->lock_roots)
		return;
	fputs("\nHEAVYWEIGHT LOCKS\n", out);
	lock_roots_write_text(out, snapshot, (int)MIN(top, INT_MAX / ROOT_LINES) * ROOT_LINES);
}

static void write_owners(FILE *out, const struct snapshot *snapshot, const struct row_table *table,
			 size_t top, bool brief)
{
	bool statements = table == &statement_rows;
	size_t count;
	struct active_sum *sums = active_sums(table, snapshot, BY_LOCK, &count);

	for (size_t i = 0; i < MIN(count, top); i++) {
		const struct active_sum *sum = &sums[i];

		if (brief && (double)sum->active_ns < LEAST_BRIEF_SHARE * (double)sums->active_ns)
			break;
		if (!i)
			fprintf(out, "\n%-*s" OWNER_FORMAT "SPENT ON\n", OWNER_COLUMNS,
				statements ? "STATEMENT" : "SESSION", "ACTIVE", "SESSIONS");
		write_fitted(
			out,
			(statements ? statement_label : session_label)(snapshot, &sum->owner).text,
			OWNER_COLUMNS);
		fprintf(out, OWNER_FORMAT "%s\n",
			format_marked("~", format_ns((double)sum->active_ns)).text,
			format_marked(
				"~", format_average(average_over(snapshot, (double)sum->active_ns)))
				.text,
			spent_on_label(sum, SPENT_COLUMNS).text);
	}
	if (!brief)
		write_omitted(out, count, top);
	free(sums);
}

void write_statements(FILE *out, const struct snapshot *snapshot, size_t top, bool brief)
{
	write_owners(out, snapshot, &statement_rows, top, brief);
}

void write_sessions(FILE *out, const struct snapshot *snapshot, size_t top, bool brief)
{
	write_owners(out, snapshot, &session_rows, top, brief);
}
