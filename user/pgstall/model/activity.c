// SPDX-License-Identifier: MIT
/* Names the parts of a server's activity, and merges that of two stretches of time. */
#include "pgstall/model/activity.h"

#include <stdlib.h>

#include "pgstall/model/field_list.h"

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
	[TALLY_SAMPLED_NS] = "sampled_ns",
	[TALLY_ACTIVE_NS] = "active_ns",
	[TALLY_BLOCKED_NS] = "blocked_ns",
	[TALLY_POSTMASTER_RUNQUEUE_NS] = "postmaster_runqueue_ns",
	[TALLY_PARALLEL_RUNQUEUE_NS] = "parallel_runqueue_ns",
	[TALLY_CHECKPOINTS] = "checkpoints",
	[TALLY_FORKS_NS] = "forks_ns",
	[TALLY_PARALLEL_WORKERS] = "parallel_workers",
	[TALLY_CONNECTIONS] = "connections",
	[TALLY_COMMITS_NS] = "commits_ns",
	[TALLY_COMMITS] = "commits",
	[TALLY_NO_COMMIT_NS] = "no_commit_ns",
	[TALLY_TRANSACTIONS_NS] = "transactions_ns",
	[TALLY_TRANSACTIONS] = "transactions",
	[TALLY_THROTTLE_NS] = "throttle_ns",
	[TALLY_QUOTA_PERIODS] = "quota_periods",
	[TALLY_THROTTLED_PERIODS] = "throttled_periods",
	[TALLY_THROTTLED_NS] = "throttled_ns",
	[TALLY_FREE_LIST_POLLS] = "free_list_polls",
	[TALLY_FREE_LIST_STOCKED] = "free_list_stocked",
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
	[GAUGE_CHECKPOINT_PHASE] = "checkpoint_phase",
	[GAUGE_CHECKPOINT_CAUSE] = "checkpoint_cause",
	[GAUGE_CHECKPOINTER_PID] = "checkpointer_pid",
	[GAUGE_CPU_QUOTA] = "cpu_quota",
	[GAUGE_STANDBY] = "standby",
};

static const char *const headcount_keys[HEADCOUNT_COUNT] = {
	[HEADCOUNT_CONNECTIONS] = "connections",
	[HEADCOUNT_ACTIVE] = "active",
	[HEADCOUNT_BLOCKED] = "blocked",
	[HEADCOUNT_WAL_SENDERS] = "wal_senders",
	[HEADCOUNT_IO_WORKERS] = "io_workers",
	[HEADCOUNT_AUTOVACUUM_WORKERS] = "autovacuum_workers",
};

const char *const setting_names[SETTING_COUNT] = {
	[SETTING_CHECKPOINT_TIMEOUT] = "checkpoint_timeout",
	[SETTING_COMMIT_DELAY] = "commit_delay",
	[SETTING_IO_METHOD] = "io_method",
	[SETTING_IO_WORKERS] = "io_workers",
	[SETTING_MAX_PARALLEL_WORKERS_PER_GATHER] = "max_parallel_workers_per_gather",
	[SETTING_MAX_WAL_SIZE] = "max_wal_size",
	[SETTING_STATEMENTS_MAX] = "pg_stat_statements.max",
	[SETTING_SYNCHRONOUS_COMMIT] = "synchronous_commit",
	[SETTING_SYNCHRONOUS_STANDBY_NAMES] = "synchronous_standby_names",
	[SETTING_WAL_BUFFERS] = "wal_buffers",
	[SETTING_WORK_MEM] = "work_mem",
};

const char *const process_kind_names[PROCESS_KIND_COUNT] = {
	[PROCESS_POSTMASTER] = "postmaster",
	[PROCESS_CLIENT_BACKEND] = "client_backend",
	[PROCESS_PARALLEL_WORKER] = "parallel_worker",
	[PROCESS_AUTOVACUUM] = "autovacuum",
	[PROCESS_BACKGROUND_WORKER] = "background_worker",
	[PROCESS_WAL_SENDER] = "wal_sender",
	[PROCESS_CHECKPOINTER] = "checkpointer",
	[PROCESS_BACKGROUND_WRITER] = "background_writer",
	[PROCESS_WAL_WRITER] = "wal_writer",
	[PROCESS_IO_WORKER] = "io_worker",
	[PROCESS_STARTUP] = "startup",
	[PROCESS_OTHER] = "other",
};

const char *const session_state_names[SESSION_STATE_COUNT] = {
	[SESSION_UNKNOWN] = "unknown",
	[SESSION_IDLE] = "idle",
	[SESSION_ACTIVE] = "active",
	[SESSION_IDLE_IN_TRANSACTION] = "idle in transaction",
	[SESSION_IDLE_IN_ABORTED] = "idle in transaction (aborted)",
};

static const char *const long_transaction_keys[LONG_TRANSACTION_COUNT] = {
	[OLDEST_TRANSACTION] = "oldest",
	[OLDEST_WRITER] = "oldest_writer",
	[OLDEST_OVERFLOWED] = "oldest_overflowed",
};

#define OWNER struct long_transaction
const struct field long_transaction_fields[] = {
	FIELD(FIELD_PID, "pid", pid),
	FIELD(FIELD_PID, "inner_pid", inner_pid),
	COUNT(age_ns),
	FIELD(FIELD_ID, "xid", xid),
	FIELD(FIELD_ID, "xmin", xmin),
	COUNT(xid_age),
	CHOICE("state", state, session_state_names),
	FIELD(FIELD_TEXT, "application", application),
	FIELD(FIELD_TEXT, "client", client),
	{ 0 },
};
static const struct field long_transaction_element = { .type = FIELD_STRUCT,
						       .size = sizeof(OWNER),
						       .fields = long_transaction_fields };
#undef OWNER

static const struct field setting_element = { .type = FIELD_TEXT, .size = SETTING_SIZE };

#define OWNER struct activity
const struct field activity_members[] = {
	COUNT(cpu_ns),
	COUNT(runqueue_ns),
	ARRAY("sleeps", sleeps, number_element, sleep_keys),
	ARRAY("tallies", tallies, number_element, tally_keys),
	ARRAY("gauges", gauges, number_element, gauge_keys),
	ARRAY("headcounts", headcounts, number_element, headcount_keys),
	ARRAY("settings", settings, setting_element, setting_names),
	ARRAY("cpu_by_kind", cpu_by_kind, number_element, process_kind_names),
	FIELD(FIELD_PEAK, "longest_no_commit_ns", longest_no_commit_ns),
	ARRAY("long_transactions", long_transactions, long_transaction_element,
	      long_transaction_keys),
	{ 0 },
};
#undef OWNER

int64_t activity_setting(const struct activity *activity, enum setting setting)
{
	const char *text = activity->settings[setting];
	char *end;
	int64_t value = strtoll(text, &end, 10);

	return end == text || *end || value < 0 ? -1 : value;
}

void activity_add(struct activity *to, const struct activity *from)
{
	to->cpu_ns += from->cpu_ns;
	to->runqueue_ns += from->runqueue_ns;
	for (int i = 0; i < ASLEEP_COUNT; i++)
		to->sleeps[i] += from->sleeps[i];
	for (int i = 0; i < TALLY_COUNT; i++)
		to->tallies[i] += from->tallies[i];
	for (int i = 0; i < GAUGE_COUNT; i++)
		if (from->gauges[i])
			to->gauges[i] = from->gauges[i];
	if (from->tallies[TALLY_SAMPLED_NS])
		memcpy(to->headcounts, from->headcounts, sizeof(to->headcounts));
	for (int i = 0; i < SETTING_COUNT; i++)
		if (from->settings[i][0])
			memcpy(to->settings[i], from->settings[i], SETTING_SIZE);
	for (int i = 0; i < PROCESS_KIND_COUNT; i++)
		to->cpu_by_kind[i] += from->cpu_by_kind[i];
	to->longest_no_commit_ns = MAX(to->longest_no_commit_ns, from->longest_no_commit_ns);
	for (int i = 0; i < LONG_TRANSACTION_COUNT; i++)
		if (from->long_transactions[i].pid &&
		    from->long_transactions[i].age_ns >= to->long_transactions[i].age_ns)
			to->long_transactions[i] = from->long_transactions[i];
}
