/* SPDX-License-Identifier: MIT */
/* Measures what tracing costs: our own CPU time, and that of the probes and hooks. */
#ifndef TRACE_METER_H
#define TRACE_METER_H

#include "pgstall/trace/calibration.h"
#include "pgstall/trace/guard.h"
#include "pgstall/trace/process_list.h"

/* Totals as they stood at the last reading. */
struct cost_meter {
	struct meter_reading programs[METER_COUNT];
	uint64_t own_cpu_ns, server_cpu_ns;
	uint64_t recent_server_cpu_ns; /* between that reading and the one before */
};

/* What one meter's programs did between two readings. */
struct meter_growth {
	uint64_t runs, ns;
};

/* Everything before this, such as attaching, is left out. */
void meter_reset(struct cost_meter *meter, const struct probes *probes,
		 const struct process_list *process_list);

/*
 * Returns what the tracer's process, the probes on waits and the scheduler hooks have cost in the
 * `elapsed_ns` since the last reading. `growth` lets the sources add the cost of their own
 * programs.
 */
struct overhead meter_read(struct cost_meter *meter, const struct probes *probes,
			   const struct calibration *calibration,
			   const struct process_list *process_list, uint64_t elapsed_ns,
			   struct meter_growth growth[METER_COUNT]);

/* Once they have: bounds the estimates in `step`, and sums it up for the guard. */
struct guard_sample meter_sum(const struct cost_meter *meter,
			      const struct meter_growth growth[METER_COUNT], uint64_t elapsed_ns,
			      struct overhead *step);

#endif
