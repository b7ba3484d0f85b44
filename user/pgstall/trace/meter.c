// SPDX-License-Identifier: MIT
/*
 * A program times a few of its own runs. It cannot see the trap that leads to a uprobe, so each
 * hit also gets the cost that calibration found.
 */
#include "pgstall/trace/meter.h"

#include <bpf/bpf.h>

#include "base/alloc.h"
#include "base/util.h"

/*
 * A program's own clock misses the kernel's way to it, and the caches and predictors that it leaves
 * cold. In the benchmark those cost as much again: docs/overhead.md compares the two.
 */
#define UNSEEN_FACTOR 2ULL

/* As a measure of load, one probe on a wait is worth about this many runs of a hook. */
#define HOOKS_PER_TRAP 8

static void programs_read(struct meter_reading totals[METER_COUNT], const struct probes *probes)
{
	size_t cpus = libbpf_num_possible_cpus();
	struct meter_reading *each = xcalloc(cpus, sizeof(*each));

	for (__u32 meter = 0; meter < METER_COUNT; meter++) {
		if (bpf_map_lookup_elem(bpf_map__fd(probes->bpf->maps.meters), &meter, each))
			continue;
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
static uint64_t growth(uint64_t before, uint64_t after)
{
	return after - MIN(before, after);
}

struct guard_sample meter_read(struct cost_meter *meter, const struct probes *probes,
			       const struct calibration *calibration,
			       const struct process_list *process_list, uint64_t elapsed_ns,
			       struct overhead *overhead)
{
	struct guard_sample sample = { .elapsed_ns = elapsed_ns };
	struct overhead step = { .level = overhead->level };
	struct cost_meter before = *meter;
	uint64_t hot_ns;

	meter_reset(meter, probes, process_list);
	for (int i = 0; i < METER_COUNT; i++) {
		uint64_t runs = growth(before.programs[i].runs, meter->programs[i].runs);
		uint64_t ns = UNSEEN_FACTOR * RUNS_PER_TIMING *
			      growth(before.programs[i].timed_ns, meter->programs[i].timed_ns);

		if (i >= METER_HOT) {
			step.costs[COST_HOT_PROBES] +=
				(uint64_t)((double)runs * calibration->hot[i - METER_HOT].whole_ns);
		} else if (i <= METER_STEPPED) {
			step.costs[COST_WAIT_PROBES] +=
				ns + (uint64_t)((double)runs * calibration->trap_ns[i]);
			sample.events += HOOKS_PER_TRAP * runs;
		} else {
			step.costs[COST_HOOKS] += ns;
			/* The other hooks go with detail. */
			sample.events += i == METER_SWITCH ? runs : 0;
		}
	}
	step.costs[COST_TRACER] = meter->own_cpu_ns - before.own_cpu_ns;
	sample.server_cpu_ns = meter->server_cpu_ns - before.server_cpu_ns;
	/* Any cost at all would be a large share of an idle server. */
	sample.base_ns = step.base_ns = MAX(sample.server_cpu_ns, elapsed_ns);
	/* Millions of calls multiply an error in calibration, but cannot take more than there was.
	 */
	hot_ns = step.costs[COST_HOT_PROBES];
	step.costs[COST_HOT_PROBES] =
		MIN(hot_ns, growth(overhead_total_ns(&step) - hot_ns, step.base_ns));
	sample.cost_ns = overhead_total_ns(&step);
	overhead_add(overhead, &step);
	return sample;
}
