/* SPDX-License-Identifier: MIT */
/* The perf counters that the probes read, one for each CPU. */
#ifndef TRACE_COUNTERS_H
#define TRACE_COUNTERS_H

#include "pgstall/model/snapshot.h"
#include "pgstall/trace/cpu_event.h"

struct counters {
	int cpus;
	bool pinned; /* kept on the PMU, since the probes could not tell if they were not */
	struct cpu_event events[COUNTER_COUNT];
	int *fds[COUNTER_COUNT]; /* those of each event; NULL if it is not counted */
};

/*
 * `names` has the events that the user asked for, which must open. Where it has NULL, cycles and
 * stalls come from the PMU if there is one. `conditions` gets what was opened, or why not.
 */
int counters_open(struct counters *counters, const char *const names[COUNTER_COUNT],
		  struct conditions *conditions, struct error *error);
void counters_close(struct counters *counters);

/* Replaces, in the probes' map too, the counters of a CPU that has been offline. Call it often. */
void counters_revive(struct counters *counters, int map_fd);

#endif
