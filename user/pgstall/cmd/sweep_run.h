/* SPDX-License-Identifier: MIT */
/* Measures a sweep on a live server. */
#ifndef CMD_SWEEP_RUN_H
#define CMD_SWEEP_RUN_H

#include <pwd.h>

#include "pgstall/report/sweep/sweep.h"
#include "pgstall/server/cluster.h"

struct sweep_plan {
	long runs;
	uint64_t duration_ns;
	const struct passwd *user; /* who runs pgbench, or NULL for ourselves */
};

/* `sweep` has its counts and its workload. After a failure it keeps the runs that finished. */
int sweep_run(struct sweep *sweep, const struct sweep_plan *plan, struct cluster *cluster,
	      struct error *error);

#endif
