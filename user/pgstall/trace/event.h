/* SPDX-License-Identifier: MIT */
/* Turns the name of a perf event into its description for the kernel, for each kind of core. */
#ifndef TRACE_EVENT_H
#define TRACE_EVENT_H

#include <linux/perf_event.h>
#include <sched.h>
#include <stdint.h>

#include "base/error.h"

#define EVENT_SOURCES "/sys/bus/event_source/devices"

#define MAX_CORE_KINDS 4

/* The CPUs that share a PMU. A hybrid processor has several kinds, and any other has one. */
struct core_kind {
	char pmu[64]; /* "cpu" where there is only one kind */
	uint32_t type;
	cpu_set_t cpus;
	bool has_event;
	struct perf_event_attr attr;
};

struct event_plan {
	const char *sources;
	struct core_kind kinds[MAX_CORE_KINDS];
	size_t kind_count;
};

/* A name that libpfm4 knows, or "pmu/name/" or "pmu/term=value,.../" as under `sources`. */
int event_parse(const char *name, const char *sources, struct perf_event_attr *attr,
		struct error *error);

/* Finds the kinds of core under `sources`, which must outlive the plan. None has an event yet. */
void event_plan_init(struct event_plan *plan, const char *sources);

/* Gives one kind of core its event. "cpu/.../" stands for that kind's own PMU. */
int event_plan_set(struct event_plan *plan, struct core_kind *kind, const char *name,
		   struct error *error);

/* NULL if the CPU has no event. */
const struct perf_event_attr *event_plan_for(const struct event_plan *plan, int cpu);

/* NOLINTBEGIN(bugprone-macro-parentheses): `kind` is a name being declared. */
#define for_each_core_kind(kind, plan)                                                             \
	for (struct core_kind *kind = (plan)->kinds; (kind) < (plan)->kinds + (plan)->kind_count;  \
	     (kind)++)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
