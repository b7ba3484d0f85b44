// SPDX-License-Identifier: MIT
/* The rows of a report as JSON objects. */
#include "pgstall/report/json_rows.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "pgstall/model/fields_json.h"
#include "pgstall/model/histogram.h"
#include "pgstall/model/figures.h"
#include "pgstall/model/json_build.h"
#include "pgstall/model/labels.h"
#include "pgstall/report/describe.h"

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

/* A stack is kept outermost frame first, and JSON lists the innermost first. */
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

void object_set_who(json_t *object, const struct snapshot *snapshot, const struct who *who)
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
	case BY_APPLICATION:
		object_set(object, "application",
			   json_of_text(snapshot_text(snapshot, who->application)));
		break;
	case BY_CLIENT:
		object_set(object, "client", json_of_text(snapshot_text(snapshot, who->client)));
		break;
	case BY_CALLER:
		object_set(object, "stack", json_of_stack(snapshot_text(snapshot, who->stack)));
		break;
	default:
		return;
	}
	object_set(object, "others", json_boolean(who->others));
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
	object_set(object, "page_catalog",
		   key->page.relfilenode ? json_boolean(page_is_catalog(&key->page)) : json_null());
	object_set_who(object, snapshot, &key->waiter);
	return object;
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
		object_set_who(object, snapshot, &holder->who);
		array_put(array, object);
	}
	return array;
}

static json_t *json_of_functions(const struct lock_row *row)
{
	json_t *array = json_array();

	for (size_t i = 0; i < row->function_count; i++)
		array_put(array,
			  fields_report(json_object(), held_function_fields, &row->functions[i]));
	return array;
}

json_t *json_of_lock(const struct snapshot *snapshot, const struct lock_row *row)
{
	json_t *object = json_of_key(snapshot, &row->key);
	const struct waits *waits = &row->waits;
	bool basic = snapshot->conditions.basic_tracer;
	struct lock_figures figures;

	lock_figures(snapshot, row, &figures);
	object_set(object, "partition",
		   row->key.partition < 0 ? json_null() : json_of_count(row->key.partition));
	object_set(object, "page_kind", json_of_text(page_kind_names[row->page_kind]));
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
	object_set(object, "backoff_ns",
		   json_of_count_if(row->key.kind == LOCK_SPINLOCK && !basic &&
					    snapshot->conditions.has_wait_events,
				    waits->backoff_ns));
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
	object_set(object, "held_ns", json_of_whole(figures.held_ns));
	object_set(object, "held_off_cpu_ns", json_of_whole(figures.held_off_cpu_ns));
	object_set(object, "held_samples",
		   json_of_count_if(!isnan(figures.held_ns), row->held_on_cpu.samples));
	set_counters(object, "held_", &figures.held_on_cpu);
	object_set(object, "held_functions", json_of_functions(row));
	object_set(object, "histogram", histogram_report(row->buckets));
	object_set(object, "holders", basic ? json_null() : json_of_holders(snapshot, row));
	object_set(object, "lock_tags", basic ? json_null() : json_of_tags(snapshot, row));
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

static json_t *json_of_function(const struct snapshot *snapshot, const struct profile_row *row)
{
	json_t *object = fields_report(json_object(), profile_rows.key_fields, &row->key);
	struct cost_figures figures;

	sampled_figures(snapshot, &row->own, &figures);
	object_set(object, "samples", json_of_count(row->own.samples));
	object_set(object, "cpu_ns", json_of_whole(figures.ns));
	set_counters(object, "", &figures);
	return object;
}

static json_t *json_of_fault(const struct section_fault_row *row)
{
	json_t *object = json_pack("{so so}", "name", json_of_text(row->key.name), "address",
				   json_of_address(row->key.address));

	return fields_report(object, section_fault_rows.fields, row);
}

json_t *json_of_row(const struct snapshot *snapshot, const struct row_table *table, const void *row)
{
	const struct lock_key *lock = row_lock_key(table, row);
	json_t *object;

	/* These show derived figures, or only part of the key. Any other shows what it records. */
	if (table == &lock_rows)
		return json_of_lock(snapshot, row);
	if (table == &hash_table_rows)
		return json_of_table(snapshot, row);
	if (table == &profile_rows)
		return json_of_function(snapshot, row);
	if (table == &section_fault_rows)
		return json_of_fault(row);

	if (lock)
		return fields_report(json_of_key(snapshot, lock), table->fields, row);
	object = fields_report(json_object(), table->key_fields, row_key(table, row));
	if (table->waiter_offset)
		object_set_who(object, snapshot, row_waiter(table, row));
	return fields_report(object, table->fields, row);
}
