/* SPDX-License-Identifier: MIT */
/* The figures that reports derive from a snapshot. Each is NAN where it could not be measured. */
#ifndef MODEL_FIGURES_H
#define MODEL_FIGURES_H

#include <math.h>

#include "pgstall/model/groups.h"
#include "pgstall/model/snapshot.h"

struct cost_figures {
	double ns;
	double counters[COUNTER_COUNT];
};

struct call_figures {
	double count, blocked;
	struct cost_figures cost;
};

struct lock_figures {
	double p50_ns, p99_ns, max_ns;
	double spins, sleeps, runqueue_ns;
	double backend_share, tail_share;
	struct cost_figures cost; /* of waiting */
	struct call_figures acquires;
	double held_ns, held_off_cpu_ns; /* estimates; NAN if no hold was seen */
	struct cost_figures held_on_cpu;
	uint64_t holder_ns[HOLDER_STATE_COUNT];
};

void lock_figures(const struct snapshot *snapshot, const struct lock_row *row,
		  struct lock_figures *figures);
void table_figures(const struct snapshot *snapshot, const struct table_row *row,
		   struct call_figures *figures);

/* An estimate from samples, such as a row of the profile. What no sample found is NAN. */
void sampled_figures(const struct snapshot *snapshot, const struct sampled *sampled,
		     struct cost_figures *figures);

double group_caused_ns(const struct snapshot *snapshot, const struct group *group);
double group_acquires(const struct snapshot *snapshot, const struct group *group);

/* The upper edge of the bucket that holds a quantile, or the maximum if that is less. */
double lock_quantile(const struct lock_row *row, double quantile);

/* An estimate of the time spent in the waits of one bucket. */
double lock_bucket_ns(const struct lock_row *row, unsigned int bucket);

/* The share of a lock's wait time, less that in the run queue, for which holders were sought. */
double lock_examined_share(const struct lock_row *row);

/* From a smaller share of the wait time than this, nothing is said about its holders. */
#define LEAST_KNOWN_SHARE 0.5

static inline bool lock_holders_known(const struct lock_row *row)
{
	return lock_examined_share(row) >= LEAST_KNOWN_SHARE;
}

/* The wait time of every lock, less the share for which no holder was sought; NAN if too little. */
double snapshot_examined_ns(const struct snapshot *snapshot);

/* Whether a counter had to share the PMU, so that its counts were scaled up. */
bool counter_was_multiplexed(const struct snapshot *snapshot, enum counter counter);

#endif
