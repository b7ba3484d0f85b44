/* SPDX-License-Identifier: MIT */
/* Totals that only ever grow, over any number of traces, in Prometheus' text format. */
#ifndef REPORT_METRICS_METRICS_H
#define REPORT_METRICS_METRICS_H

#include <stdio.h>

#include "pgstall/model/snapshot.h"

/* The most series of locks, of hash tables and of wait events. Further names share one series. */
#define METRICS_SERIES 256

/* Histogram buckets end at each power of two of nanoseconds, from 1 us to 69 s. */
#define METRICS_FIRST_POWER 10
#define METRICS_BUCKETS 27

/* Each is NAN until it has been measured once, and is left out until then. */
enum measure {
	MEASURE_SPINS,
	MEASURE_SLEEPS,
	MEASURE_OFF_CPU,
	MEASURE_RUNQUEUE,
	MEASURE_UNEXAMINED,
	MEASURE_CYCLES, /* these three are in the order of enum counter */
	MEASURE_STALLED,
	MEASURE_EVENTS,
	MEASURE_CALLS,
	MEASURE_CALL_TIME,
	MEASURE_FAULTS,
	MEASURE_HELD,
	MEASURE_BACKGROUND,
	MEASURE_ACTIVE,
	MEASURE_OPEN, /* from here on they are gauges */
	MEASURE_LONGEST,
	MEASURE_COUNT,
};

struct series_key {
	char name[NAME_SIZE];
	char type[16];	  /* of a wait event */
	uint32_t variety; /* a lock's kind; whether a table is shared */
};

struct series {
	struct series_key key;
	double measures[MEASURE_COUNT];
	uint64_t waits, wait_ns, buckets[METRICS_BUCKETS];
	uint64_t holder_ns[HOLDER_STATE_COUNT];
	UT_hash_handle hh;
};

/* Starts as zeroes. */
struct metrics {
	struct series *locks, *tables, *events;
	struct conditions conditions; /* of the latest snapshot */
	bool attached;
	uint64_t attaches;
	uint64_t traced_ns, backend_ns;
	uint64_t lost[LOST_COUNT];
	uint64_t crash_restarts;
	struct gaps gaps;
	struct activity activity; /* its head counts are those of the latest snapshot */
	bool is_current;	  /* the latest snapshot is of the server that is attached now */
	uint64_t blocker_age_ns;
	struct overhead overhead;
	uint64_t unsampled_cpu_ns; /* since the last snapshot that had a sampling window */
};

void metrics_add(struct metrics *metrics, const struct snapshot *snapshot);
void metrics_detach(struct metrics *metrics);
void metrics_write(FILE *out, const struct metrics *metrics);
void metrics_free(struct metrics *metrics);

#endif
