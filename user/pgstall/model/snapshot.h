/* SPDX-License-Identifier: MIT */
/* What happened in a server during one stretch of time. Every output is a function of this. */
#ifndef MODEL_SNAPSHOT_H
#define MODEL_SNAPSHOT_H

#include "pgstall/model/activity.h"
#include "pgstall/model/conditions.h"
#include "pgstall/model/gaps.h"
#include "pgstall/model/lock_row.h"
#include "pgstall/model/overhead.h"
#include "pgstall/model/row_table.h"
#include "pgstall/model/rows/hint_spins.h"
#include "pgstall/model/rows/lock_roots.h"
#include "pgstall/model/rows/profile.h"
#include "pgstall/model/rows/sessions.h"
#include "pgstall/model/rows/statements.h"
#include "pgstall/model/rows/wait_events.h"

/* Past these, the least important rows fold into their name's row. */
#define SNAPSHOT_WAITED_ROWS 4096
#define SNAPSHOT_UNWAITED_ROWS 16384
#define SNAPSHOT_UNWAITED_ROWS_SHOWN 256
#define SNAPSHOT_NAMED_ROWS 4096 /* hash tables, and locks with faults */

struct table_key {
	char name[NAME_SIZE];
	bool shared;
};

struct table_row {
	UT_hash_handle hh;
	struct table_key key;
	struct calls lookups;
};

struct section_fault_row {
	UT_hash_handle hh;
	struct lock_key key;
	uint64_t faults, time_ns;
};

struct open_wait {
	struct lock_key key;
	uint64_t wait_ns;
	pid_t pid, inner_pid;
	bool lower_bound;
};

/* The texts and names that rows refer to by number. labels.h has the functions. */
struct labels {
	struct interned *by_text;
	const char **texts;
	size_t text_count;
	struct named *names;
};

struct snapshot {
	struct conditions conditions;
	uint64_t start_ns; /* since 1970 */
	uint64_t length_ns, backend_ns;
	uint64_t hot_windows;
	bool server_exited;
	uint64_t crash_restarts;
	struct gaps gaps;
	uint64_t lost[LOST_COUNT];
	struct overhead overhead;
	struct activity activity;

	/* The row tables. After snapshot_finish(), each runs from its most important row. */
	struct lock_row *locks;
	struct table_row *tables;
	struct section_fault_row *faults;
	struct open_wait *open_waits;
	size_t open_wait_count;
	struct wait_event_row *wait_events;
	struct lock_root_row *lock_roots;
	struct active_row *sessions, *statements;
	struct profile_row *profile;
	struct cpu_stack_row *cpu_stacks;
	struct hint_spin_row *hint_spins;

	struct labels labels;
};

extern const struct row_table hash_table_rows, section_fault_rows, open_wait_rows;

/* Every row table, and then NULL. */
extern const struct row_table *const row_tables[];

/* NOLINTBEGIN(bugprone-macro-parentheses): `table` is a name being declared. */
#define for_each_table(table)                                                                      \
	for (const struct row_table *const *next = row_tables, *table; (table = *next); next++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Whether calls were to be counted exactly, but for a time were not counted at all. */
static inline bool calls_have_gaps(const struct snapshot *snapshot)
{
	return snapshot->conditions.hot == HOT_EXACT && snapshot->overhead.hot_off_ns;
}

/* Each finds a row or makes it. Lock rows stay where they are until the next trim. */
struct lock_row *snapshot_lock(struct snapshot *snapshot, const struct lock_key *key);
struct table_row *snapshot_table(struct snapshot *snapshot, const char *name, bool shared);
struct section_fault_row *snapshot_fault(struct snapshot *snapshot, const struct lock_key *key);

void snapshot_add_open_wait(struct snapshot *snapshot, const struct open_wait *wait);

/* Multiplies what the probes on the hot functions found. 0 drops the rows that have nothing else.
 */
void snapshot_scale_calls(struct snapshot *snapshot, double scale);

/* Folds rows until memory is within its bound. Sums by name do not change. */
void snapshot_trim(struct snapshot *snapshot);

void snapshot_rank(struct snapshot *snapshot);

/* Makes a snapshot ready for the outputs, once all of its rows have been added. */
void snapshot_finish(struct snapshot *snapshot);

/* Frees the rows and empties it, keeping its conditions. */
void snapshot_clear(struct snapshot *snapshot);

#endif
