/* SPDX-License-Identifier: MIT */
/* How backends spent their time, and what else a verdict rests on. */
#ifndef MODEL_ACTIVITY_H
#define MODEL_ACTIVITY_H

#include <stdint.h>

/* Why a backend was asleep, outside the waits that the probes time. */
enum sleep_reason {
	ASLEEP_LWLOCK, /* since before the trace, on a server where the probes cannot see that */
	ASLEEP_HEAVYWEIGHT,
	ASLEEP_IO,
	ASLEEP_CLIENT,
	ASLEEP_IDLE, /* its client has been silent for a while, or it is a worker without work */
	ASLEEP_OTHER,
	ASLEEP_COUNT,
};

/* Each is a sum, so that the tallies of two stretches of time add up. */
enum tally {
	/*
	 * A poll takes one sample of each backend. These count polls, samples, and samples by
	 * state.
	 */
	TALLY_POLLS,
	TALLY_BACKENDS,
	TALLY_IDLE_IN_TRANSACTION,
	TALLY_IN_STATEMENT,   /* in a transaction, and not waiting for its client */
	TALLY_FAST_PATH_FULL, /* of those: a group of its fast-path slots has none free */
	TALLY_SUBXACT_OVERFLOW,

	/* Backends' own counters. What one does between its last reading and its exit is missed. */
	TALLY_BUFFER_HITS,
	TALLY_BUFFER_READS,
	TALLY_WAL_RECORDS,
	TALLY_WAL_FULL_PAGES,
	TALLY_WAL_BYTES,

	TALLY_STATEMENT_POLLS, /* at which pg_stat_statements could be read */
	TALLY_STATEMENT_EVICTIONS,

	TALLY_CHECKPOINT_WRITE_NS,
	TALLY_CHECKPOINT_SYNC_NS,
	TALLY_COUNT,
};

/* Each is the last value seen, or 0 if that is not known. */
enum gauge {
	GAUGE_CPUS, /* that the postmaster may run on */
	GAUGE_MAX_CONNECTIONS,
	GAUGE_MAX_LOCKS, /* max_locks_per_transaction */
	GAUGE_FAST_PATH_SLOTS,
	GAUGE_SHARED_BUFFER_BYTES,
	GAUGE_HUGE_PAGES,      /* enum toggle: whether they are in use */
	GAUGE_WAL_COMPRESSION, /* enum toggle */
	GAUGE_STATEMENTS,      /* entries of pg_stat_statements */
	GAUGE_CHECKPOINT_NS,   /* when the last one began, since 1970 */
	GAUGE_COUNT,
};

enum toggle {
	TOGGLE_UNKNOWN,
	TOGGLE_OFF,
	TOGGLE_ON,
};

struct activity {
	uint64_t cpu_ns, runqueue_ns;  /* parts of the snapshot's backend_ns */
	uint64_t sleeps[ASLEEP_COUNT]; /* samples */
	uint64_t tallies[TALLY_COUNT];
	uint64_t gauges[GAUGE_COUNT];
};

/* `from` must be the later of the two, because its gauges replace those of `to`. */
void activity_add(struct activity *to, const struct activity *from);

#endif
