// SPDX-License-Identifier: MIT
/* What a recording calls each member. A name that has been released never changes. */
#include "pgstall/model/recording/fields.h"

#include "base/util.h"
#include "pgstall/model/recording/interval.h"

/* Each table defines OWNER as the struct that it is for. */
#define PLACE(member) offsetof(OWNER, member), sizeof(((OWNER *)0)->member)
/* clang-format off */
#define FIELD(type, name, member) { name, type, PLACE(member), NULL, NULL, 0 }
#define COUNT(member) FIELD(FIELD_COUNT, #member, member)
#define STRUCT(name, member, fields) { name, FIELD_STRUCT, PLACE(member), fields, NULL, 0 }
#define CHOICE(name, member, names) \
	{ name, FIELD_CHOICE, PLACE(member), NULL, names, ARRAY_SIZE(names) }
#define ARRAY(name, member, element, names) \
	{ name, FIELD_ARRAY, PLACE(member), &(element), names, ARRAY_SIZE(names) }
/* clang-format on */

static const char *const counter_keys[COUNTER_COUNT] = {
	[COUNTER_CYCLES] = "cycles",
	[COUNTER_STALLED] = "stalled_cycles",
	[COUNTER_EVENT] = "event",
};

static const char *const sleep_keys[ASLEEP_COUNT] = {
	[ASLEEP_LWLOCK] = "lwlock", [ASLEEP_HEAVYWEIGHT] = "heavyweight",
	[ASLEEP_IO] = "io",	    [ASLEEP_CLIENT] = "client",
	[ASLEEP_IDLE] = "idle",	    [ASLEEP_OTHER] = "other",
};

static const char *const tally_keys[TALLY_COUNT] = {
	[TALLY_POLLS] = "polls",
	[TALLY_BACKENDS] = "backends",
	[TALLY_IDLE_IN_TRANSACTION] = "idle_in_transaction",
	[TALLY_IN_STATEMENT] = "in_statement",
	[TALLY_FAST_PATH_FULL] = "fast_path_full",
	[TALLY_SUBXACT_OVERFLOW] = "subxact_overflow",
	[TALLY_BUFFER_HITS] = "buffer_hits",
	[TALLY_BUFFER_READS] = "buffer_reads",
	[TALLY_WAL_RECORDS] = "wal_records",
	[TALLY_WAL_FULL_PAGES] = "wal_full_pages",
	[TALLY_WAL_BYTES] = "wal_bytes",
	[TALLY_STATEMENT_POLLS] = "statement_polls",
	[TALLY_STATEMENT_EVICTIONS] = "statement_evictions",
	[TALLY_CHECKPOINT_WRITE_NS] = "checkpoint_write_ns",
	[TALLY_CHECKPOINT_SYNC_NS] = "checkpoint_sync_ns",
};

static const char *const gauge_keys[GAUGE_COUNT] = {
	[GAUGE_CPUS] = "cpus",
	[GAUGE_MAX_CONNECTIONS] = "max_connections",
	[GAUGE_MAX_LOCKS] = "max_locks",
	[GAUGE_FAST_PATH_SLOTS] = "fast_path_slots",
	[GAUGE_SHARED_BUFFER_BYTES] = "shared_buffer_bytes",
	[GAUGE_HUGE_PAGES] = "huge_pages",
	[GAUGE_WAL_COMPRESSION] = "wal_compression",
	[GAUGE_STATEMENTS] = "statements",
	[GAUGE_CHECKPOINT_NS] = "checkpoint_ns",
};

static const char *const name_kind_keys[NAME_KIND_COUNT] = {
	[NAME_DATABASE] = "database",	    [NAME_USER] = "user",   [NAME_RELATION] = "relation",
	[NAME_RELFILENODE] = "relfilenode", [NAME_QUERY] = "query",
};

static const struct field a_number = { .type = FIELD_COUNT, .size = sizeof(uint64_t) };

#define OWNER struct count
static const struct field count_fields[] = {
	FIELD(FIELD_REAL, "value", value),
	FIELD(FIELD_REAL, "enabled", enabled),
	FIELD(FIELD_REAL, "running", running),
	{ 0 },
};
static const struct field a_count = { .type = FIELD_STRUCT,
				      .size = sizeof(OWNER),
				      .fields = count_fields };
#undef OWNER

#define OWNER struct calls
static const struct field calls_fields[] = {
	FIELD(FIELD_REAL, "count", count),
	FIELD(FIELD_REAL, "blocked", blocked),
	FIELD(FIELD_REAL, "ns", usage.ns),
	ARRAY("counters", usage.counters, a_count, counter_keys),
	{ 0 },
};
#undef OWNER

#define OWNER struct page
static const struct field page_fields[] = {
	COUNT(tablespace), COUNT(database), COUNT(relfilenode), COUNT(fork), COUNT(block), { 0 },
};
#undef OWNER

#define OWNER struct who
const struct field who_fields[] = {
	FIELD(FIELD_ID, "query_id", query_id),
	COUNT(database),
	COUNT(user),
	{ 0 },
};
#undef OWNER

#define OWNER struct lock_key
const struct field lock_key_fields[] = {
	CHOICE("kind", kind, lock_kind_names),
	FIELD(FIELD_TEXT, "name", name),
	FIELD(FIELD_ID, "address", address),
	FIELD(FIELD_FLAG, "folded", folded),
	FIELD(FIELD_TEXT, "function", function),
	FIELD(FIELD_TEXT, "file", file),
	COUNT(line),
	STRUCT("page", page, page_fields),
	{ 0 },
};
#undef OWNER

#define OWNER struct lock_row
#define WAITS(member) FIELD(FIELD_COUNT, #member, waits.member)
const struct field lock_row_fields[] = {
	FIELD(FIELD_COUNT, "waits", waits.count),
	WAITS(wait_ns),
	WAITS(max_ns),
	WAITS(runqueue_ns),
	WAITS(unexamined_ns),
	WAITS(cpu_ns),
	WAITS(spins),
	WAITS(sleeps),
	WAITS(impossible),
	ARRAY("modes", waits.modes, a_number, wait_mode_names),
	WAITS(lower_bound),
	WAITS(under_floor),
	WAITS(hot_overlap),
	ARRAY("counters", waits.counters, a_count, counter_keys),
	WAITS(open),
	WAITS(open_ns),
	STRUCT("acquires", acquires, calls_fields),
	{ 0 },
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

#define OWNER struct table_row
const struct field table_row_fields[] = {
	FIELD(FIELD_TEXT, "name", key.name),
	FIELD(FIELD_FLAG, "shared", key.shared),
	STRUCT("lookups", lookups, calls_fields),
	{ 0 },
};
#undef OWNER

#define OWNER struct section_fault_row
const struct field section_fault_row_fields[] = { COUNT(faults), COUNT(time_ns), { 0 } };
#undef OWNER

#define OWNER struct open_wait
const struct field open_wait_fields[] = {
	COUNT(pid), COUNT(inner_pid), COUNT(wait_ns), FIELD(FIELD_FLAG, "lower_bound", lower_bound),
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
static const struct field a_source = { .type = FIELD_STRUCT,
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
	FIELD(FIELD_FLAG, "own_content_locks", own_content_locks),
	COUNT(floor_ns),
	FIELD(FIELD_REAL, "tsc_per_ns", tsc_per_ns),
	ARRAY("counters", counters, a_source, counter_keys),
	{ 0 },
};
#undef OWNER

#define OWNER struct activity
static const struct field activity_fields[] = {
	COUNT(cpu_ns),
	COUNT(runqueue_ns),
	ARRAY("sleeps", sleeps, a_number, sleep_keys),
	ARRAY("tallies", tallies, a_number, tally_keys),
	ARRAY("gauges", gauges, a_number, gauge_keys),
	{ 0 },
};
#undef OWNER

#define OWNER struct overhead
static const struct field overhead_fields[] = {
	ARRAY("costs", costs, a_number, cost_names),
	COUNT(base_ns),
	COUNT(hot_off_ns),
	COUNT(detail_off_ns),
	CHOICE("level", level, guard_level_names),
	{ 0 },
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
	FIELD(FIELD_COUNT, "backend_ns", snapshot.backend_ns),
	FIELD(FIELD_COUNT, "hot_windows", snapshot.hot_windows),
	COUNT(probed_cpu_ns),
	ARRAY("lost", snapshot.lost, a_number, loss_names),
	STRUCT("overhead", snapshot.overhead, overhead_fields),
	STRUCT("activity", snapshot.activity, activity_fields),
	{ 0 },
};
#undef OWNER
