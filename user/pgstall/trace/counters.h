/* SPDX-License-Identifier: MIT */
/* The perf counters that the probes read, one for each CPU. */
#ifndef TRACE_COUNTERS_H
#define TRACE_COUNTERS_H

#include <linux/perf_event.h>

#include "base/error.h"
#include "pgstall/model/snapshot.h"

struct counters {
	int cpus;
	bool pinned; /* kept on the PMU, since the probes could not tell if they were not */
	int *fds[COUNTER_COUNT]; /* by CPU; NULL if not counted, -1 for a CPU that is offline */
};

/*
 * `names` has the events that the user asked for, which must open. Where it has NULL, cycles and
 * stalls come from the PMU if there is one. `conditions` gets what was opened, or why not.
 */
int counters_open(struct counters *counters, const char *const names[COUNTER_COUNT],
		  struct conditions *conditions, struct error *error);
void counters_close(struct counters *counters);

/* For every task on one CPU. Returns a descriptor, or -1 with errno set. */
int event_open(struct perf_event_attr *attr, int cpu);

#endif
