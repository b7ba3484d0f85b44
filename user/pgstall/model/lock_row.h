/* SPDX-License-Identifier: MIT */
/* One lock's waits, with its holders and the lock tags that were being taken. */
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
	uint64_t unexamined_ns; /* wait time for which no holder was sought; it is `unknown` */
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
};

extern const struct row_table lock_rows;

static inline bool lock_was_waited_for(const struct lock_row *row)
{
	return row->waits.count || row->waits.open;
}

void lock_add_waits(struct lock_row *row, const struct waits *waits, const uint64_t *buckets);
void lock_add_holder(struct lock_row *row, pid_t pid, enum holder_state state, uint64_t wait_ns);
void lock_add_holding(struct lock_row *row, struct holder added);
void lock_add_tag(struct lock_row *row, struct tag_count added);
void lock_add_row(struct lock_row *to, const struct lock_row *from);
void lock_free(struct lock_row *row);

/* Keeps the pids and identities of only the `room` greatest holders. */
void lock_keep_holders(struct lock_row *row, size_t room);

/* The members of lock_rows that deal with one row's histogram, holders and tags. */
void lock_parts_add(void *to, const void *from, const struct row_transfer *transfer);
void lock_parts_free(void *row);
void lock_parts_rank(void *row);

#endif
