/* SPDX-License-Identifier: GPL-2.0 */
/* Counts the runs of each program and times a few, so that the tracer knows what it costs. */
#ifndef BPF_TRACE_METER_H
#define BPF_TRACE_METER_H

#include "bpf/trace/task.h"

/* A run that seems longer was interrupted or preempted, and that time is not ours. */
#define LONGEST_RUN_NS 50000

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, METER_COUNT);
	__type(key, __u32);
	__type(value, struct meter_reading);
} meters SEC(".maps");

static __always_inline struct meter_reading *meter_count(__u32 meter)
{
	struct meter_reading *reading = bpf_map_lookup_elem(&meters, &meter);

	if (reading)
		reading->runs++;
	return reading;
}

/* Returns the time if this run is to be timed, and otherwise 0. */
static __always_inline __u64 meter_start(__u32 meter)
{
	struct meter_reading *reading = meter_count(meter);

	if (!reading || reading->runs < reading->next_timed)
		return 0;
	reading->next_timed = reading->runs + RUNS_PER_TIMING;
	return bpf_ktime_get_ns();
}

/*
 * The same for a hook that cannot afford to touch its meter at every run. It is timed by lot, drawn
 * from a number that changes with each run, and the timed runs stand for the count too.
 */
static __always_inline __u64 meter_draw(__u32 number)
{
	return number * 0x9e3779b9U < ~0U / RUNS_PER_TIMING ? bpf_ktime_get_ns() : 0;
}

__verified_once int meter_add(__u32 meter, __u64 started, __u64 uncounted_runs)
{
	__u64 ns = bpf_ktime_get_ns() - started;
	struct meter_reading *reading = bpf_map_lookup_elem(&meters, &meter);

	if (!reading)
		return 0;
	reading->timed_ns += min(ns, LONGEST_RUN_NS);
	reading->runs += uncounted_runs;
	return 0;
}

static __always_inline int meter_stop(__u32 meter, __u64 started)
{
	if (started)
		meter_add(meter, started, 0);
	return 0;
}

#endif
