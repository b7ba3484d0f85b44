/* SPDX-License-Identifier: MIT */
/* Which perf event counts the cycles in which a core is stalled. */
#ifndef TRACE_ARCH_STALL_EVENT_H
#define TRACE_ARCH_STALL_EVENT_H

/* As in /proc/cpuinfo. */
struct processor {
	char vendor[16];
	unsigned int family, model;
};

struct processor processor_identify(void);

/* A name for event_plan_set(), for the cores that have the PMU `pmu`; NULL if they have none. */
const char *stall_event_name(const struct processor *processor, const char *pmu);

#endif
