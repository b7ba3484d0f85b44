// SPDX-License-Identifier: MIT
/* A report as one line of JSON. */
#include "pgstall/report/json.h"

#include <inttypes.h>

#include "base/units.h"
#include "base/util.h"
#include "pgstall/model/figures.h"
#include "pgstall/model/json_build.h"
#include "pgstall/report/json_activity.h"
#include "pgstall/report/json_rows.h"
#include "pgstall/report/output.h"
#include "pgstall/report/overhead.h"
#include "pgstall/report/write_verdict.h"

#define SCHEMA 1

static json_t *json_of_counter(const struct snapshot *snapshot, enum counter counter)
{
	const struct counter_source *source = &snapshot->conditions.counters[counter];

	if (!source->name[0])
		return json_null();
	return json_pack("{so sb sb}", "name", json_of_text(source->name), "user_only",
			 source->user_only, "multiplexed",
			 counter_was_multiplexed(snapshot, counter));
}

static json_t *json_of_overhead(const struct snapshot *snapshot)
{
	const struct overhead *overhead = &snapshot->overhead;
	double budget = snapshot->conditions.max_overhead;
	json_t *object;

	if (!overhead->base_ns)
		return json_null();
	object = json_object();
	object_set(object, "share", json_of_fraction(overhead_share(overhead)));
	object_set(object, "estimate", json_true());
	object_set(object, "budget", json_of_fraction(budget > 0 ? budget : NAN));
	object_set(object, "base_ns", json_of_count(overhead->base_ns));
	object_set(object, "cost_ns", json_of_counts(cost_names, overhead->costs, COST_COUNT));
	object_set(object, "level", json_string(guard_level_names[overhead->level]));
	object_set(object, "hot_off_ns", json_of_count(overhead->hot_off_ns));
	object_set(object, "faults_off_ns",
		   json_of_count(overhead->faults_off_ns + overhead->detail_off_ns));
	object_set(object, "detail_off_ns", json_of_count(overhead->detail_off_ns));
	return object;
}

static json_t *json_of_server(const struct snapshot *snapshot)
{
	const struct conditions *conditions = &snapshot->conditions;

	return json_pack("{si so so sb so}", "pid", conditions->pid, "inner_pid",
			 json_of_pid(conditions->inner_pid), "version",
			 json_of_text(conditions->version), "exited", snapshot->server_exited,
			 "crash_restarts", json_of_count(snapshot->crash_restarts));
}

static json_t *json_of_origin(const struct origin *origin)
{
	return json_pack(
		"{so so so}", "system_id",
		origin->system_id ? json_sprintf("%" PRIu64, origin->system_id) : json_null(),
		"host", json_of_text(origin->host), "data_dir", json_of_text(origin->data_dir));
}

static json_t *json_of_gaps(const struct gaps *gaps)
{
	return json_pack("{so so so so so}", "count", json_of_count(gaps->count), "restarts",
			 json_of_count(gaps->restarts), "seconds",
			 json_of_fraction((double)gaps->ns / NS_PER_S), "longest_seconds",
			 json_of_fraction((double)gaps->longest_ns / NS_PER_S), "longest_start",
			 gaps->count ? json_string(format_instant(gaps->longest_start_ns).text)
				     : json_null());
}

json_t *json_of_header(const struct snapshot *snapshot)
{
	json_t *object = json_object(), *unavailable = json_array();
	struct conditions with_drops, *conditions = &with_drops;

	conditions_with_drops(snapshot, conditions);
	object_set(object, "schema", json_of_count(SCHEMA));
	object_set(object, "start", json_string(format_instant(snapshot->start_ns).text));
	object_set(object, "seconds", json_of_fraction((double)snapshot->length_ns / NS_PER_S));
	object_set(object, "server", json_of_server(snapshot));
	object_set(object, "origin", json_of_origin(&conditions->origin));
	object_set(object, "gaps", json_of_gaps(&snapshot->gaps));
	object_set(object, "backend_seconds",
		   json_of_fraction((double)snapshot->backend_ns / NS_PER_S));
	object_set(object, "probe_floor_ns",
		   json_of_count_if(conditions->floor_ns, conditions->floor_ns));
	object_set(object, "by", json_string(grouping_names[conditions->by]));
	object_set(object, "waits", json_string(wait_counting_names[conditions->waits]));
	object_set(object, "hot", json_string(hot_mode_names[conditions->hot]));
	object_set(object, "hot_windows",
		   conditions->hot == HOT_SAMPLED ? json_of_count(snapshot->hot_windows)
						  : json_null());
	object_set(object, "cycle_source",
		   conditions->counters[COUNTER_CYCLES].name[0] ? json_string("pmu")
		   : conditions->tsc_per_ns > 0			? json_string("tsc")
								: json_null());
	object_set(object, "counters",
		   json_pack("{so so so}", "cycles", json_of_counter(snapshot, COUNTER_CYCLES),
			     "stalled_cycles", json_of_counter(snapshot, COUNTER_STALLED), "event",
			     json_of_counter(snapshot, COUNTER_EVENT)));
	for (size_t i = 0; i < conditions->unavailable_count; i++)
		array_put(unavailable,
			  json_pack("{so so}", "what",
				    json_of_text(conditions->unavailable[i].what), "reason",
				    json_of_text(conditions->unavailable[i].reason)));
	object_set(object, "unavailable", unavailable);
	object_set(object, "overhead", json_of_overhead(snapshot));
	object_set(object, "lost", json_of_counts(loss_names, snapshot->lost, LOST_COUNT));
	return object;
}

static void write_value(FILE *out, bool first, json_t *value, size_t flags)
{
	if (!first)
		fputc(',', out);
	json_dumpf(json_checked(value), out, JSON_STYLE | flags);
	json_decref(value);
}

static void write_groups(FILE *out, const struct snapshot *snapshot)
{
	size_t length = 0;
	struct group *groups =
		snapshot->conditions.by > BY_CLASS ? snapshot_groups(snapshot, &length) : NULL;

	fputs(",\"groups\":[", out);
	for (size_t i = 0; i < length; i++) {
		json_t *object = json_object();

		object_set_who(object, snapshot, &groups[i].who);
		object_set(object, "caused_ns",
			   json_of_whole(group_caused_ns(snapshot, &groups[i])));
		object_set(object, "waits", json_of_count(groups[i].waits));
		object_set(object, "wait_ns", json_of_count(groups[i].wait_ns));
		object_set(object, "acquires", json_of_whole(group_acquires(snapshot, &groups[i])));
		object_set(
			object, "active_ns",
			json_of_count_if(groups_have_active_time(snapshot), groups[i].active_ns));
		write_value(out, i == 0, object, 0);
	}
	fputc(']', out);
	free(groups);
}

struct list {
	FILE *out;
	size_t length;
};

static void write_element(json_t *row, void *context)
{
	struct list *list = context;

	write_value(list->out, !list->length++, row, 0);
}

/* Writes row by row: as one tree, a few thousand locks would take more memory than all the rest. */
static void write_table(FILE *out, const struct snapshot *snapshot, const struct row_table *table)
{
	if (!table_was_measured(table, snapshot) ||
	    (table == &section_fault_rows && snapshot->conditions.basic_tracer)) {
		fprintf(out, ",\"%s\":null", table->name);
		return;
	}
	fprintf(out, ",\"%s\":[", table->name);
	json_each_row(snapshot, table, write_element, &(struct list){ out, 0 });
	fputc(']', out);
}

void output_json(FILE *out, const struct snapshot *snapshot)
{
	fputc('{', out);
	write_value(out, true, json_of_header(snapshot), JSON_EMBED);
	/* All that is about waiting for locks comes first. */
	write_table(out, snapshot, &lock_rows);
	write_groups(out, snapshot);
	write_table(out, snapshot, &open_wait_rows);
	for_each_table(table)
		if (table != &lock_rows && table != &open_wait_rows)
			write_table(out, snapshot, table);
	fputs(",\"activity\":", out);
	write_value(out, true, json_of_activity(snapshot), 0);
	fputs(",\"verdict\":", out);
	write_value(out, true, json_of_verdict(snapshot), 0);
	fputs("}\n", out);
}

void json_write_line(FILE *out, json_t *value)
{
	write_value(out, true, value, 0);
	fputc('\n', out);
}
