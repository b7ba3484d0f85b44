/* SPDX-License-Identifier: MIT */
/* The table of pg_oncpu's spins for LWLocks, by tranche. */
#ifndef MODEL_ROWS_HINT_SPINS_H
#define MODEL_ROWS_HINT_SPINS_H

#include "pgstall/model/row_table.h"

struct hint_spin_key {
	char tranche[NAME_SIZE];
};

/*
 * As pg_oncpu itself counts them. Each call that finds its lock taken ends in one of five ways, and
 * all but those that won go on to PostgreSQL's queue.
 */
struct hint_spins {
	uint64_t won;	   /* the lock came free while it spun */
	uint64_t timeouts; /* it spun for as long as it may */
	uint64_t off_cpu;  /* it stopped, or never began, because a holder was off its CPU */
	uint64_t skipped;  /* it did not spin, because that has not been paying */
	uint64_t deferred; /* it gave way to a waiter in the queue, or to other spinners */
	uint64_t yields;   /* times that one gave its CPU to a holder */
	uint64_t won_ns, wasted_ns; /* the time spun by those that won, and by the others */
};

struct hint_spin_row {
	UT_hash_handle hh;
	struct hint_spin_key key;
	struct hint_spins spins;
};

extern const struct field hint_spin_fields[]; /* of struct hint_spins */
extern const struct row_table hint_spin_rows;

static inline uint64_t hint_contended(const struct hint_spins *spins)
{
	return spins->won + spins->timeouts + spins->off_cpu + spins->skipped + spins->deferred;
}

static inline uint64_t hint_spin_ns(const struct hint_spins *spins)
{
	return spins->won_ns + spins->wasted_ns;
}

#endif
