/* SPDX-License-Identifier: MIT */
/* One lock's waits and holds, with its holders and the lock tags that were being taken. */
#ifndef MODEL_LOCK_ROW_H
#define MODEL_LOCK_ROW_H

#include <sys/types.h>

#include "pgstall/model/calls.h"
#include "pgstall/model/lock_key.h"
#include "pgstall/model/page_kind.h"
#include "pgstall/model/row_table.h"

/* Past these, a row sums its least holders by state, and its rarest tags by type. */
#define ROW_HOLDERS 256
#define ROW_TAGS 64

/* Likewise for the functions that ran with the lock held; a finished row keeps the second number.
 */
#define ROW_FUNCTIONS 64
#define ROW_FUNCTIONS_SHOWN 8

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

struct held_function {
	char name[NAME_SIZE]; /* OTHERS for the sum of the rest */
	uint64_t cpu_ns;
};

struct waits {
	uint64_t count, wait_ns, max_ns, runqueue_ns;
	uint64_t unexamined_ns; /* wait time for which no holder was sought; it is `unknown` */
	uint64_t backoff_ns;	/* a spinner slept on, charged to a holder that may have let go */
	uint64_t spins, sleeps;
	uint64_t impossible; /* waits whose spins and sleeps could not be true */
	uint64_t modes[MODE_COUNT];
	uint64_t lower_bound, under_floor, hot_overlap;
	uint64_t cpu_ns;
	struct count counters[COUNTER_COUNT];
	uint64_t open, open_ns;
};

struct lock_row {
	UT_hash_handle hh;
	struct lock_key key;
	enum page_kind page_kind; /* of key.page */
	struct waits waits;
	uint64_t *buckets; /* HISTOGRAM_BUCKETS of them, or NULL without waits */
	struct holder *holders;
	size_t holder_count;
	struct tag_count *tags; /* the heavyweight locks behind waits for LockManager */
	size_t tag_count;
	struct calls acquires;
	bool acquires_partial; /* some of its calls may have been folded into another row */

	/*
	 * For how long it was held, summed over its holders. The waiter in the key is the holder
	 * here, without a stack. A spinlock's holds go into the row that has no site, and
	 * snapshot_finish() moves them to the site at which it was waited for most.
	 */
	struct sampled held_on_cpu;
	uint64_t held_off_cpu_ns;
	struct held_function *functions; /* they share out held_on_cpu, the greatest first */
	size_t function_count;
};

extern const struct row_table lock_rows;
extern const struct field held_function_fields[];

static inline bool lock_was_waited_for(const struct lock_row *row)
{
	return row->waits.count || row->waits.open;
}

/* 0 if no hold was seen. lock_figures() has the figure for reports. */
static inline double lock_held_ns(const struct lock_row *row)
{
	return row->held_on_cpu.usage.ns + (double)row->held_off_cpu_ns;
}

static inline bool lock_is_empty(const struct lock_row *row)
{
	return !lock_was_waited_for(row) && calls_are_empty(&row->acquires) &&
	       sampled_is_empty(&row->held_on_cpu) && !row->held_off_cpu_ns;
}

void lock_add_waits(struct lock_row *row, const struct waits *waits, const uint64_t *buckets);
void lock_add_holder(struct lock_row *row, pid_t pid, enum holder_state state, uint64_t wait_ns);
void lock_add_holding(struct lock_row *row, struct holder added);
void lock_add_tag(struct lock_row *row, struct tag_count added);
void lock_add_function(struct lock_row *row, struct held_function added);
void lock_add_row(struct lock_row *to, const struct lock_row *from);
void lock_free(struct lock_row *row);

/* Keeps the pids and identities of only the `room` greatest holders. */
void lock_keep_holders(struct lock_row *row, size_t room);

/* Keeps the names of only the `room` greatest functions. */
void lock_keep_functions(struct lock_row *row, size_t room);

/* The members of lock_rows that deal with one row's histogram, holders, tags and functions. */
void lock_parts_add(void *to, const void *from, const struct row_transfer *transfer);
void lock_parts_free(void *row);
void lock_parts_rank(void *row);

#endif
