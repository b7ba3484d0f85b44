// SPDX-License-Identifier: MIT
/* Gathers what the page shows: the JSON report's own figures, their labels, and the timeline. */
#include "pgstall/model/figures.h"
#include "pgstall/model/groups.h"
#include "pgstall/model/json_build.h"
#include "pgstall/report/describe.h"
#include "pgstall/report/html/activity_tables.h"
#include "pgstall/report/html/page.h"
#include "pgstall/report/html/timeline.h"
#include "pgstall/report/json.h"
#include "pgstall/report/json_rows.h"
#include "pgstall/report/write_verdict.h"

#define MOST_ROWS 200
#define MOST_GROUPS 10

static bool is_part_of(const struct lock_key *part, const struct lock_key *whole, enum grouping by)
{
	struct lock_key key = *part;

	if (by == BY_CLASS) {
		lock_key_fold(&key, part);
		return key.kind == whole->kind && !strcmp(key.name, whole->name);
	}
	key.waiter = (struct who){ 0 };
	return !memcmp(&key, whole, sizeof(key));
}

/* Who waited for one lock and who held it, from the rows of `detail` that make it up. */
static json_t *json_of_groups(const struct snapshot *detail, const struct lock_key *key,
			      enum grouping by)
{
	struct snapshot parts = { 0 };
	json_t *array = json_array();
	const struct lock_row *row;
	struct group *groups;
	size_t count;

	for_each_row(row, detail->locks)
		if (is_part_of(&row->key, key, by))
			lock_add_row(snapshot_lock(&parts, &row->key), row);
	groups = snapshot_groups(&parts, &count);
	for (size_t i = 0; i < count && i < MOST_GROUPS; i++)
		array_put(array,
			  json_pack("{ss sI sI sI}", "label",
				    who_label(detail, &groups[i].who, detail->conditions.by).text,
				    "waits", (json_int_t)groups[i].waits, "wait_ns",
				    (json_int_t)groups[i].wait_ns, "caused_ns",
				    (json_int_t)groups[i].held_ns));
	free(groups);
	snapshot_clear(&parts);
	return array;
}

static void locks_put(json_t *data, const struct snapshot *rows, const struct snapshot *detail)
{
	json_t *array = json_array();
	const struct lock_row *row;
	json_int_t count = 0;

	for_each_row(row, rows->locks) {
		json_t *object;

		if (!lock_was_waited_for(row) || count++ >= MOST_ROWS)
			continue;
		object = json_of_lock(rows, row);
		object_put(object, "label", json_string(lock_label(&row->key).text));
		object_put(object, "place",
			   json_string((row->key.page.relfilenode ? page_label(rows, &row->key.page)
								  : lock_place(&row->key))
					       .text));
		object_put(object, "holders_known", json_boolean(lock_holders_known(row)));
		object_put(object, "groups",
			   json_of_groups(detail, &row->key, rows->conditions.by));
		array_put(array, object);
	}
	object_put(data, "locks", array);
	object_put(data, "lock_count", json_integer(count));
}

static json_t *json_of_tables(const struct snapshot *snapshot)
{
	json_t *array = json_array();
	const struct table_row *row;

	for_each_row(row, snapshot->tables)
		if (json_array_size(array) < MOST_ROWS)
			array_put(array, json_of_table(snapshot, row));
	return array;
}

static json_t *data_of(const struct interval *sum, enum grouping by, json_t *timeline)
{
	json_t *data = json_of_header(&sum->snapshot);
	struct snapshot rows;

	snapshot_regroup(&sum->snapshot, by == BY_CLASS ? BY_CLASS : BY_LOCK, &rows);
	locks_put(data, &rows, &sum->snapshot);
	snapshot_clear(&rows);
	object_put(data, "hash_tables", json_of_tables(&sum->snapshot));
	object_put(data, "tables", json_of_activity_tables(&sum->snapshot));
	object_put(data, "verdict", json_of_verdict(&sum->snapshot));
	object_put(data, "vitals", json_of_vitals(&sum->vitals));
	object_put(data, "gap_note", json_string(gaps_describe(&sum->snapshot.gaps).text));
	object_put(data, "timeline", timeline);
	return data;
}

json_t *page_data(struct recording *recording, enum grouping by, struct error *error)
{
	json_t *timeline = NULL, *data = NULL;
	struct interval sum;

	/* The page's table is always of locks. Any other grouping shows when a row is opened. */
	if (!recording_sum(recording, by > BY_CLASS ? by : BY_QUERY, &sum, error))
		timeline = timeline_make(recording, &sum, error);
	if (timeline)
		data = data_of(&sum, by, timeline);
	interval_clear(&sum);
	return data;
}
