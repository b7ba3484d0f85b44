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
#include "pgstall/model/labels.h"

#define SCHEMA 1

static const char *const counter_fields[COUNTER_COUNT] = { "cycles", "stalled_cycles",
							   "event_count" };

static void set(json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new(object, key, value))
		out_of_memory();
}

static void append(json_t *array, json_t *value)
{
	if (json_array_append_new(array, value))
		out_of_memory();
}

static json_t *whole(double value)
{
	return isnan(value) ? json_null() : json_integer(llround(value));
}

static json_t *fraction(double value)
{
	return isnan(value) ? json_null() : json_real(round(value * 1e6) / 1e6);
}

static json_t *count(uint64_t value)
{
	return json_integer((json_int_t)value);
}

static json_t *pid_or_null(pid_t pid)
{
	return pid ? json_integer(pid) : json_null();
}

/* Names are clean already, but cutting a message to size can split a character. */
static json_t *text(const char *string)
{
	json_t *value = string && string[0] ? json_string(string) : NULL;

	return value ? value : json_null();
}

static void set_counters(json_t *object, const char *prefix, const struct cost_figures *cost)
{
	char key[64];

	for (int i = 0; i < COUNTER_COUNT; i++) {
		snprintf(key, sizeof(key), "%s%s", prefix, counter_fields[i]);
		set(object, key, whole(cost->counters[i]));
	}
}

static json_t *json_of_address(uint64_t address)
{
	return address ? json_sprintf("0x%" PRIx64, address) : json_null();
}

static json_t *name_or_oid(const struct snapshot *snapshot, enum name_kind kind, uint32_t oid)
{
	const char *name = snapshot_name(snapshot, name_key_of(kind, oid));

	return name ? text(name) : oid ? count(oid) : json_null();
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
		set(object, "query_id", who->query_id ? count(who->query_id) : json_null());
		set(object, "query",
		    text(snapshot_name(snapshot, name_key_of(NAME_QUERY, who->query_id))));
		break;
	case BY_DATABASE:
		set(object, "database", name_or_oid(snapshot, NAME_DATABASE, who->database));
		set(object, "database_oid", who->database ? count(who->database) : json_null());
		break;
	case BY_USER:
		set(object, "user", name_or_oid(snapshot, NAME_USER, who->user));
		set(object, "user_oid", who->user ? count(who->user) : json_null());
		break;
	case BY_BACKEND:
		set(object, "backend_type", text(snapshot_text(snapshot, who->backend_type)));
		break;
	case BY_CALLER:
		set(object, "stack", json_of_stack(snapshot_text(snapshot, who->stack)));
		break;
	default:
		break;
	}
}

static json_t *json_of_page(const struct snapshot *snapshot, const struct page *page)
{
	if (!page->relfilenode)
		return json_null();
	return json_pack("{so so so so ss so so}", "tablespace", count(page->tablespace),
			 "database", count(page->database), "database_name",
			 text(snapshot_name(snapshot, name_key_of(NAME_DATABASE, page->database))),
			 "relfilenode", count(page->relfilenode), "fork", fork_name(page->fork),
			 "block", count(page->block), "relation",
			 text(snapshot_name(snapshot, name_key_of_page(page))));
}

static json_t *json_of_tags(const struct snapshot *snapshot, const struct lock_row *row)
{
	json_t *array = json_array();

	for (size_t i = 0; i < row->tag_count; i++) {
		const struct lock_tag *tag = &row->tags[i].tag;

		append(array, json_pack("{so so so s[oooo]}", "type", text(tag->type), "object",
					text(tag_object(snapshot, tag).text), "waits",
					count(row->tags[i].waits), "fields", count(tag->fields[0]),
					count(tag->fields[1]), count(tag->fields[2]),
					count(tag->fields[3])));
	}
	return array;
}

json_t *json_of_key(const struct snapshot *snapshot, const struct lock_key *key)
{
	json_t *object = json_object(), *site = json_null();

	set(object, "kind", json_string(lock_kind_names[key->kind]));
	set(object, "name", text(key->name));
	set(object, "address", json_of_address(key->address));
	if (key->kind == LOCK_SPINLOCK)
		site = json_pack("{so so so}", "function", text(key->function), "file",
				 text(key->file), "line",
				 key->line ? count(key->line) : json_null());
	set(object, "site", site);
	set(object, "page", json_of_page(snapshot, &key->page));
	set_who(object, snapshot, &key->waiter);
	return object;
}

static json_t *json_of_histogram(const struct lock_row *row)
{
	json_t *array = json_array();

	for (unsigned int i = 0; row->buckets && i < HISTOGRAM_BUCKETS; i++)
		if (row->buckets[i])
			append(array, json_pack("{so so}", "le_ns", count(histogram_edge(i)),
						"count", count(row->buckets[i])));
	return array;
}

static json_t *json_of_holders(const struct snapshot *snapshot, const struct lock_row *row)
{
	json_t *array = json_array();

	for (size_t i = 0; i < row->holder_count; i++) {
		const struct holder *holder = &row->holders[i];
		json_t *object = json_object();

		set(object, "pid", pid_or_null(holder->pid));
		set(object, "inner_pid", pid_or_null(holder->inner_pid));
		set(object, "state", json_string(holder_state_names[holder->state]));
		set(object, "wait_ns", count(holder->wait_ns));
		set_who(object, snapshot, &holder->who);
		append(array, object);
	}
	return array;
}

static json_t *json_of_counts(const char *const *names, const uint64_t *values, int length)
{
	json_t *object = json_object();

	for (int i = 0; i < length; i++)
		set(object, names[i], count(values[i]));
	return object;
}

json_t *json_of_lock(const struct snapshot *snapshot, const struct lock_row *row)
{
	json_t *object = json_of_key(snapshot, &row->key);
	const struct waits *waits = &row->waits;
	struct lock_figures figures;

	lock_figures(snapshot, row, &figures);
	set(object, "partition", row->key.partition < 0 ? json_null() : count(row->key.partition));
	set(object, "folded", json_boolean(row->key.folded));
	set(object, "waits", count(waits->count));
	set(object, "spins", whole(figures.spins));
	set(object, "sleeps", whole(figures.sleeps));
	set(object, "modes",
	    row->key.kind == LOCK_LWLOCK ? json_of_counts(wait_mode_names, waits->modes, MODE_COUNT)
					 : json_null());
	set(object, "wait_ns", count(waits->wait_ns));
	set(object, "sleep_ns", count(waits->wait_ns - waits->cpu_ns));
	set(object, "runqueue_ns", whole(figures.runqueue_ns));
	set(object, "unexamined_ns", count(waits->unexamined_ns));
	set(object, "max_ns", whole(figures.max_ns));
	set(object, "p50_ns", whole(figures.p50_ns));
	set(object, "p99_ns", whole(figures.p99_ns));
	set(object, "backend_share", fraction(figures.backend_share));
	set(object, "tail_share", fraction(figures.tail_share));
	set(object, "lower_bound", json_boolean(waits->lower_bound));
	set(object, "lower_bound_waits", count(waits->lower_bound));
	set(object, "under_floor_waits",
	    snapshot->conditions.floor_ns ? count(waits->under_floor) : json_null());
	set(object, "hot_overlap_waits", count(waits->hot_overlap));
	set(object, "open_waits", count(waits->open));
	set(object, "open_ns", count(waits->open_ns));
	set_counters(object, "", &figures.cost);
	set(object, "acquires", whole(figures.acquires.count));
	set(object, "acquires_blocked", whole(figures.acquires.blocked));
	set(object, "acquires_partial",
	    json_boolean(row->acquires_partial || calls_have_gaps(snapshot)));
	set(object, "acquire_ns", whole(figures.acquires.cost.ns));
	set_counters(object, "acquire_", &figures.acquires.cost);
	set(object, "histogram", json_of_histogram(row));
	set(object, "holders", json_of_holders(snapshot, row));
	set(object, "lock_tags", json_of_tags(snapshot, row));
	return object;
}

json_t *json_of_table(const struct snapshot *snapshot, const struct table_row *row)
{
	json_t *object = json_object();
	struct call_figures figures;

	table_figures(snapshot, row, &figures);
	set(object, "name", text(row->key.name));
	set(object, "shared", json_boolean(row->key.shared));
	set(object, "lookups", whole(figures.count));
	set(object, "time_ns", whole(figures.cost.ns));
	set_counters(object, "", &figures.cost);
	return object;
}

static json_t *json_of_open_wait(const struct snapshot *snapshot, const struct open_wait *wait)
{
	json_t *object = json_of_key(snapshot, &wait->key);

	set(object, "pid", count(wait->pid));
	set(object, "inner_pid", pid_or_null(wait->inner_pid));
	set(object, "wait_ns", count(wait->wait_ns));
	set(object, "lower_bound", json_boolean(wait->lower_bound));
	return object;
}

static json_t *json_of_fault(const struct section_fault_row *row)
{
	return json_pack("{so so so so}", "name", text(row->key.name), "address",
			 json_of_address(row->key.address), "faults", count(row->faults), "time_ns",
			 count(row->time_ns));
}

static json_t *json_of_counter(const struct snapshot *snapshot, enum counter counter)
{
	const struct counter_source *source = &snapshot->conditions.counters[counter];

	if (!source->name[0])
		return json_null();
	return json_pack("{so sb sb}", "name", text(source->name), "user_only", source->user_only,
			 "multiplexed", counter_was_multiplexed(snapshot, counter));
}

static json_t *json_of_overhead(const struct snapshot *snapshot)
{
	const struct overhead *overhead = &snapshot->overhead;
	double budget = snapshot->conditions.max_overhead;
	json_t *object;

	if (!overhead->base_ns)
		return json_null();
	object = json_object();
	set(object, "share", fraction(overhead_share(overhead)));
	set(object, "estimate", json_true());
	set(object, "budget", fraction(budget > 0 ? budget : NAN));
	set(object, "base_ns", count(overhead->base_ns));
	set(object, "cost_ns", json_of_counts(cost_names, overhead->costs, COST_COUNT));
	set(object, "level", json_string(guard_level_names[overhead->level]));
	set(object, "hot_off_ns", count(overhead->hot_off_ns));
	set(object, "detail_off_ns", count(overhead->detail_off_ns));
	return object;
}

json_t *json_of_header(const struct snapshot *snapshot)
{
	json_t *object = json_object(), *unavailable = json_array();
	struct conditions with_drops, *conditions = &with_drops;

	conditions_with_drops(snapshot, conditions);
	set(object, "schema", count(SCHEMA));
	set(object, "start", json_string(format_instant(snapshot->start_ns).text));
	set(object, "seconds", fraction((double)snapshot->length_ns / NS_PER_S));
	set(object, "server",
	    json_pack("{si so so sb so}", "pid", conditions->pid, "inner_pid",
		      pid_or_null(conditions->inner_pid), "version", text(conditions->version),
		      "exited", snapshot->server_exited, "crash_restarts",
		      count(snapshot->crash_restarts)));
	set(object, "backend_seconds", fraction((double)snapshot->backend_ns / NS_PER_S));
	set(object, "probe_floor_ns",
	    conditions->floor_ns ? count(conditions->floor_ns) : json_null());
	set(object, "by", json_string(grouping_names[conditions->by]));
	set(object, "waits", json_string(wait_counting_names[conditions->waits]));
	set(object, "hot", json_string(hot_mode_names[conditions->hot]));
	set(object, "hot_windows",
	    conditions->hot == HOT_SAMPLED ? count(snapshot->hot_windows) : json_null());
	set(object, "cycle_source",
	    json_string(conditions->counters[COUNTER_CYCLES].name[0] ? "pmu" : "tsc"));
	set(object, "counters",
	    json_pack("{so so so}", "cycles", json_of_counter(snapshot, COUNTER_CYCLES),
		      "stalled_cycles", json_of_counter(snapshot, COUNTER_STALLED), "event",
		      json_of_counter(snapshot, COUNTER_EVENT)));
	for (size_t i = 0; i < conditions->unavailable_count; i++)
		append(unavailable,
		       json_pack("{so so}", "what", text(conditions->unavailable[i].what), "reason",
				 text(conditions->unavailable[i].reason)));
	set(object, "unavailable", unavailable);
	set(object, "overhead", json_of_overhead(snapshot));
	set(object, "lost", json_of_counts(loss_names, snapshot->lost, LOST_COUNT));
	return object;
}

static void write_value(FILE *out, bool first, json_t *value, size_t flags)
{
	if (!value)
		out_of_memory();
	if (!first)
		fputc(',', out);
	json_dumpf(value, out, JSON_STYLE | flags);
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
		set(object, "caused_ns", whole(group_caused_ns(snapshot, &groups[i])));
		set(object, "waits", count(groups[i].waits));
		set(object, "wait_ns", count(groups[i].wait_ns));
		set(object, "acquires", whole(group_acquires(snapshot, &groups[i])));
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
