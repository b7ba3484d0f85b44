// SPDX-License-Identifier: MIT
/* Wait events, sessions, statements, commits and checkpoints as JSON. */
#include "pgstall/report/json_activity.h"

#include <inttypes.h>
#include <math.h>

#include "base/util.h"
#include "pgstall/model/fields_json.h"
#include "pgstall/model/histogram.h"
#include "pgstall/model/json_build.h"
#include "pgstall/model/labels.h"
#include "pgstall/report/json_rows.h"
#include "pgstall/report/lock_roots.h"

static json_t *json_of_waits(const struct active_wait *waits, size_t count)
{
	json_t *array = json_array();

	for (size_t i = 0; i < count && waits[i].ns; i++)
		array_put(array, json_pack("{so so so}", "type", json_of_text(waits[i].wait.type),
					   "name", json_of_text(waits[i].wait.name), "ns",
					   json_of_count(waits[i].ns)));
	return array;
}

static json_t *json_of_session(const struct snapshot *snapshot, const struct active_owner *owner)
{
	static const enum grouping members[] = { BY_BACKEND, BY_DATABASE, BY_USER, BY_APPLICATION,
						 BY_CLIENT };
	struct snapshot names = { .labels = snapshot->labels };
	json_t *object = json_pack("{so so}", "pid", json_of_pid(owner->pid), "inner_pid",
				   json_of_pid(owner->inner_pid));

	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		names.conditions.by = members[i];
		object_set_who(json_checked(object), &names, &owner->who);
	}
	return object;
}

static json_t *json_of_statement(const struct snapshot *snapshot, const struct active_owner *owner)
{
	uint64_t id = owner->who.query_id;
	const char *query = snapshot_name(snapshot, name_key_of(NAME_QUERY, id));

	return json_checked(json_pack(
		"{so so so}", "query_id", json_of_count_if(id, id), "fingerprint",
		owner->fingerprint ? json_sprintf("%016" PRIx64, owner->fingerprint) : json_null(),
		"query", json_of_text(query ?: owner->text)));
}

static json_t *json_of_sum(const struct snapshot *snapshot, const struct row_table *table,
			   const struct active_sum *sum)
{
	json_t *object = table == &session_rows ? json_of_session(snapshot, &sum->owner)
						: json_of_statement(snapshot, &sum->owner);

	object_set(object, "others", json_boolean(sum->owner.who.others));
	object_set(object, "active_ns", json_of_count(sum->active_ns));
	object_set(object, "cpu_ns", json_of_count(sum->cpu_ns));
	object_set(object, "workers_ns", json_of_count(sum->workers_ns));
	object_set(object, "spent_on", json_of_waits(sum->waits, ACTIVE_SUM_WAITS));
	return object;
}

static void wait_event_extend(json_t *object, const struct wait_event_row *row)
{
	object_set(object, "p50_ns",
		   json_of_whole(histogram_quantile(row->buckets, row->max_ns, 0.5)));
	object_set(object, "p99_ns",
		   json_of_whole(histogram_quantile(row->buckets, row->max_ns, 0.99)));
	object_set(object, "idle", json_boolean(wait_event_is_idle(&row->key)));
}

void json_each_row(const struct snapshot *snapshot, const struct row_table *table,
		   void (*visit)(json_t *row, void *context), void *context)
{
	if (table == &session_rows || table == &statement_rows) {
		size_t count;
		struct active_sum *sums = active_sums(table, snapshot, BY_LOCK, &count);

		for (size_t i = 0; i < count; i++)
			visit(json_of_sum(snapshot, table, &sums[i]), context);
		free(sums);
		return;
	}
	for_each_row_of(row, table, snapshot) {
		json_t *object = json_of_row(snapshot, table, row);

		if (table == &wait_event_rows)
			wait_event_extend(object, row);
		else if (table == &lock_root_rows)
			object_set(object, "object",
				   json_of_text(lock_root_object(snapshot, row).text));
		visit(object, context);
	}
}

static json_t *json_of_sampled(const struct snapshot *snapshot)
{
	const struct activity *activity = &snapshot->activity;
	struct active_wait *waits;
	json_t *object;
	size_t count;

	if (!activity->tallies[TALLY_SAMPLED_NS])
		return json_null();
	waits = active_waits(snapshot, &count);
	object = json_pack("{so so so so so so so}", "sampled_ns",
			   json_of_count(activity->tallies[TALLY_SAMPLED_NS]), "active_ns",
			   json_of_count(activity->tallies[TALLY_ACTIVE_NS]), "blocked_ns",
			   json_of_count(activity->tallies[TALLY_BLOCKED_NS]), "spent_on",
			   json_of_waits(waits, count), "connected_now",
			   json_of_count(activity->headcounts[HEADCOUNT_CONNECTIONS]), "active_now",
			   json_of_count(activity->headcounts[HEADCOUNT_ACTIVE]), "blocked_now",
			   json_of_count(activity->headcounts[HEADCOUNT_BLOCKED]));
	free(waits);
	return object;
}

static json_t *json_of_commits(const struct activity *activity)
{
	const uint64_t *tallies = activity->tallies;

	if (!tallies[TALLY_COMMITS_NS])
		return json_null();
	return json_pack("{so so so so}", "counted_ns", json_of_count(tallies[TALLY_COMMITS_NS]),
			 "count", json_of_count(tallies[TALLY_COMMITS]), "no_commit_ns",
			 json_of_count(tallies[TALLY_NO_COMMIT_NS]), "longest_no_commit_ns",
			 json_of_count(activity->longest_no_commit_ns));
}

static json_t *json_of_checkpoints(const struct activity *activity)
{
	const uint64_t *tallies = activity->tallies;

	if (!tallies[TALLY_POLLS])
		return json_null();
	return json_pack("{so so so}", "begun",
			 json_of_count_if(tallies[TALLY_SAMPLED_NS], tallies[TALLY_CHECKPOINTS]),
			 "write_ns", json_of_count(tallies[TALLY_CHECKPOINT_WRITE_NS]), "sync_ns",
			 json_of_count(tallies[TALLY_CHECKPOINT_SYNC_NS]));
}

json_t *json_of_activity(const struct snapshot *snapshot)
{
	const struct activity *activity = &snapshot->activity;
	const struct long_transaction *oldest = &activity->long_transactions[OLDEST_TRANSACTION];
	bool sampled = activity->tallies[TALLY_SAMPLED_NS];
	bool forks = activity->tallies[TALLY_FORKS_NS];

	return json_checked(json_pack(
		"{so so so so so so so so}", "sessions", json_of_sampled(snapshot), "transactions",
		json_of_count_if(activity->tallies[TALLY_TRANSACTIONS_NS],
				 activity->tallies[TALLY_TRANSACTIONS]),
		"commits", json_of_commits(activity), "checkpoints", json_of_checkpoints(activity),
		"new_connections", json_of_count_if(forks, activity->tallies[TALLY_CONNECTIONS]),
		"new_parallel_workers",
		json_of_count_if(forks, activity->tallies[TALLY_PARALLEL_WORKERS]), "cpu_ns",
		sampled ? json_of_counts(process_kind_names, activity->cpu_by_kind,
					 PROCESS_KIND_COUNT)
			: json_null(),
		"oldest_transaction",
		oldest->pid ? fields_report(json_object(), long_transaction_fields, oldest)
			    : json_null()));
}
