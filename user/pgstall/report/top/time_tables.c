// SPDX-License-Identifier: MIT
/* Builds the tables of wait events, statements and sessions. */
#include "pgstall/report/top/time_tables.h"

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/model/histogram.h"
#include "pgstall/report/describe_active.h"
#include "pgstall/report/text_time.h"

#define STATEMENTS_IN_DETAIL 10

static const char *const event_headings[] = { "ACTIVE", "WAITS", "OPEN",    "P99", "MAX",
					      "P50",	"TOTAL", "BACKGND", NULL };
static const char *const active_headings[] = { "ACTIVE", "CPU%", NULL };

void table_build_wait_events(struct table *table, const struct snapshot *snapshot)
{
	size_t count;
	const struct wait_event_row **rows = wait_events_ranked(snapshot, &count);

	table_init(table, "wait event", event_headings, NULL);
	for (size_t i = 0; i < count; i++) {
		const struct wait_event_row *row = rows[i];
		struct filler filler = { ARRAY_APPEND(table->entries, table->count), 0 };

		filler.entry->topic.label = wait_event_label(&row->key);
		fill(&filler, "", format_average,
		     average_over(snapshot, wait_event_client_ns(row)));
		fill(&filler, "", format_count, (double)row->waits);
		fill(&filler, "", format_count, (double)row->open);
		fill(&filler, "", format_ns, histogram_quantile(row->buckets, row->max_ns, 0.99));
		fill(&filler, "", format_ns, (double)row->max_ns);
		fill(&filler, "", format_ns, histogram_quantile(row->buckets, row->max_ns, 0.5));
		fill(&filler, "", format_ns, (double)row->ns);
		fill(&filler, "", format_average,
		     average_over(snapshot, (double)row->background_ns));
	}
	free(rows);
}

static void add_owners(struct table *table, const struct snapshot *snapshot,
		       const struct row_table *rows, enum grouping by)
{
	size_t count;
	struct active_sum *sums = active_sums(rows, snapshot, by, &count);

	for (const struct active_sum *sum = sums; sum < sums + count; sum++) {
		struct filler filler = { ARRAY_APPEND(table->entries, table->count), 0 };
		struct entry *entry = filler.entry;

		if (rows == &statement_rows)
			entry->topic.label = statement_label(snapshot, &sum->owner);
		else if (by == BY_LOCK)
			entry->topic.label = session_label(snapshot, &sum->owner);
		else
			entry->topic.label = who_label(snapshot, &sum->owner.who, by);
		entry->note = spent_on_label(sum, sizeof(entry->note.text) - 1);
		fill(&filler, "~", format_average, average_over(snapshot, (double)sum->active_ns));
		fill(&filler, "~", format_share, (double)sum->cpu_ns / (double)sum->active_ns);
	}
	free(sums);
}

void table_build_statements(struct table *table, const struct snapshot *snapshot)
{
	table_init(table, "statement", active_headings, "SPENT ON");
	add_owners(table, snapshot, &statement_rows, BY_LOCK);
}

void table_build_sessions(struct table *table, const struct snapshot *snapshot, enum grouping by)
{
	bool grouped = groups_sessions(by);

	table_init(table, grouped ? grouping_names[by] : "session", active_headings, "SPENT ON");
	add_owners(table, snapshot, &session_rows, grouped ? by : BY_LOCK);
}

static void write_waiting_statements(FILE *out, const struct snapshot *snapshot, const char *event)
{
	const struct active_row *row;
	size_t count = 0;

	for_each_row(row, snapshot->statements) {
		if (strcmp(wait_label(&row->key.wait).text, event) != 0)
			continue;
		if (!count)
			fputs("\nStatements that waited:\n", out);
		if (count++ < STATEMENTS_IN_DETAIL)
			fprintf(out, "  %7s  %s\n",
				format_marked("~", format_ns((double)row->active_ns)).text,
				statement_label(snapshot, &row->key.owner).text);
	}
	if (count > STATEMENTS_IN_DETAIL)
		fprintf(out, "  and %zu more\n", count - STATEMENTS_IN_DETAIL);
}

void page_wait_event(FILE *out, const struct snapshot *snapshot, const struct topic *topic)
{
	const struct wait_event_row *row;

	for_each_row(row, snapshot->wait_events)
		if (!strcmp(wait_event_label(&row->key).text, topic->label.text))
			write_wait_event_detail(out, row);
	write_waiting_statements(out, snapshot, topic->label.text);
}
