/* SPDX-License-Identifier: MIT */
/* The runs of one workload at several client counts, and what can be concluded from them. */
#ifndef REPORT_SWEEP_SWEEP_H
#define REPORT_SWEEP_SWEEP_H

#include <stdio.h>

#include "pgstall/report/describe.h"

#define SWEEP_POINTS 32
#define SWEEP_RUNS 99
#define SWEEP_LOCKS 128 /* names; later ones are ignored, since each run adds its largest first */
#define SWEEP_TOP_LOCKS 5

struct run {
	double tps, cpu_ns;	     /* the backends' CPU time, for each transaction */
	double wait_ns[SWEEP_LOCKS]; /* likewise */
	uint64_t lost;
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
};

/* A run with far less throughput than it had reason to expect. */
struct collapse {
	const struct point *reference; /* its own, or the best with fewer clients */
	double expected_tps;
	int lock;		       /* the one that differed most; -1 if none accounts for it */
	double wait_ns, usual_wait_ns; /* on that lock, for each transaction */
};

void sweep_add_run(struct sweep *sweep, struct point *point, const struct snapshot *snapshot,
		   double tps, double transactions);
void sweep_free(struct sweep *sweep);

/* A lock's name, with its kind in front where the name alone could be taken for an LWLock's. */
struct label sweep_lock_label(const struct sweep *sweep, size_t lock);

/* Medians over a point's runs; NAN without any. */
double point_tps(const struct point *point);
double point_cpu_ns(const struct point *point);
double point_wait_ns(const struct point *point, size_t lock);

/* The locks with the largest share of any point's time. Returns how many there are. */
size_t sweep_top_locks(const struct sweep *sweep, size_t locks[SWEEP_TOP_LOCKS]);

bool run_collapsed(const struct sweep *sweep, const struct point *point, const struct run *run,
		   struct collapse *collapse);

void sweep_write_text(FILE *out, const struct sweep *sweep);
void sweep_write_json(FILE *out, const struct sweep *sweep);
void sweep_write_svg(FILE *out, const struct sweep *sweep);

#endif
