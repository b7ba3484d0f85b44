// SPDX-License-Identifier: MIT
/* Chooses and opens the perf counters. */
#include "pgstall/trace/counters.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/arch/cpu.h"
#include "base/util.h"
#include "pgstall/trace/arch/stall_event.h"

/* The kernel's own events accept exclude_kernel, and then either ignore it or count nothing. */
static bool event_tells_modes(const struct perf_event_attr *attr)
{
	if (attr->type == PERF_TYPE_SOFTWARE)
		return attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
		       attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
		       attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ;
	return attr->type != PERF_TYPE_TRACEPOINT;
}

/* Returns as cpu_event_open() does. User mode alone, if that can be had, leaves the probes out. */
static int counter_open(struct counters *counters, enum counter counter, struct event_plan *plan,
			struct counter_source *source)
{
	struct cpu_event *event = &counters->events[counter];
	int refused;

	source->user_only = false;
	for_each_core_kind(kind, plan)
	{
		struct perf_event_attr *attr = &kind->attr;

		attr->pinned = counters->pinned;
		attr->exclude_guest = attr->exclude_host = 0;
		attr->exclude_kernel = attr->exclude_hv =
			!attr->exclude_user && event_tells_modes(attr);
		source->user_only |= kind->has_event && attr->exclude_kernel;
	}
	refused = cpu_event_open(event, plan);
	if (refused < 0 && source->user_only) {
		for_each_core_kind(kind, plan) kind->attr.exclude_kernel = kind->attr.exclude_hv =
			0;
		source->user_only = false;
		refused = cpu_event_open(event, plan);
	}
	counters->fds[counter] = event->fds;
	return refused;
}

static int named_counter_open(struct counters *counters, enum counter counter, const char *name,
			      struct conditions *conditions, struct error *error)
{
	struct counter_source *source = &conditions->counters[counter];
	struct event_plan plan;
	bool parsed = false;
	int refused;

	event_plan_init(&plan, EVENT_SOURCES);
	for_each_core_kind(kind, &plan) parsed |= !event_plan_set(&plan, kind, name, error);
	if (!parsed)
		return -1;
	refused = counter_open(counters, counter, &plan, source);
	if (refused < 0)
		return error_set(
			error, "this machine cannot count \"%s\" (%s); try task-clock or msr/tsc/",
			name, strerror(errno));
	snprintf(source->name, sizeof(source->name), "%s", name);
	if (refused)
		conditions_lack(conditions, "counts on some CPUs",
				"their kind of core does not have every event that was named");
	return 0;
}

/* A count that fails on one kind of core would cost the waits there their other counts too. */
static void stall_counter_open(struct counters *counters, struct counter_source *source)
{
	struct processor processor = processor_identify();
	const char *name = NULL;
	struct event_plan plan;
	struct error ignored;

	event_plan_init(&plan, EVENT_SOURCES);
	for_each_core_kind(kind, &plan)
	{
		name = stall_event_name(&processor, kind->pmu);
		if (!name || event_plan_set(&plan, kind, name, &ignored))
			return;
	}
	if (!counter_open(counters, COUNTER_STALLED, &plan, source)) {
		snprintf(source->name, sizeof(source->name), "%s",
			 plan.kind_count > 1 ? "one for each kind of core" : name);
		return;
	}
	cpu_event_close(&counters->events[COUNTER_STALLED]);
	counters->fds[COUNTER_STALLED] = NULL;
	*source = (struct counter_source){ 0 };
}

/* Some stable releases of Linux 6.12 offer bpf_perf_event_read_value() to no program. */
static bool kernel_reads_counter_times(void)
{
	int map = bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, NULL, sizeof(int), sizeof(int), 1,
				 NULL);
	const int size = sizeof(struct bpf_perf_event_value);
	const struct bpf_insn call[] = {
		{ .code = BPF_LD | BPF_DW, .dst_reg = 1, .src_reg = BPF_PSEUDO_MAP_FD, .imm = map },
		{ 0 },
		{ .code = BPF_ALU64 | BPF_MOV, .dst_reg = 2 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = 3, .src_reg = 10 },
		{ .code = BPF_ALU64 | BPF_ADD, .dst_reg = 3, .imm = -size },
		{ .code = BPF_ALU64 | BPF_MOV, .dst_reg = 4, .imm = size },
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_perf_event_read_value },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	int program =
		bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", call, ARRAY_SIZE(call), NULL);

	if (program >= 0)
		close(program);
	if (map >= 0)
		close(map);
	return program >= 0;
}

static bool host_has_pmu(void)
{
	struct event_plan plan;
	struct cpu_event event;
	struct error ignored;
	bool found;

	event_plan_init(&plan, EVENT_SOURCES);
	for_each_core_kind(kind, &plan)
	{
		event_plan_set(&plan, kind, "cycles", &ignored);
		kind->attr.disabled = true;
	}
	found = cpu_event_open(&event, &plan) >= 0;
	cpu_event_close(&event);
	return found;
}

int counters_open(struct counters *counters, const char *const names[COUNTER_COUNT],
		  struct conditions *conditions, struct error *error)
{
	bool pmu = host_has_pmu();
	struct error ignored;

	*counters = (struct counters){ .cpus = MAX(libbpf_num_possible_cpus(), 1),
				       .pinned = !kernel_reads_counter_times() };
	for (int i = 0; i < COUNTER_COUNT; i++)
		if (names[i] && named_counter_open(counters, i, names[i], conditions, error))
			return -1;
	if (pmu && !counters->fds[COUNTER_CYCLES])
		named_counter_open(counters, COUNTER_CYCLES, "cycles", conditions, &ignored);
	if (pmu && !counters->fds[COUNTER_STALLED])
		stall_counter_open(counters, &conditions->counters[COUNTER_STALLED]);
	if (!CPU_TICKS_ARE_CYCLES && !counters->fds[COUNTER_CYCLES])
		conditions_lack(
			conditions, "cycles",
			"only a PMU counts them on this processor; a virtual machine needs one passed through");
	if (!counters->fds[COUNTER_STALLED])
		conditions_lack(
			conditions, "stalled cycles",
			pmu ? "this processor has no stall event that pgstall knows; name one with --stall-event"
			    : "this machine has no PMU; a virtual machine needs one passed through");
	return 0;
}

void counters_revive(struct counters *counters, int map_fd)
{
	for (int i = 0; i < COUNTER_COUNT; i++) {
		int cpu = cpu_event_revive(&counters->events[i]), index = i * counters->cpus + cpu;

		if (cpu >= 0)
			bpf_map_update_elem(map_fd, &index, &counters->fds[i][cpu], BPF_ANY);
	}
}

void counters_close(struct counters *counters)
{
	for (int i = 0; i < COUNTER_COUNT; i++)
		cpu_event_close(&counters->events[i]);
	*counters = (struct counters){ 0 };
}
