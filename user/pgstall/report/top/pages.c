// SPDX-License-Identifier: MIT
/* Writes the pages, from the parts of the text report wherever it has one. */
#include "pgstall/report/top/pages.h"

#include <math.h>

#include "base/util.h"
#include "pgstall/model/groups.h"
#include "pgstall/report/describe_active.h"
#include "pgstall/report/lock_roots.h"
#include "pgstall/report/text_detail.h"
#include "pgstall/report/text_notes.h"
#include "pgstall/report/verdict/verdict.h"
#include "pgstall/report/write_verdict.h"

#define ROWS_IN_DETAIL 20
#define MOST_BLOCKER_LINES 200

static void write_active(FILE *out, const struct snapshot *snapshot)
{
	struct active_sum sum = { 0 };
	size_t count;
	struct active_wait *waits = active_waits(snapshot, &count);
	int used;

	for (size_t i = 0; i < count; i++) {
		sum.active_ns += waits[i].ns;
		if (i < ACTIVE_SUM_WAITS)
			sum.waits[i] = waits[i];
	}
	used = fprintf(
		out, "Active: %s sessions%s",
		format_marked("~",
			      format_average(snapshot->conditions.has_sessions
						     ? average_over(snapshot, (double)sum.active_ns)
						     : NAN))
			.text,
		count ? "; " : "");
	fprintf(out, "%s\n", spent_on_label(&sum, MAX(text_columns() - used, 2)).text);
	free(waits);
}

void page_time(FILE *out, const struct snapshot *snapshot)
{
	static const char *const words[PART_IDLE] = { "CPU",	     "queue", "locks",
						      "heavyweight", "I/O",   "client" };
	struct verdict verdict;

	verdict_reach(snapshot, &verdict);
	fputs("Time:", out);
	for (int part = 0; part < PART_IDLE; part++) {
		double share =
			verdict.backend_ns > 0 ? verdict.part_ns[part] / verdict.backend_ns : NAN;

		fprintf(out, "%s %s %s", part ? "," : "", words[part],
			format_marked(part_is_estimate(&verdict, part) ? "~" : "",
				      format_share(share))
				.text);
	}
	fputc('\n', out);
	write_active(out, snapshot);
}

void page_blockers(FILE *out, const struct snapshot *snapshot)
{
	if (!snapshot->conditions.has_lock_roots)
		fputs("n/a: heavyweight locks are not being read; v says why.\n", out);
	else if (!lock_roots_write_text(out, snapshot, MOST_BLOCKER_LINES))
		fputs("No session was seen waiting for a heavyweight lock in this interval.\n",
		      out);
}

void page_empty(FILE *out, const struct snapshot *snapshot, enum view view, int lines)
{
	const struct conditions *conditions = &snapshot->conditions;

	if (view == VIEW_LOCKS) {
		fputs("No backend waited for a spinlock or an LWLock in this interval.\n", out);
		lock_roots_write_text(out, snapshot, lines - 1);
	} else if (view == VIEW_WAIT_EVENTS) {
		fputs(conditions->has_wait_events
			      ? "No process waited, except for work.\n"
			      : "n/a: wait events are not being timed; v says why.\n",
		      out);
	} else {
		fputs(conditions->has_sessions
			      ? "No session was seen active in this interval.\n"
			      : "n/a: sessions are not being sampled; v says why.\n",
		      out);
	}
}

void page_entry(FILE *out, const struct table *table, const struct topic *topic)
{
	for (const struct entry *entry = table->entries; entry < table->entries + table->count;
	     entry++) {
		if (!topic_equals(&entry->topic, topic))
			continue;
		write_wrapped(out, 0, "%s %s", table->title, topic->label.text);
		write_wrapped(out, 2, "%s sessions were active in it on average: %s",
			      entry->cells[0].text, entry->note.text);
	}
}

static void write_table(FILE *out, struct table *table, int width)
{
	table_sort(table, (struct order){ DEFAULT_SORT, false });
	if (table->count) {
		fputc('\n', out);
		table_write_heading(out, table, NULL, width);
	}
	for (size_t i = 0; i < MIN(table->count, ROWS_IN_DETAIL); i++)
		table_write_entry(out, table, &table->entries[i], width);
	write_omitted(out, table->count, ROWS_IN_DETAIL);
	free(table->entries);
}

static bool key_is_within(const struct lock_key *key, const struct lock_key *topic,
			  enum grouping by)
{
	struct lock_key plain = *key;

	if (by == BY_CLASS) {
		lock_key_fold(&plain, key);
		return plain.kind == topic->kind && !strcmp(plain.name, topic->name);
	}
	plain.waiter = (struct who){ 0 };
	return !memcmp(&plain, topic, sizeof(plain));
}

/* Who waited for one lock and who held it, by query; or by backend type if no query has an id. */
static void write_queries(FILE *out, const struct snapshot *whole, const struct lock_key *topic,
			  enum grouping by, int width)
{
	struct snapshot part = { .conditions = whole->conditions,
				 .overhead = whole->overhead,
				 .labels = whole->labels };
	struct snapshot grouped;
	const struct lock_row *row;
	bool has_ids = false;
	struct table table;

	for_each_row(row, whole->locks) {
		if (!key_is_within(&row->key, topic, by))
			continue;
		lock_add_row(snapshot_lock(&part, &row->key), row);
		has_ids |= row->key.waiter.query_id != 0;
		for (size_t i = 0; i < row->holder_count; i++)
			has_ids |= row->holders[i].who.query_id != 0;
	}
	snapshot_regroup(&part, has_ids ? BY_QUERY : BY_BACKEND, &grouped);
	table_build(&table, &grouped);
	write_table(out, &table, width);
	snapshot_clear(&grouped);
	rows_free(part.locks, lock_free);
}

static void write_open_waits(FILE *out, const struct snapshot *whole, const struct lock_key *topic,
			     enum grouping by)
{
	size_t count = 0;

	for (size_t i = 0; i < whole->open_wait_count; i++) {
		const struct open_wait *wait = &whole->open_waits[i];

		if (!key_is_within(&wait->key, topic, by))
			continue;
		if (!count)
			fputs("\nStill waiting (`pgstall blockers` shows for whom):\n", out);
		if (count++ < ROWS_IN_DETAIL)
			fprintf(out, "  pid %s, for %s%s\n",
				format_pid(wait->pid, wait->inner_pid).text,
				wait->lower_bound ? ">" : "",
				format_ns((double)wait->wait_ns).text);
	}
	write_omitted(out, count, ROWS_IN_DETAIL);
}

void page_detail(FILE *out, const struct snapshot *whole, const struct snapshot *grouped,
		 const struct topic *topic, int width)
{
	enum grouping by = grouped->conditions.by;
	const struct lock_row *row;
	struct table table;

	if (!is_by_lock(by)) {
		write_wrapped(out, 0, "%s %s", grouping_names[by], topic->label.text);
		table_build_for_group(&table, grouped, topic);
		write_table(out, &table, width);
		return;
	}
	HASH_FIND(hh, grouped->locks, &topic->key, sizeof(topic->key), row);
	if (row)
		write_lock_detail(out, grouped, row);
	write_queries(out, whole, &topic->key, by, width);
	write_open_waits(out, whole, &topic->key, by);
}

void page_verdict(FILE *out, const struct snapshot *snapshot)
{
	write_verdict(out, snapshot);
	fputc('\n', out);
	write_time_parts(out, snapshot);
	fputc('\n', out);
	write_gaps_and_cost(out, snapshot);
}

void page_help(FILE *out)
{
	fputs("l w b t s a   locks, wait events, heavyweight blockers, statements, sessions,\n"
	      "              or active sessions over time; Tab goes to the next\n"
	      "Up Down j k   choose a row, or scroll; also PgUp, PgDn, Home and End\n"
	      "Enter         a lock's holders, histogram and queries; a group's locks\n"
	      "Left Right    sort by another column (also < and >); on a page, scroll\n"
	      "r             reverse the order\n"
	      "g G           group locks or sessions by query, user, application and so on\n"
	      "v             the verdict in full, with lost events\n"
	      "p Space       pause the screen; what happens meanwhile is not shown\n"
	      "Esc           back\n"
	      "q             quit\n\n"
	      "ACTIVE        sessions at work or waiting, on average; BACKGND: other processes\n"
	      "TOTAL WAITS   time and number of the waits that ended in the interval\n"
	      "TIME%         their share of the backends' time\n"
	      "OPEN          waits that had not ended; they count in sorting by TOTAL\n"
	      "P50 P99 MAX   length of one wait\n"
	      "ACQS          calls of LWLockAcquire\n"
	      "CAUSED SHARE  others' waiting while the group held the lock\n"
	      "WAITED        the group's own waiting\n\n"
	      "~ estimate  > lower bound  < under the probes' floor  * overlaps hot probes\n",
	      out);
}
