// SPDX-License-Identifier: MIT
/* Gives a range's verdict, and the first rows of each table with the text report's words. */
#include "pgstall/report/html/view.h"

#include <inttypes.h>

#include "pgstall/model/figures.h"
#include "pgstall/model/histogram.h"
#include "pgstall/model/json_build.h"
#include "pgstall/model/labels.h"
#include "pgstall/report/describe_active.h"
#include "pgstall/report/json.h"
#include "pgstall/report/lock_roots.h"
#include "pgstall/report/text_time.h"
#include "pgstall/report/verdict/measures.h"
#include "pgstall/report/verdict/time.h"
#include "pgstall/report/write_verdict.h"

json_t *view_table(json_t *rows, size_t count)
{
	return json_pack("{so so}", "rows", rows, "count", json_of_count(count));
}

static json_t *json_of_ratio(double part, uint64_t whole)
{
	return json_of_real(whole ? part / (double)whole : NAN);
}

static json_t *json_of_vitals(const struct interval *sum)
{
	const uint64_t *tallies = sum->snapshot.activity.tallies;
	const struct vitals *vitals = &sum->vitals;

	return json_pack("{so so so so so}", "commits", json_of_real(vitals_rate(vitals)), "active",
			 json_of_ratio((double)tallies[TALLY_ACTIVE_NS], tallies[TALLY_SAMPLED_NS]),
			 "no_commit_ns",
			 json_of_count_if(tallies[TALLY_COMMITS_NS], tallies[TALLY_NO_COMMIT_NS]),
			 "backends",
			 json_of_ratio((double)sum->snapshot.backend_ns, sum->snapshot.length_ns),
			 "cpu", json_of_ratio((double)vitals->cpu_busy_ns, vitals->cpu_ns));
}

static json_t *json_of_wait_events(const struct snapshot *snapshot)
{
	json_t *array = json_array();
	size_t count;
	const struct wait_event_row **rows = wait_events_ranked(snapshot, &count);

	for (size_t i = 0; i < MIN(count, VIEW_ROWS); i++) {
		const struct wait_event_row *row = rows[i];
		struct label label = wait_event_label(&row->key);

		array_put(
			array,
			json_pack("{ss ss so so so so so so so so so}", "id", label.text, "label",
				  label.text, "waits", json_of_count(row->waits), "ns",
				  json_of_count(row->ns), "client_ns",
				  json_of_real(wait_event_client_ns(row)), "verdict_ns",
				  json_of_real(event_own_ns(snapshot, row)), "background_ns",
				  json_of_count(row->background_ns), "p50_ns",
				  json_of_real(histogram_quantile(row->buckets, row->max_ns, 0.5)),
				  "p99_ns",
				  json_of_real(histogram_quantile(row->buckets, row->max_ns, 0.99)),
				  "max_ns", json_of_count(row->max_ns), "histogram",
				  histogram_report(row->buckets)));
	}
	free(rows);
	return view_table(array, count);
}

/* What the short transactions that took turns at a lock were mostly doing. */
static struct label doing_label(const struct lock_root_row *row)
{
	int most = 0;

	for (int doing = 1; doing < ROOT_DOING_COUNT; doing++)
		if (row->doing_ns[doing] > row->doing_ns[most])
			most = doing;
	return label_of(
		"%s %s", root_doing_words[most],
		format_share(ratio((double)row->doing_ns[most], (double)row->wait_ns)).text);
}

static json_t *json_of_root(const struct snapshot *snapshot, const struct lock_root_row *row)
{
	const struct heavy_locker *root = &row->peak.root;
	struct label object = lock_root_object(snapshot, row), label = { "Short transactions" };
	struct label state = doing_label(row);

	if (lock_root_lasted(row)) {
		label = heavy_locker_label(root, row->peak.gid);
		state = heavy_locker_state(root);
		if (root->mode && heavy_modes_matter(row->key.cause))
			object = label_of("%s on %s", heavy_mode_names[root->mode], object.text);
	}
	return json_pack(
		"{ss ss ss ss so so}", "id",
		label_of("%d %u %d %u %u %s", row->key.pid, row->key.prepared_xid, row->key.cause,
			 row->key.object.fields[0], row->key.object.fields[1], row->key.object.type)
			.text,
		"label", label.text, "state", state.text, "object", object.text, "wait_ns",
		json_of_count(row->wait_ns), "most_blocked", json_of_count(row->most_blocked));
}

static json_t *json_of_roots(const struct snapshot *snapshot)
{
	const struct lock_root_row *row;
	json_t *array = json_array();
	size_t count = 0;

	for_each_row(row, snapshot->lock_roots)
		if (count++ < VIEW_ROWS)
			array_put(array, json_of_root(snapshot, row));
	return view_table(array, count);
}

/* A statement goes by its text, and its long number is only a note beside that. */
static json_t *json_of_statement(const struct snapshot *snapshot, const struct active_owner *owner)
{
	const char *text = snapshot_name(snapshot, name_key_of(NAME_QUERY, owner->who.query_id));
	struct label label = statement_label(snapshot, owner), note = { "" };

	if (owner->who.others || !(text ?: owner->text)[0])
		return json_pack("{ss ss}", "id", label.text, "label", label.text);
	if (owner->who.query_id)
		note = label_of("query id %" PRId64, (int64_t)owner->who.query_id);
	else if (owner->fingerprint)
		note = label_of("#%08" PRIx32, (uint32_t)(owner->fingerprint >> 32));
	return json_pack("{ss ss ss}", "id", owner->who.query_id ? note.text : label.text, "label",
			 text ?: owner->text, "note", note.text);
}

static json_t *json_of_session(const struct snapshot *snapshot, const struct active_owner *owner)
{
	struct label label = session_label(snapshot, owner);

	return json_pack("{ss ss}", "id", label.text, "label", label.text);
}

static json_t *json_of_owners(const struct snapshot *snapshot, const struct row_table *table)
{
	json_t *array = json_array();
	size_t count;
	struct active_sum *sums = active_sums(table, snapshot, BY_LOCK, &count);

	for (const struct active_sum *sum = sums; sum < sums + MIN(count, VIEW_ROWS); sum++) {
		json_t *object = (table == &statement_rows ? json_of_statement : json_of_session)(
			snapshot, &sum->owner);
		json_t *waits = json_array();

		for (size_t i = 0; i < ACTIVE_SUM_WAITS && sum->waits[i].ns; i++)
			array_put(waits, json_pack("[so]", wait_label(&sum->waits[i].wait).text,
						   json_of_count(sum->waits[i].ns)));
		object_set(object, "active_ns", json_of_count(sum->active_ns));
		object_set(object, "waits", waits);
		array_put(array, object);
	}
	free(sums);
	return view_table(array, count);
}

static json_t *json_of_profile(const struct snapshot *snapshot)
{
	double all_ns = profile_total(snapshot).usage.ns;
	const struct profile_row *row;
	json_t *array = json_array();
	size_t count = 0;

	for_each_row(row, snapshot->profile) {
		struct cost_figures cost;

		if (!row->own.samples || !strcmp(row->key.function, OTHERS) || count++ >= VIEW_ROWS)
			continue;
		sampled_figures(snapshot, &row->own, &cost);
		array_put(array,
			  json_pack("{ss ss ss so so so so so}", "id",
				    label_of("%s %s", row->key.function, row->key.file).text,
				    "label", row->key.function, "note", row->key.file, "cpu_ns",
				    json_of_real(cost.ns), "share", json_of_real(cost.ns / all_ns),
				    "samples", json_of_count(row->own.samples), "cycles",
				    json_of_real(cost.counters[COUNTER_CYCLES]), "stalled_cycles",
				    json_of_real(cost.counters[COUNTER_STALLED])));
	}
	return view_table(array, count);
}

static json_t *json_of_hash_tables(const struct snapshot *snapshot)
{
	const struct table_row *row;
	json_t *array = json_array();
	size_t count = 0;

	for_each_row(row, snapshot->tables) {
		const char *scope = row->key.shared ? "shared" : "local";
		struct call_figures figures;

		if (count++ >= VIEW_ROWS)
			continue;
		table_figures(snapshot, row, &figures);
		array_put(array, json_pack("{ss ss ss so so}", "id",
					   label_of("%s %s", row->key.name, scope).text, "label",
					   row->key.name, "note", scope, "lookups",
					   json_of_real(figures.count), "time_ns",
					   json_of_real(figures.cost.ns)));
	}
	return view_table(array, count);
}

/* A table that was not measured is left out. */
static json_t *json_of_tables(const struct snapshot *snapshot)
{
	const struct conditions *conditions = &snapshot->conditions;
	json_t *tables = json_object();

	if (conditions->has_wait_events)
		object_set(tables, "wait_events", json_of_wait_events(snapshot));
	if (conditions->has_lock_roots)
		object_set(tables, "roots", json_of_roots(snapshot));
	object_set(tables, "locks", view_locks(snapshot));
	if (conditions->has_sessions) {
		object_set(tables, "statements", json_of_owners(snapshot, &statement_rows));
		object_set(tables, "sessions", json_of_owners(snapshot, &session_rows));
	}
	if (conditions->has_profile)
		object_set(tables, "profile", json_of_profile(snapshot));
	if (snapshot->tables)
		object_set(tables, "hash_tables", json_of_hash_tables(snapshot));
	return tables;
}

json_t *view_make(const struct interval *sum)
{
	json_t *view = json_of_header(&sum->snapshot);

	object_set(view, "vitals", json_of_vitals(sum));
	object_set(view, "verdict", json_of_verdict(&sum->snapshot));
	object_set(view, "tables", json_of_tables(&sum->snapshot));
	return view;
}
