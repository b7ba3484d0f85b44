/* SPDX-License-Identifier: MIT */
/* What happened in a server during one stretch of time. Every output is a function of this. */
#ifndef MODEL_SNAPSHOT_H
#define MODEL_SNAPSHOT_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <uthash.h>

#include "pgstall/model/terms.h"
#include "pgstall/model/activity.h"
#include "pgstall/model/lock_kind.h"
#include "pgstall/model/overhead.h"
#include "pgstall/model/who.h"

/* The name of the row that takes whatever has no room for a name of its own. */
#define OTHERS "(others)"

#define NAME_SIZE 96
#define SITE_SIZE 64

/* Past these, the least important rows fold into their name's row. */
#define SNAPSHOT_WAITED_ROWS 4096
#define SNAPSHOT_UNWAITED_ROWS 16384
#define SNAPSHOT_UNWAITED_ROWS_SHOWN 256
#define SNAPSHOT_NAMED_ROWS 4096 /* hash tables, and locks with faults */
#define ROW_HOLDERS 256
#define ROW_TAGS 64

enum hot_mode {
	HOT_SAMPLED,
	HOT_EXACT,
	HOT_OFF,
	HOT_MODE_COUNT,
};

/* Which waits for an LWLock or a group update are counted. */
enum wait_counting {
	WAITS_EXACT,  /* first, because recordings that do not say were counted so */
	WAITS_SLEEPS, /* those in which the waiter left its CPU */
	WAIT_COUNTING_COUNT,
};

/* What the outputs and the options call each value. */
extern const char *const hot_mode_names[HOT_MODE_COUNT];
extern const char *const wait_counting_names[WAIT_COUNTING_COUNT];
extern const char *const grouping_names[GROUPING_COUNT];
extern const char *const wait_mode_names[MODE_COUNT];
extern const char *const holder_state_names[HOLDER_STATE_COUNT];
extern const char *const loss_names[LOST_COUNT];

/* Compared as bytes: start from lock_key_init(). Its strings have been cleaned. */
struct lock_key {
	uint64_t address; /* 0: not known */
	enum lock_kind kind;
	int partition; /* -1: none */
	uint32_t line;
	uint32_t folded;
	struct who waiter;
	struct page page;
	uint32_t pad;
	char name[NAME_SIZE];
	char function[SITE_SIZE], file[SITE_SIZE]; /* spinlocks; empty if not known */
};

/* A perf counter's count, and for how long it was wanted and really counted. */
struct count {
	double value, enabled, running;
};

/* On a CPU. */
struct usage {
	double ns;
	struct count counters[COUNTER_COUNT];
};

/* Calls of a hot function. They are not whole numbers, because sampled ones are scaled. */
struct calls {
	double count, blocked;
	struct usage usage; /* net of the probes, so noise can make it negative */
};

struct holder {
	uint64_t wait_ns;
	pid_t pid;	 /* 0: inferred or unknown */
	pid_t inner_pid; /* as the server knows it; 0 unless that has its own PID namespace */
	enum holder_state state;
	struct who who;
};

struct tag_count {
	struct lock_tag tag;
	uint64_t waits;
};

struct waits {
	uint64_t count, wait_ns, max_ns, runqueue_ns;
	uint64_t unexamined_ns; /* for which no holder was sought, so that it is `unknown` */
	uint64_t spins, sleeps;
	uint64_t impossible; /* waits whose spins and sleeps could not be true */
	uint64_t modes[MODE_COUNT];
	uint64_t lower_bound, under_floor, hot_overlap;
	uint64_t cpu_ns;
	struct count counters[COUNTER_COUNT];
	uint64_t open, open_ns;
};

struct lock_row {
	struct lock_key key;
	struct waits waits;
	uint64_t *buckets; /* HISTOGRAM_BUCKETS of them, or NULL without waits */
	struct holder *holders;
	size_t holder_count;
	struct tag_count *tags; /* LockManager */
	size_t tag_count;
	struct calls acquires;
	bool acquires_partial;
	UT_hash_handle hh;
};

struct table_key {
	char name[NAME_SIZE];
	bool shared;
};

struct table_row {
	struct table_key key;
	struct calls lookups;
	UT_hash_handle hh;
};

struct section_fault_row {
	struct lock_key key;
	uint64_t faults, time_ns;
	UT_hash_handle hh;
};

struct open_wait {
	struct lock_key key;
	uint64_t wait_ns;
	pid_t pid, inner_pid;
	bool lower_bound;
};

struct counter_source {
	char name[NAME_SIZE]; /* empty: not counted */
	bool user_only;
};

struct unavailable {
	char what[NAME_SIZE];
	char reason[256];
};

#define MAX_UNAVAILABLE 24

/* How the figures were taken, which is the same in every snapshot of a trace. */
struct conditions {
	pid_t pid, inner_pid;
	char version[32];
	double max_overhead; /* a share; 0: none */
	enum hot_mode hot;
	enum wait_counting waits;
	enum grouping by;
	bool has_acquires, has_lookups;
	bool own_content_locks; /* BufferContent is not taken through LWLockAcquire */
	uint64_t floor_ns;
	double tsc_per_ns;
	struct counter_source counters[COUNTER_COUNT];
	struct unavailable unavailable[MAX_UNAVAILABLE];
	size_t unavailable_count;
};

/* See labels.h. */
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
	uint64_t lost[LOST_COUNT];
	struct overhead overhead;
	struct activity activity;

	/* Hash tables; after snapshot_finish(), hh.next runs from the most important. */
	struct lock_row *locks;
	struct table_row *tables;
	struct section_fault_row *faults;
	struct open_wait *open_waits;
	size_t open_wait_count;
	struct labels labels;
};

#define for_each_row(row, rows) for ((row) = (rows); (row); (row) = (row)->hh.next)

#define rows_free(rows, free_row)                                                                  \
	do {                                                                                       \
		typeof(rows) row = (rows), next;                                                   \
                                                                                                   \
		HASH_CLEAR(hh, rows);                                                              \
		for (; row; row = next) {                                                          \
			next = row->hh.next;                                                       \
			free_row(row);                                                             \
		}                                                                                  \
	} while (0)

#define DESCENDING(a, b) (((a) < (b)) - ((a) > (b)))

static inline bool lock_was_waited_for(const struct lock_row *row)
{
	return row->waits.count || row->waits.open;
}

/* Whether calls were to be counted exactly, but for a time were not counted at all. */
static inline bool calls_have_gaps(const struct snapshot *snapshot)
{
	return snapshot->conditions.hot == HOT_EXACT && snapshot->overhead.hot_off_ns;
}

void lock_key_init(struct lock_key *key, enum lock_kind kind, const char *name);
void lock_key_init_others(struct lock_key *key, enum lock_kind kind);
/* The key of the row for a lock's name: "XLOG Ctl+8" is one of "XLOG Ctl". */
void lock_key_fold(struct lock_key *folded, const struct lock_key *key);
void conditions_lack(struct conditions *conditions, const char *what, const char *reason);

/* Each finds a row or makes it. Lock rows stay where they are until the next trim. */
struct lock_row *snapshot_lock(struct snapshot *snapshot, const struct lock_key *key);
struct table_row *snapshot_table(struct snapshot *snapshot, const char *name, bool shared);
struct section_fault_row *snapshot_fault(struct snapshot *snapshot, const struct lock_key *key);

void lock_add_waits(struct lock_row *row, const struct waits *waits, const uint64_t *buckets);
void lock_add_holder(struct lock_row *row, pid_t pid, enum holder_state state, uint64_t wait_ns);
void lock_add_holding(struct lock_row *row, struct holder added);
void lock_add_tag(struct lock_row *row, struct tag_count added);
void lock_add_row(struct lock_row *to, const struct lock_row *from);
void lock_free(struct lock_row *row);
void calls_add(struct calls *to, const struct calls *from, double scale);
void snapshot_add_open_wait(struct snapshot *snapshot, const struct open_wait *wait);

/* Multiplies every figure of the hot functions. 0 drops the rows that have nothing else. */
void snapshot_scale_calls(struct snapshot *snapshot, double scale);

/* Folds rows until memory is within its bound. Sums by name do not change. */
void snapshot_trim(struct snapshot *snapshot);

void snapshot_rank(struct snapshot *snapshot);

/* Gives the time that no holder accounts for to `unknown`, and ranks everything. */
void snapshot_finish(struct snapshot *snapshot);

/* Frees the rows and empties it, keeping its conditions. */
void snapshot_clear(struct snapshot *snapshot);

#endif
