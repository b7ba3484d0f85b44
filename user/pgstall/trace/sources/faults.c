// SPDX-License-Identifier: MIT
/* Page faults that backends take while they hold a spinlock. */
#include <errno.h>
#include <unistd.h>

#include "base/util.h"
#include "pgstall/server/symbols/lock_names.h"
#include "pgstall/trace/drain.h"

static int attach_to_faults(struct probes *probes, struct bpf_program *program, __u64 event,
			    struct attachments *hooks)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE, .config = event, .sample_period = 1, .exclude_kernel = 1
	};
	int result = 0;

	for (__u32 cpu = 0; cpu < probes->bpf->rodata->settings.cpus && !result; cpu++) {
		int fd = event_open(&attr, (int)cpu);

		if (fd < 0 && errno == ENODEV)
			continue;
		if (fd < 0)
			return -errno;
		result = attachments_add(hooks, bpf_program__attach_perf_event(program, fd));
		if (result)
			close(fd);
	}
	return result;
}

static int faults_attach(struct trace *trace, void *hooks, struct error *error)
{
	struct probes *probes = &trace->probes;
	struct bpf_program *start = probes->bpf->progs.fault_start,
			   *end = probes->bpf->progs.fault_served;
	/* The kernel counts a fault as minor or major once it has served it. */
	int result = attach_to_faults(probes, end, PERF_COUNT_SW_PAGE_FAULTS_MIN, hooks);

	if (!result)
		result = attach_to_faults(probes, end, PERF_COUNT_SW_PAGE_FAULTS_MAJ, hooks);
	probes->control->faults_since = clock_ns(CLOCK_MONOTONIC);
	if (!result && bpf_program__type(start) == BPF_PROG_TYPE_PERF_EVENT)
		result = attach_to_faults(probes, start, PERF_COUNT_SW_PAGE_FAULTS, hooks);
	else if (!result)
		result = attachments_add(hooks, bpf_program__attach(start));
	return result ? error_bpf(error, "attach the probes", result) : 0;
}

static void faults_detach(struct trace *trace, void *hooks)
{
	attachments_close(hooks);
}

/* Attachments are closed much faster together than one set after another. */
static void faults_stop(struct trace *trace, void *hooks)
{
	attachments_move(&trace->probes.attachments, hooks);
}

static bool take_fault(void *context, const void *raw_key, const void *value)
{
	const struct drain *drain = context;
	const struct fault_key *key = raw_key;
	const struct fault_row *row = value;
	struct section_fault_row *sum;
	struct lock_key name;

	if (key->epoch != drain->epoch->number)
		return false;
	name_address(drain->trace->server, LOCK_SPINLOCK, key->address, (pid_t)row->pid, &name);
	sum = snapshot_fault(drain->epoch->snapshot, &name);
	sum->faults += row->faults;
	sum->time_ns += row->time_ns;
	return true;
}

static void faults_collect(struct trace *trace, void *hooks, const struct epoch *epoch)
{
	struct trace_bpf *bpf = trace->probes.bpf;

	if (flag_take(&trace->probes.control->faulted[epoch->number]))
		map_drain(bpf->maps.faults, take_fault, &(struct drain){ trace, epoch });
}

static void faults_cost(const struct trace *trace, void *state,
			const struct meter_growth growth[METER_COUNT], struct overhead *overhead)
{
	overhead->costs[COST_HOOKS] += growth[METER_FAULT].ns;
}

const struct source faults_source = {
	.name = "faults",
	.needs_full_tracer = true,
	.size = sizeof(struct attachments),
	.dropped_at = GUARD_NO_DETAIL,
	.start = faults_attach,
	.collect = faults_collect,
	.cost = faults_cost,
	.pause = faults_detach,
	.resume = faults_attach,
	.stop = faults_stop,
};
