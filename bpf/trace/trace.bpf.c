// SPDX-License-Identifier: GPL-2.0
/* The tracer's BPF object. Each header is one group of programs, or what they have in common. */
#include "bpf/trace/process_list.h"
#include "bpf/trace/basic_hooks.h"
#include "bpf/trace/basic_listing.h"
#include "bpf/trace/basic_spins.h"
#include "bpf/trace/hot_probes.h"
#include "bpf/trace/profile.h"
#include "bpf/trace/sched_probes.h"
#include "bpf/trace/spin_probes.h"

char LICENSE[] SEC("license") = "GPL";

static __always_inline void wait_probe_run(struct pt_regs *regs)
{
	const struct point_setting *point = probe_setting(regs);
	struct task_state *state = point->role == BARE_TRAP ? NULL : probe_enter();

	if (!state)
		return;
	if (point->role == SEMAPHORE_WAIT)
		sleep_probe(state, regs);
	else if (point->role == SPIN_ENTRY)
		spin_entry(state, regs, point);
	else if (point->role == SPIN_ATTEMPT)
		spin_attempt(state, regs, point);
	else
		spin_sleep(state, regs, point);
	probe_leave(state);
}

/* One program for all of these, so that what they share is verified and attached once. */
SEC("uprobe")
int wait_probe(struct pt_regs *regs)
{
	__u64 started = meter_start(probe_setting(regs)->meter);

	wait_probe_run(regs);
	/* A run's time is the same on either kind of instruction, so one meter takes all of it. */
	return meter_stop(METER_EMULATED, started);
}

struct grace_token {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} grace_token SEC(".maps");

/* Nothing reads this. An update of a map of maps returns only when every running program has. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, struct grace_token);
} grace SEC(".maps");
