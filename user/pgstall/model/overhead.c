// SPDX-License-Identifier: MIT
/* Adds up what tracing cost. */
#include "pgstall/model/overhead.h"

#include <math.h>

const char *const guard_level_names[GUARD_LEVEL_COUNT] = {
	[GUARD_FULL] = "full",
	[GUARD_NO_HOT] = "no_hot",
	[GUARD_NO_DETAIL] = "no_detail",
};

const char *const cost_names[COST_COUNT] = {
	[COST_TRACER] = "tracer",   [COST_WAIT_PROBES] = "wait_probes",
	[COST_HOOKS] = "hooks",	    [COST_HOT_PROBES] = "hot_probes",
	[COST_SAMPLES] = "samples",
};

void overhead_add(struct overhead *to, const struct overhead *from)
{
	for (int i = 0; i < COST_COUNT; i++)
		to->costs[i] += from->costs[i];
	to->base_ns += from->base_ns;
	to->hot_off_ns += from->hot_off_ns;
	to->faults_off_ns += from->faults_off_ns;
	to->detail_off_ns += from->detail_off_ns;
	to->level = from->level;
}

uint64_t overhead_total_ns(const struct overhead *overhead)
{
	uint64_t total = 0;

	for (int i = 0; i < COST_COUNT; i++)
		total += overhead->costs[i];
	return total;
}

double overhead_share(const struct overhead *overhead)
{
	return overhead->base_ns ? (double)overhead_total_ns(overhead) / (double)overhead->base_ns
				 : NAN;
}
