/* SPDX-License-Identifier: MIT */
/* Measures what tracing costs: our own CPU time, and that of the probes and hooks. */
#ifndef TRACE_METER_H
#define TRACE_METER_H

#include "pgstall/trace/calibration.h"
#include "pgstall/trace/process_list.h"
#include "pgstall/trace/guard.h"

/* Totals as they stood at the last reading. */
struct cost_meter {
	struct meter_reading programs[METER_COUNT];
	uint64_t own_cpu_ns, server_cpu_ns;
};

/* Everything before this, such as attaching, is left out. */
void meter_reset(struct cost_meter *meter, const struct probes *probes,
		 const struct process_list *process_list);

/* Adds the costs of the `elapsed_ns` since the last reading to `overhead`, and returns them. */
struct guard_sample meter_read(struct cost_meter *meter, const struct probes *probes,
			       const struct calibration *calibration,
			       const struct process_list *process_list, uint64_t elapsed_ns,
			       struct overhead *overhead);

#endif
