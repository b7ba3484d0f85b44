// SPDX-License-Identifier: MIT
/*
 * A program times a few of its own runs. It cannot see the trap that leads to a uprobe, so each
 * hit also gets the cost that calibration found.
 */
#include "pgstall/trace/meter.h"

#include <bpf/bpf.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/trace/drain.h"

/*
 * A program's own clock misses the kernel's way to it, and the caches and predictors that it leaves
 * cold. In the benchmark those cost as much again: docs/figures.md compares the two.
 */
#define UNSEEN_FACTOR 2ULL

/* As a measure of load, one probe on a wait is worth about this many runs of a hook. */
#define HOOKS_PER_TRAP 8

static void programs_read(struct meter_reading totals[METER_COUNT], const struct probes *probes)
{
	size_t cpus = libbpf_num_possible_cpus();
	struct meter_reading *each = xcalloc(cpus, sizeof(*each));

	for (__u32 meter = 0; meter < METER_COUNT; meter++) {
		if (bpf_map_lookup_elem(bpf_map__fd(probes->bpf->maps.meters), &meter, each)) {
			map_failure_note();
			continue;
		}
		totals[meter] = (struct meter_reading){ 0 };
		for (size_t cpu = 0; cpu < cpus; cpu++) {
			totals[meter].runs += each[cpu].runs;
			totals[meter].timed_ns += each[cpu].timed_ns;
		}
	}
	free(each);
}

void meter_reset(struct cost_meter *meter, const struct probes *probes,
		 const struct process_list *process_list)
{
	programs_read(meter->programs, probes);
	meter->own_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	meter->server_cpu_ns = process_list->cpu_ns;
}

/* Probes that race on one CPU can lose an addition, and so set a total back. */
static uint64_t increase(uint64_t before, uint64_t after)
{
	return after - MIN(before, after);
}

struct overhead meter_read(struct cost_meter *meter, const struct probes *probes,
			   const struct calibration *calibration,
			   const struct process_list *process_list, uint64_t elapsed_ns,
			   struct meter_growth growth[METER_COUNT])
{
	struct cost_meter before = *meter;
	struct overhead step = { 0 };

	meter_reset(meter, probes, process_list);
	for (int i = 0; i < METER_COUNT; i++) {
		growth[i].runs = increase(before.programs[i].runs, meter->programs[i].runs);
		growth[i].ns = UNSEEN_FACTOR * RUNS_PER_TIMING *
			       increase(before.programs[i].timed_ns, meter->programs[i].timed_ns);
	}
	for (int i = METER_EMULATED; i <= METER_STEPPED; i++)
		step.costs[COST_WAIT_PROBES] +=
			growth[i].ns + (uint64_t)((double)growth[i].runs * calibration->trap_ns[i]);
	step.costs[COST_HOOKS] = growth[METER_SWITCH].ns + growth[METER_WAKING].ns;
	step.costs[COST_TRACER] = meter->own_cpu_ns - before.own_cpu_ns;
	meter->recent_server_cpu_ns = meter->server_cpu_ns - before.server_cpu_ns;
	/* Any cost at all would be a large share of an idle server. */
	step.base_ns = MAX(meter->recent_server_cpu_ns, elapsed_ns);
	return step;
}

struct guard_sample meter_sum(const struct cost_meter *meter,
			      const struct meter_growth growth[METER_COUNT], uint64_t elapsed_ns,
			      struct overhead *step)
{
	uint64_t traps = growth[METER_EMULATED].runs + growth[METER_STEPPED].runs;
	uint64_t hot_ns = step->costs[COST_HOT_PROBES];

	/* Millions of calls multiply an error in calibration, yet took no more time than there was.
	 */
	step->costs[COST_HOT_PROBES] =
		MIN(hot_ns, increase(overhead_total_ns(step) - hot_ns, step->base_ns));
	return (struct guard_sample){
		.elapsed_ns = elapsed_ns,
		.cost_ns = overhead_total_ns(step),
		.base_ns = step->base_ns,
		.server_cpu_ns = meter->recent_server_cpu_ns,
		.events = HOOKS_PER_TRAP * traps + growth[METER_SWITCH].runs,
	};
}
