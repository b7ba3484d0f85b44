// SPDX-License-Identifier: MIT
/* Merges the activity of two stretches of time. */
#include "pgstall/model/activity.h"

void activity_add(struct activity *to, const struct activity *from)
{
	to->cpu_ns += from->cpu_ns;
	to->runqueue_ns += from->runqueue_ns;
	for (int i = 0; i < ASLEEP_COUNT; i++)
		to->sleeps[i] += from->sleeps[i];
	for (int i = 0; i < TALLY_COUNT; i++)
		to->tallies[i] += from->tallies[i];
	for (int i = 0; i < GAUGE_COUNT; i++)
		if (from->gauges[i])
			to->gauges[i] = from->gauges[i];
}
