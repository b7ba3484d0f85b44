/* SPDX-License-Identifier: MIT */
/* The runs of one workload at several client counts, and what can be concluded from them. */
#ifndef REPORT_SWEEP_SWEEP_H
#define REPORT_SWEEP_SWEEP_H

#include <jansson.h>

#include "pgstall/model/snapshot.h"

#define SWEEP_POINTS 32
#define SWEEP_RUNS 99
#define SWEEP_LOCKS 128 /* names; later ones are ignored, since each run adds its largest first */
#define SWEEP_TOP_LOCKS 5

#define SWEEP_SCHEMA 1

/* What is known of a run from outside the server. */
struct throughput {
	double tps, transactions;
	double pgbench_cpus; /* that pgbench itself kept busy */
};

struct run {
	double tps, transactions, pgbench_cpus;
	double cpu_ns;		     /* the backends' CPU time, for each transaction */
	double wait_ns[SWEEP_LOCKS]; /* likewise */
	uint64_t lost;
	json_t *verdict; /* as in a report */
	bool blames_light_locks;
};

struct point {
	int clients;
	size_t run_count;
	struct run *runs;
};

struct sweep {
	struct point points[SWEEP_POINTS]; /* by clients */
	size_t point_count;
	struct lock_key locks[SWEEP_LOCKS];
	size_t lock_count;
	char version[32];
	double cpus;	       /* that the server may use; 0: not known */
	char *const *workload; /* pgbench's command line, or NULL */
};

/* A run with far less throughput than it had reason to expect. */
struct collapse {
	const struct point *reference; /* its own, or the best with fewer clients */
	double expected_tps;
	int lock;		       /* the one that differed most; -1 if none accounts for it */
	double wait_ns, usual_wait_ns; /* on that lock, for each transaction */
};

void sweep_add_run(struct sweep *sweep, struct point *point, const struct snapshot *snapshot,
		   const struct throughput *throughput);
void sweep_free(struct sweep *sweep);

/* Medians over a point's runs; NAN without any. */
double point_tps(const struct point *point);
double point_cpu_ns(const struct point *point);
double point_wait_ns(const struct point *point, size_t lock);

/* The run with the median throughput, or the faster of two; NULL without any. */
const struct run *point_typical_run(const struct point *point);

/* The locks with the largest share of any point's time. Returns how many there are. */
size_t sweep_top_locks(const struct sweep *sweep, size_t locks[SWEEP_TOP_LOCKS]);

/* Whether the verdict at this point blames light locks, and this lock has a real part in that. */
bool point_is_limited_by(const struct point *point, size_t lock);

bool run_collapsed(const struct sweep *sweep, const struct point *point, const struct run *run,
		   struct collapse *collapse);

/* The first point beyond which more clients gain little; NULL if throughput grows to the end. */
const struct point *sweep_knee(const struct sweep *sweep);

/* A new reference. Every output is made from this, so a saved sweep reads as a fresh one does. */
json_t *json_of_sweep(const struct sweep *sweep);

#endif
