// SPDX-License-Identifier: MIT
/* What a recording calls each member. A name that has been released never changes. */
#include "pgstall/model/recording/format.h"

#include "pgstall/model/field_list.h"
#include "pgstall/model/recording/interval.h"

/* Every value but the outermost follows a comma or an opening bracket. */
bool line_fits(const char *text, size_t length)
{
	bool quoted = false;
	size_t values = 0;

	if (length <= RECORDING_LINE_VALUES || length > RECORDING_LINE_BYTES)
		return length <= RECORDING_LINE_VALUES;
	for (size_t i = 0; i < length; i++) {
		if (text[i] == '"')
			quoted = !quoted;
		else if (quoted)
			i += text[i] == '\\';
		else
			values += text[i] == ',' || text[i] == '[' || text[i] == '{';
	}
	return values <= RECORDING_LINE_VALUES;
}

static const char *const name_kind_keys[NAME_KIND_COUNT] = {
	[NAME_DATABASE] = "database", [NAME_USER] = "user",
	[NAME_RELATION] = "relation", [NAME_RELFILENODE] = "relfilenode",
	[NAME_QUERY] = "query",	      [NAME_CACHED_FILE] = "cached_file",
};

#define OWNER struct who
const struct field who_fields[] = {
	FIELD(FIELD_ID, "query_id", query_id), COUNT(database), COUNT(user),
	FIELD(FIELD_FLAG, "others", others),   { 0 },
};
#undef OWNER

#define OWNER struct tag_count
const struct field tag_count_fields[] = {
	FIELD(FIELD_TEXT, "type", tag.type),
	FIELD(FIELD_COUNT, "field1", tag.fields[0]),
	FIELD(FIELD_COUNT, "field2", tag.fields[1]),
	FIELD(FIELD_COUNT, "field3", tag.fields[2]),
	FIELD(FIELD_COUNT, "field4", tag.fields[3]),
	COUNT(waits),
	{ 0 },
};
#undef OWNER

#define OWNER struct unavailable
const struct field unavailable_fields[] = {
	FIELD(FIELD_TEXT, "what", what),
	FIELD(FIELD_TEXT, "reason", reason),
	{ 0 },
};
#undef OWNER

#define OWNER struct name_key
const struct field name_key_fields[] = {
	CHOICE("kind", kind, name_kind_keys),
	FIELD(FIELD_ID, "id", id),
	COUNT(database),
	COUNT(tablespace),
	{ 0 },
};
#undef OWNER

#define OWNER struct counter_source
static const struct field source_fields[] = {
	FIELD(FIELD_TEXT, "name", name),
	FIELD(FIELD_FLAG, "user_only", user_only),
	{ 0 },
};
static const struct field source_element = { .type = FIELD_STRUCT,
					     .size = sizeof(OWNER),
					     .fields = source_fields };
#undef OWNER

#define OWNER struct conditions
static const struct field conditions_fields[] = {
	COUNT(pid),
	COUNT(inner_pid),
	FIELD(FIELD_TEXT, "version", version),
	FIELD(FIELD_REAL, "max_overhead", max_overhead),
	CHOICE("hot", hot, hot_mode_names),
	CHOICE("waits", waits, wait_counting_names),
	CHOICE("by", by, grouping_names),
	FIELD(FIELD_FLAG, "has_acquires", has_acquires),
	FIELD(FIELD_FLAG, "has_lookups", has_lookups),
	FIELD(FIELD_FLAG, "has_wait_events", has_wait_events),
	FIELD(FIELD_FLAG, "has_lock_roots", has_lock_roots),
	FIELD(FIELD_FLAG, "has_sessions", has_sessions),
	FIELD(FIELD_FLAG, "has_profile", has_profile),
	FIELD(FIELD_FLAG, "has_hint_spins", has_hint_spins),
	FIELD(FIELD_FLAG, "own_content_locks", own_content_locks),
	FIELD(FIELD_FLAG, "basic_tracer", basic_tracer),
	COUNT(floor_ns),
	FIELD(FIELD_REAL, "tsc_per_ns", tsc_per_ns),
	ARRAY("counters", counters, source_element, counter_names),
	{ 0 },
};
#undef OWNER

#define OWNER struct overhead
static const struct field overhead_fields[] = {
	ARRAY("costs", costs, number_element, cost_names),
	COUNT(base_ns),
	COUNT(hot_off_ns),
	COUNT(faults_off_ns),
	COUNT(detail_off_ns),
	CHOICE("level", level, guard_level_names),
	{ 0 },
};
#undef OWNER

#define OWNER struct origin
const struct field origin_fields[] = {
	FIELD(FIELD_ID, "system_id", system_id),
	FIELD(FIELD_TEXT, "host", host),
	FIELD(FIELD_TEXT, "data_dir", data_dir),
	{ 0 },
};
#undef OWNER

#define OWNER struct gaps
static const struct field gaps_fields[] = {
	COUNT(count), COUNT(ns), COUNT(restarts), COUNT(longest_ns), COUNT(longest_start_ns), { 0 },
};
#undef OWNER

#define OWNER struct vitals
static const struct field vitals_fields[] = {
	COUNT(counted_ns),
	COUNT(transactions),
	COUNT(stalled_ns),
	COUNT(autovacuum_ns),
	COUNT(dirty_readings),
	COUNT(dirty_bytes),
	COUNT(cpu_ns),
	COUNT(cpu_busy_ns),
	COUNT(cpu_iowait_ns),
	COUNT(cpu_steal_ns),
	{ 0 },
};
#undef OWNER

#define OWNER struct interval
const struct field interval_fields[] = {
	COUNT(span),
	FIELD(FIELD_COUNT, "start_ns", snapshot.start_ns),
	FIELD(FIELD_COUNT, "length_ns", snapshot.length_ns),
	STRUCT("vitals", vitals, vitals_fields),
	STRUCT("conditions", snapshot.conditions, conditions_fields),
	FIELD(FIELD_FLAG, "server_exited", snapshot.server_exited),
	FIELD(FIELD_COUNT, "crash_restarts", snapshot.crash_restarts),
	STRUCT("gaps", snapshot.gaps, gaps_fields),
	FIELD(FIELD_COUNT, "backend_ns", snapshot.backend_ns),
	FIELD(FIELD_COUNT, "hot_windows", snapshot.hot_windows),
	COUNT(probed_cpu_ns),
	ARRAY("lost", snapshot.lost, number_element, loss_names),
	STRUCT("overhead", snapshot.overhead, overhead_fields),
	STRUCT("activity", snapshot.activity, activity_members),
	{ 0 },
};
#undef OWNER
