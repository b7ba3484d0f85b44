/* SPDX-License-Identifier: MIT */
/* One perf event for every task, opened on each CPU. */
#ifndef TRACE_CPU_EVENT_H
#define TRACE_CPU_EVENT_H

#include "pgstall/trace/event.h"

/* Zeroed, it is closed. */
struct cpu_event {
	struct event_plan plan;
	int cpus;
	int *fds;	      /* by CPU; -1 for one that is offline or cannot count it */
	uint64_t *enabled_ns; /* by CPU, as of its last check */
	int next_check;
};

/* Returns a descriptor, or -1 with errno set. */
int event_open(struct perf_event_attr *attr, int cpu);

/*
 * Returns -1, with errno set, if the event opens on no CPU. Otherwise it returns the number of CPUs
 * that are online and refused it.
 */
int cpu_event_open(struct cpu_event *event, const struct event_plan *plan);

/*
 * An event stops for good when its CPU goes offline, and no call fails because of that. This looks
 * at the next few CPUs, and returns one on which it has had to open the event anew, or -1.
 */
int cpu_event_revive(struct cpu_event *event);

void cpu_event_close(struct cpu_event *event);

#endif
