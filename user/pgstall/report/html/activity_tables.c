// SPDX-License-Identifier: MIT
/* Gives the first rows of each table, in the words of the text report. */
#include "pgstall/report/html/activity_tables.h"

#include "base/util.h"
#include "pgstall/model/histogram.h"
#include "pgstall/model/json_build.h"
#include "pgstall/report/describe_active.h"
#include "pgstall/report/lock_roots.h"
#include "pgstall/report/text_time.h"

#define MOST_ROWS 20
#define SPENT_COLUMNS 70

static json_t *json_of_wait_events(const struct snapshot *snapshot)
{
	json_t *array = json_array();
	size_t count;
	const struct wait_event_row **rows = wait_events_ranked(snapshot, &count);

	for (size_t i = 0; i < MIN(count, MOST_ROWS) && snapshot->conditions.has_wait_events; i++) {
		const struct wait_event_row *row = rows[i];

		array_put(
			array,
			json_pack(
				"{ss so so so so so so so}", "label",
				wait_event_label(&row->key).text, "waits",
				json_of_count(row->waits), "ns", json_of_count(row->ns),
				"background_ns", json_of_count(row->background_ns), "p50_ns",
				json_of_whole(histogram_quantile(row->buckets, row->max_ns, 0.5)),
				"p99_ns",
				json_of_whole(histogram_quantile(row->buckets, row->max_ns, 0.99)),
				"max_ns", json_of_count(row->max_ns), "histogram",
				histogram_report(row->buckets)));
	}
	free(rows);
	return array;
}

static json_t *json_of_roots(const struct snapshot *snapshot)
{
	const struct lock_root_row *row;
	json_t *array = json_array();

	for_each_row(row, snapshot->lock_roots) {
		const struct heavy_locker *root = &row->peak.root;
		bool lasted = lock_root_lasted(row);

		if (json_array_size(array) == MOST_ROWS || !snapshot->conditions.has_lock_roots)
			break;
		array_put(array, json_pack("{ss ss ss so so}", "label",
					   lasted ? heavy_locker_label(root, row->peak.gid).text
						  : "short transactions, in turn",
					   "state", lasted ? heavy_locker_state(root).text : "",
					   "object", lock_root_object(snapshot, row).text,
					   "wait_ns", json_of_count(row->wait_ns), "most_blocked",
					   json_of_count(row->most_blocked)));
	}
	return array;
}

static json_t *json_of_owners(const struct snapshot *snapshot, const struct row_table *table,
			      struct label (*label)(const struct snapshot *,
						    const struct active_owner *))
{
	json_t *array = json_array();
	size_t count;
	struct active_sum *sums = active_sums(table, snapshot, BY_LOCK, &count);

	for (size_t i = 0; i < MIN(count, MOST_ROWS) && snapshot->conditions.has_sessions; i++)
		array_put(array,
			  json_pack("{ss so ss}", "label", label(snapshot, &sums[i].owner).text,
				    "active_ns", json_of_count(sums[i].active_ns), "spent_on",
				    spent_on_label(&sums[i], SPENT_COLUMNS).text));
	free(sums);
	return array;
}

json_t *json_of_activity_tables(const struct snapshot *snapshot)
{
	return json_checked(json_pack("{so so so so}", "wait_events", json_of_wait_events(snapshot),
				      "roots", json_of_roots(snapshot), "statements",
				      json_of_owners(snapshot, &statement_rows, statement_label),
				      "sessions",
				      json_of_owners(snapshot, &session_rows, session_label)));
}
