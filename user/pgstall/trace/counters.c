// SPDX-License-Identifier: MIT
/* Chooses and opens the perf counters. */
#include "pgstall/trace/counters.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/trace/event.h"

/* Cycles in which nothing executed, as Intel's generations and then other processors name them. */
static const char *const stall_events[] = {
	"CYCLE_ACTIVITY:STALLS_TOTAL",
	"CYCLE_ACTIVITY:CYCLES_NO_EXECUTE",
	"stalled-cycles-backend",
	"DE_NO_DISPATCH_PER_SLOT:BACKEND_STALLS:c=1",
};

int event_open(struct perf_event_attr *attr, int cpu)
{
	attr->size = sizeof(*attr);
	return (int)syscall(SYS_perf_event_open, attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static void fds_close(int *fds, int cpus)
{
	for (int cpu = 0; fds && cpu < cpus; cpu++)
		if (fds[cpu] >= 0)
			close(fds[cpu]);
	free(fds);
}

/* NULL, with errno set, if it opens on no CPU. Reads on one where it does not are counted lost. */
static int *fds_open(struct perf_event_attr *attr, int cpus)
{
	int *fds = xcalloc(cpus, sizeof(*fds)), opened = 0, first_errno = 0;

	for (int cpu = 0; cpu < cpus; cpu++) {
		fds[cpu] = event_open(attr, cpu);
		opened += fds[cpu] >= 0;
		if (fds[cpu] < 0 && !first_errno)
			first_errno = errno;
	}
	if (opened)
		return fds;
	free(fds);
	errno = first_errno;
	return NULL;
}

/* The kernel's own events accept exclude_kernel, and then either ignore it or count nothing. */
static bool event_tells_modes(const struct perf_event_attr *attr)
{
	if (attr->type == PERF_TYPE_SOFTWARE)
		return attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
		       attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
		       attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ;
	return attr->type != PERF_TYPE_TRACEPOINT;
}

/* In user mode alone if it can, which leaves the probes' own work out. */
static int counter_open(struct counters *counters, enum counter counter, const char *name,
			struct conditions *conditions, struct error *error)
{
	struct counter_source *source = &conditions->counters[counter];
	struct perf_event_attr attr;

	if (event_parse(name, EVENT_SOURCES, &attr, error))
		return -1;
	attr.pinned = counters->pinned;
	attr.exclude_guest = attr.exclude_host = 0;
	attr.exclude_kernel = attr.exclude_hv = !attr.exclude_user && event_tells_modes(&attr);
	counters->fds[counter] = fds_open(&attr, counters->cpus);
	if (!counters->fds[counter] && attr.exclude_kernel) {
		attr.exclude_kernel = attr.exclude_hv = 0;
		counters->fds[counter] = fds_open(&attr, counters->cpus);
	}
	if (!counters->fds[counter])
		return error_set(
			error, "this machine cannot count \"%s\" (%s); try task-clock or msr/tsc/",
			name, strerror(errno));
	snprintf(source->name, sizeof(source->name), "%s", name);
	source->user_only = attr.exclude_kernel;
	return 0;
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

static bool host_has_pmu(int cpus)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_HARDWARE,
					.config = PERF_COUNT_HW_CPU_CYCLES };
	int *fds = fds_open(&attr, cpus);
	bool found = fds;

	fds_close(fds, cpus);
	return found;
}

int counters_open(struct counters *counters, const char *const names[COUNTER_COUNT],
		  struct conditions *conditions, struct error *error)
{
	struct error ignored;
	bool pmu;

	*counters = (struct counters){ .cpus = MAX(libbpf_num_possible_cpus(), 1),
				       .pinned = !kernel_reads_counter_times() };
	for (int i = 0; i < COUNTER_COUNT; i++)
		if (names[i] && counter_open(counters, i, names[i], conditions, error))
			return -1;
	pmu = host_has_pmu(counters->cpus);
	if (pmu && !counters->fds[COUNTER_CYCLES])
		counter_open(counters, COUNTER_CYCLES, "cycles", conditions, &ignored);
	for (size_t i = 0; pmu && i < ARRAY_SIZE(stall_events) && !counters->fds[COUNTER_STALLED];
	     i++)
		counter_open(counters, COUNTER_STALLED, stall_events[i], conditions, &ignored);
	if (!counters->fds[COUNTER_STALLED])
		conditions_lack(
			conditions, "stalled cycles",
			pmu ? "this processor has no stall event that pgstall knows; name one with --stall-event"
			    : "this machine has no PMU; a virtual machine needs one passed through");
	return 0;
}

void counters_close(struct counters *counters)
{
	for (int i = 0; i < COUNTER_COUNT; i++)
		fds_close(counters->fds[i], counters->cpus);
	*counters = (struct counters){ 0 };
}
