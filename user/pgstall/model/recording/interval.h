/* SPDX-License-Identifier: MIT */
/* One line of a recording: a snapshot, and what the server and its host did meanwhile. */
#ifndef MODEL_RECORDING_INTERVAL_H
#define MODEL_RECORDING_INTERVAL_H

#include "pgstall/model/snapshot.h"

/* Each measure comes with how much of it was taken, so that 0 can be told from "not known". */
struct vitals {
	uint64_t counted_ns; /* for which the next three are known */
	uint64_t transactions;
	uint64_t stalled_ns;	/* in intervals without a transaction */
	uint64_t autovacuum_ns; /* in intervals that ended with a worker running */

	uint64_t dirty_readings;
	uint64_t dirty_bytes; /* the greatest reading; all the others are sums */

	uint64_t cpu_ns; /* of all the host's CPUs */
	uint64_t cpu_busy_ns, cpu_iowait_ns, cpu_steal_ns;
};

/* Zeroed, it is an empty sum. */
struct interval {
	uint64_t span; /* how many recorded intervals it is the sum of */
	struct snapshot snapshot;
	struct vitals vitals;
	uint64_t probed_cpu_ns; /* the backends' CPU time that the hot functions' figures stand for
				 */
	size_t label_bytes;	/* for snapshot_merge() */
};

/* The spans of the sums that a recording has besides its intervals. Each divides the next. */
#define ROLLUP_LEVELS 4
extern const uint64_t rollup_spans[ROLLUP_LEVELS];

void vitals_add(struct vitals *to, const struct vitals *from);

/* Transactions a second, or NAN. */
double vitals_rate(const struct vitals *vitals);

/* `from` is the later of the two. */
void interval_add(struct interval *to, const struct interval *from);
void interval_add_by(struct interval *to, const struct interval *from, enum grouping by);

/* Makes a sum ready for the outputs. Nothing may be added to it afterwards. */
void interval_finish(struct interval *sum);

void interval_clear(struct interval *interval);

#endif
