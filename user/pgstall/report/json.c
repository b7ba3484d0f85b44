// SPDX-License-Identifier: MIT
/* A report as one line of JSON. */
#include "pgstall/report/json.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/report/output.h"
#include "pgstall/report/overhead.h"
#include "pgstall/report/describe.h"
#include "base/units.h"
#include "pgstall/report/write_verdict.h"
#include "pgstall/model/figures.h"
#include "pgstall/model/json_build.h"
#include "pgstall/model/labels.h"

#define SCHEMA 1

static const char *const counter_fields[COUNTER_COUNT] = { "cycles", "stalled_cycles",
							   "event_count" };

static void set_counters(json_t *object, const char *prefix, const struct cost_figures *cost)
{
	char key[64];

	for (int i = 0; i < COUNTER_COUNT; i++) {
		snprintf(key, sizeof(key), "%s%s", prefix, counter_fields[i]);
		object_set(object, key, json_of_whole(cost->counters[i]));
	}
}

static json_t *json_of_address(uint64_t address)
{
	return address ? json_sprintf("0x%" PRIx64, address) : json_null();
}

static json_t *name_or_oid(const struct snapshot *snapshot, enum name_kind kind, uint32_t oid)
{
	const char *name = snapshot_name(snapshot, name_key_of(kind, oid));

	return name ? json_of_text(name) : json_of_count_if(oid, oid);
}

/* Innermost first. */
static json_t *json_of_stack(const char *stack)
{
	json_t *array = stack ? json_array() : json_null();

	while (stack && *stack) {
		size_t length = strcspn(stack, ";");

		if (json_array_insert_new(array, 0, json_stringn(stack, length)))
			out_of_memory();
		stack += length + (stack[length] != '\0');
	}
	return array;
}

static void set_who(json_t *object, const struct snapshot *snapshot, const struct who *who)
{
	switch (snapshot->conditions.by) {
	case BY_QUERY:
		object_set(object, "query_id", json_of_count_if(who->query_id, who->query_id));
		object_set(object, "query",
			   json_of_text(snapshot_name(snapshot,
						      name_key_of(NAME_QUERY, who->query_id))));
		break;
	case BY_DATABASE:
		object_set(object, "database", name_or_oid(snapshot, NAME_DATABASE, who->database));
		object_set(object, "database_oid", json_of_count_if(who->database, who->database));
		break;
	case BY_USER:
		object_set(object, "user", name_or_oid(snapshot, NAME_USER, who->user));
		object_set(object, "user_oid", json_of_count_if(who->user, who->user));
		break;
	case BY_BACKEND:
		object_set(object, "backend_type",
			   json_of_text(snapshot_text(snapshot, who->backend_type)));
		break;
	case BY_CALLER:
		object_set(object, "stack", json_of_stack(snapshot_text(snapshot, who->stack)));
		break;
	default:
		break;
	}
}

static json_t *json_of_page(const struct snapshot *snapshot, const struct page *page)
{
	if (!page->relfilenode)
		return json_null();
	return json_pack(
		"{so so so so ss so so}", "tablespace", json_of_count(page->tablespace), "database",
		json_of_count(page->database), "database_name",
		json_of_text(snapshot_name(snapshot, name_key_of(NAME_DATABASE, page->database))),
		"relfilenode", json_of_count(page->relfilenode), "fork", fork_name(page->fork),
		"block", json_of_count(page->block), "relation",
		json_of_text(snapshot_name(snapshot, name_key_of_page(page))));
}

static json_t *json_of_tags(const struct snapshot *snapshot, const struct lock_row *row)
{
	json_t *array = json_array();

	for (size_t i = 0; i < row->tag_count; i++) {
		const struct lock_tag *tag = &row->tags[i].tag;

		array_put(array,
			  json_pack("{so so so s[oooo]}", "type", json_of_text(tag->type), "object",
				    json_of_text(tag_object(snapshot, tag).text), "waits",
				    json_of_count(row->tags[i].waits), "fields",
				    json_of_count(tag->fields[0]), json_of_count(tag->fields[1]),
				    json_of_count(tag->fields[2]), json_of_count(tag->fields[3])));
	}
	return array;
}

json_t *json_of_key(const struct snapshot *snapshot, const struct lock_key *key)
{
	json_t *object = json_object(), *site = json_null();

	object_set(object, "kind", json_string(lock_kinds[key->kind].name));
	object_set(object, "name", json_of_text(key->name));
	object_set(object, "address", json_of_address(key->address));
	if (lock_kinds[key->kind].has_site)
		site = json_pack("{so so so}", "function", json_of_text(key->function), "file",
				 json_of_text(key->file), "line",
				 json_of_count_if(key->line, key->line));
	object_set(object, "site", site);
	object_set(object, "page", json_of_page(snapshot, &key->page));
	set_who(object, snapshot, &key->waiter);
	return object;
}

static json_t *json_of_histogram(const struct lock_row *row)
{
	json_t *array = json_array();

	for (unsigned int i = 0; row->buckets && i < HISTOGRAM_BUCKETS; i++)
		if (row->buckets[i])
			array_put(array,
				  json_pack("{so so}", "le_ns", json_of_count(histogram_edge(i)),
					    "count", json_of_count(row->buckets[i])));
	return array;
}

static json_t *json_of_holders(const struct snapshot *snapshot, const struct lock_row *row)
{
	json_t *array = json_array();

	for (size_t i = 0; i < row->holder_count; i++) {
		const struct holder *holder = &row->holders[i];
		json_t *object = json_object();

		object_set(object, "pid", json_of_pid(holder->pid));
		object_set(object, "inner_pid", json_of_pid(holder->inner_pid));
		object_set(object, "state", json_string(holder_state_names[holder->state]));
		object_set(object, "wait_ns", json_of_count(holder->wait_ns));
		set_who(object, snapshot, &holder->who);
		array_put(array, object);
	}
	return array;
}

static json_t *json_of_counts(const char *const *names, const uint64_t *values, int length)
{
	json_t *object = json_object();

	for (int i = 0; i < length; i++)
		object_set(object, names[i], json_of_count(values[i]));
	return object;
}

json_t *json_of_lock(const struct snapshot *snapshot, const struct lock_row *row)
{
	json_t *object = json_of_key(snapshot, &row->key);
	const struct waits *waits = &row->waits;
	struct lock_figures figures;

	lock_figures(snapshot, row, &figures);
	object_set(object, "partition",
		   row->key.partition < 0 ? json_null() : json_of_count(row->key.partition));
	object_set(object, "folded", json_boolean(row->key.folded));
	object_set(object, "waits", json_of_count(waits->count));
	object_set(object, "spins", json_of_whole(figures.spins));
	object_set(object, "sleeps", json_of_whole(figures.sleeps));
	object_set(object, "modes",
		   lock_kinds[row->key.kind].has_modes
			   ? json_of_counts(wait_mode_names, waits->modes, MODE_COUNT)
			   : json_null());
	object_set(object, "wait_ns", json_of_count(waits->wait_ns));
	object_set(object, "sleep_ns", json_of_count(waits->wait_ns - waits->cpu_ns));
	object_set(object, "runqueue_ns", json_of_whole(figures.runqueue_ns));
	object_set(object, "unexamined_ns", json_of_count(waits->unexamined_ns));
	object_set(object, "max_ns", json_of_whole(figures.max_ns));
	object_set(object, "p50_ns", json_of_whole(figures.p50_ns));
	object_set(object, "p99_ns", json_of_whole(figures.p99_ns));
	object_set(object, "backend_share", json_of_fraction(figures.backend_share));
	object_set(object, "tail_share", json_of_fraction(figures.tail_share));
	object_set(object, "lower_bound", json_boolean(waits->lower_bound));
	object_set(object, "lower_bound_waits", json_of_count(waits->lower_bound));
	object_set(object, "under_floor_waits",
		   snapshot->conditions.floor_ns ? json_of_count(waits->under_floor) : json_null());
	object_set(object, "hot_overlap_waits", json_of_count(waits->hot_overlap));
	object_set(object, "open_waits", json_of_count(waits->open));
	object_set(object, "open_ns", json_of_count(waits->open_ns));
	set_counters(object, "", &figures.cost);
	object_set(object, "acquires", json_of_whole(figures.acquires.count));
	object_set(object, "acquires_blocked", json_of_whole(figures.acquires.blocked));
	object_set(object, "acquires_partial",
		   json_boolean(row->acquires_partial || calls_have_gaps(snapshot)));
	object_set(object, "acquire_ns", json_of_whole(figures.acquires.cost.ns));
	set_counters(object, "acquire_", &figures.acquires.cost);
	object_set(object, "histogram", json_of_histogram(row));
	object_set(object, "holders", json_of_holders(snapshot, row));
	object_set(object, "lock_tags", json_of_tags(snapshot, row));
	return object;
}

json_t *json_of_table(const struct snapshot *snapshot, const struct table_row *row)
{
	json_t *object = json_object();
	struct call_figures figures;

	table_figures(snapshot, row, &figures);
	object_set(object, "name", json_of_text(row->key.name));
	object_set(object, "shared", json_boolean(row->key.shared));
	object_set(object, "lookups", json_of_whole(figures.count));
	object_set(object, "time_ns", json_of_whole(figures.cost.ns));
	set_counters(object, "", &figures.cost);
	return object;
}

static json_t *json_of_open_wait(const struct snapshot *snapshot, const struct open_wait *wait)
{
	json_t *object = json_of_key(snapshot, &wait->key);

	object_set(object, "pid", json_of_count(wait->pid));
	object_set(object, "inner_pid", json_of_pid(wait->inner_pid));
	object_set(object, "wait_ns", json_of_count(wait->wait_ns));
	object_set(object, "lower_bound", json_boolean(wait->lower_bound));
	return object;
}

static json_t *json_of_fault(const struct section_fault_row *row)
{
	return json_pack("{so so so so}", "name", json_of_text(row->key.name), "address",
			 json_of_address(row->key.address), "faults", json_of_count(row->faults),
			 "time_ns", json_of_count(row->time_ns));
}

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
	object_set(object, "detail_off_ns", json_of_count(overhead->detail_off_ns));
	return object;
}

json_t *json_of_header(const struct snapshot *snapshot)
{
	json_t *object = json_object(), *unavailable = json_array();
	struct conditions with_drops, *conditions = &with_drops;

	conditions_with_drops(snapshot, conditions);
	object_set(object, "schema", json_of_count(SCHEMA));
	object_set(object, "start", json_string(format_instant(snapshot->start_ns).text));
	object_set(object, "seconds", json_of_fraction((double)snapshot->length_ns / NS_PER_S));
	object_set(object, "server",
		   json_pack("{si so so sb so}", "pid", conditions->pid, "inner_pid",
			     json_of_pid(conditions->inner_pid), "version",
			     json_of_text(conditions->version), "exited", snapshot->server_exited,
			     "crash_restarts", json_of_count(snapshot->crash_restarts)));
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
		   json_string(conditions->counters[COUNTER_CYCLES].name[0] ? "pmu" : "tsc"));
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

	for (size_t i = 0; i < length; i++) {
		json_t *object = json_object();

		set_who(object, snapshot, &groups[i].who);
		object_set(object, "caused_ns",
			   json_of_whole(group_caused_ns(snapshot, &groups[i])));
		object_set(object, "waits", json_of_count(groups[i].waits));
		object_set(object, "wait_ns", json_of_count(groups[i].wait_ns));
		object_set(object, "acquires", json_of_whole(group_acquires(snapshot, &groups[i])));
		write_value(out, i == 0, object, 0);
	}
	free(groups);
}

/* Row by row: as one tree, a few thousand locks would take more memory than all the rest. */
void output_json(FILE *out, const struct snapshot *snapshot)
{
	const struct section_fault_row *fault;
	const struct table_row *table;
	const struct lock_row *lock;

	fputc('{', out);
	write_value(out, true, json_of_header(snapshot), JSON_EMBED);
	fputs(",\"locks\":[", out);
	for_each_row(lock, snapshot->locks)
		write_value(out, lock == snapshot->locks, json_of_lock(snapshot, lock), 0);
	fputs("],\"groups\":[", out);
	write_groups(out, snapshot);
	fputs("],\"open_waits\":[", out);
	for (size_t i = 0; i < snapshot->open_wait_count; i++)
		write_value(out, i == 0, json_of_open_wait(snapshot, &snapshot->open_waits[i]), 0);
	fputs("],\"hash_tables\":[", out);
	for_each_row(table, snapshot->tables)
		write_value(out, table == snapshot->tables, json_of_table(snapshot, table), 0);
	fputs("],\"section_faults\":[", out);
	for_each_row(fault, snapshot->faults)
		write_value(out, fault == snapshot->faults, json_of_fault(fault), 0);
	fputs("],\"verdict\":", out);
	write_value(out, true, json_of_verdict(snapshot), 0);
	fputs("}\n", out);
}

void json_write_line(FILE *out, json_t *value)
{
	write_value(out, true, value, 0);
	fputc('\n', out);
}
