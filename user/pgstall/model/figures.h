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
	uint64_t holder_ns[HOLDER_STATE_COUNT];
};

void lock_figures(const struct snapshot *snapshot, const struct lock_row *row,
		  struct lock_figures *figures);
void table_figures(const struct snapshot *snapshot, const struct table_row *row,
		   struct call_figures *figures);

double group_caused_ns(const struct snapshot *snapshot, const struct group *group);
double group_acquires(const struct snapshot *snapshot, const struct group *group);

/* The upper edge of the bucket that holds a quantile, or the maximum if that is less. */
double lock_quantile(const struct lock_row *row, double quantile);

/* An estimate of the time spent in the waits of one bucket. */
double lock_bucket_ns(const struct lock_row *row, unsigned int bucket);

/* The share of a lock's wait time, less that in the run queue, for which holders were sought. */
double lock_examined_share(const struct lock_row *row);

/* The wait time of every lock, less the share for which no holder was sought. */
double snapshot_examined_ns(const struct snapshot *snapshot);

/* Whether a counter had to share the PMU, so that its counts were scaled up. */
bool counter_was_multiplexed(const struct snapshot *snapshot, enum counter counter);

#endif
