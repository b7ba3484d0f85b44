// SPDX-License-Identifier: MIT
/*
 * On a kernel that can run only the basic tracer, turns off what that lacks and says so. It comes
 * first, so that the other sources find the options as they will be.
 */
#include <bpf/bpf.h>
#include <stdio.h>

#include "base/util.h"
#include "kernel/features.h"
#include "pgstall/trace/fallbacks.h"
#include "pgstall/trace/source.h"

static void lack(struct conditions *conditions, const char *what)
{
	char reason[sizeof(conditions->unavailable->reason)];
	uint32_t lacking = kernel_lacks(KERNEL_FULL_TRACER);

	snprintf(reason, sizeof(reason), "the kernel lacks %s",
		 kernel_feature_describe(__builtin_ctz(lacking))->name);
	conditions_lack(conditions, what, reason);
}

static void counters_forgo(struct trace *trace)
{
	int cpus = trace->counters.cpus;
	bool any = false;

	for (int i = 0; i < COUNTER_COUNT; i++) {
		any |= trace->counters.fds[i] != NULL;
		trace->conditions.counters[i] = (struct counter_source){ 0 };
	}
	counters_close(&trace->counters);
	trace->counters.cpus = cpus;
	if (any)
		lack(&trace->conditions, "perf counters");
}

static bool basic_probe(struct trace *trace, void *state)
{
	struct conditions *conditions = &trace->conditions;

	if (!tracer_is_basic())
		return false;
	conditions->basic_tracer = true;
	lack(conditions, "holders");
	lack(conditions, "lock tags");
	lack(conditions, "page faults with a spinlock held");
	if (trace->options.sample_hz >= 0)
		lack(conditions, "the profile and hold times");
	if (conditions->hot != HOT_OFF)
		lack(conditions, "LWLock acquisitions and hash lookups");
	if (conditions->waits == WAITS_EXACT)
		lack(conditions, "--waits exact");
	if (conditions->by == BY_CALLER)
		lack(conditions, "callers");
	counters_forgo(trace);
	trace->options.sample_hz = -1;
	conditions->hot = HOT_OFF;
	conditions->waits = WAITS_SLEEPS;
	return true;
}

/* The probes have no cookies, and know each other by address. All lie in one segment of code. */
static int basic_start(struct trace *trace, void *state, struct error *error)
{
	const struct uprobe_set *set = &trace->probes.server.waits;
	int result = 0;

	for (size_t i = 0; i < set->count && !result; i++) {
		__u64 address = set->witness.address + set->offsets[i] - set->offsets[0];
		__u32 index = set->cookies[i];

		result = bpf_map_update_elem(bpf_map__fd(trace->probes.bpf->maps.basic_points),
					     &address, &index, BPF_ANY);
	}
	return result ? error_bpf(error, "load the BPF programs", result) : 0;
}

static void basic_collect(struct trace *trace, void *state, const struct epoch *epoch)
{
	struct snapshot *snapshot = epoch->snapshot;
	struct lock_row *row;

	snapshot->overhead.detail_off_ns = snapshot->length_ns;
	for_each_row(row, snapshot->locks)
		row->waits.unexamined_ns = row->waits.wait_ns - row->waits.runqueue_ns;
}

const struct source basic_source = {
	.name = "basic",
	.probe = basic_probe,
	.start = basic_start,
	.collect = basic_collect,
};
