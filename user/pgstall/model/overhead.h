/* SPDX-License-Identifier: MIT */
/* What tracing cost during a snapshot, and what was given up to keep that down. */
#ifndef MODEL_OVERHEAD_H
#define MODEL_OVERHEAD_H

#include <stdint.h>

/* How much the overhead guard has dropped. Each level also drops what the ones before it drop. */
enum guard_level {
	GUARD_FULL,
	GUARD_NO_HOT,
	GUARD_NO_DETAIL, /* no faults in critical sections; in release 0.1, no holders either */
	GUARD_LEVEL_COUNT,
};

enum cost {
	COST_TRACER,	  /* our own process */
	COST_WAIT_PROBES, /* the rest are estimates, and fall on whoever meets the probe */
	COST_HOOKS,	  /* of the scheduler and of page faults */
	COST_HOT_PROBES,
	COST_SAMPLES, /* the profile's interrupts */
	COST_COUNT,
};

extern const char *const guard_level_names[GUARD_LEVEL_COUNT];
extern const char *const cost_names[COST_COUNT];

struct overhead {
	uint64_t costs[COST_COUNT]; /* CPU time, in nanoseconds */
	/* The costs are a share of this: the server's CPU time, or one CPU's if that was more. */
	uint64_t base_ns;
	uint64_t hot_off_ns, faults_off_ns;
	uint64_t detail_off_ns; /* without holders or faults, which only older recordings have */
	enum guard_level level; /* at the end */
};

void overhead_add(struct overhead *to, const struct overhead *from);
uint64_t overhead_total_ns(const struct overhead *overhead);

/* NAN if it was not measured. */
double overhead_share(const struct overhead *overhead);

#endif
