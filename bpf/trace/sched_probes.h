/* SPDX-License-Identifier: GPL-2.0 */
/* Follows the server's tasks through the scheduler and through page faults. */
#ifndef BPF_TRACE_SCHED_PROBES_H
#define BPF_TRACE_SCHED_PROBES_H

#include "bpf/lib/sched.h"
#include "bpf/trace/meter.h"
#include "bpf/trace/sleeps.h"

/* The scheduler's clock drifts far more slowly than a task switches. */
#define SWITCHES_PER_CLOCK_CHECK 16

/* Ends a page fault, and with it the absence of a holder that took it. */
static __always_inline void fault_end(struct task_state *state)
{
	if (state->fault_start) {
		__u64 now = bpf_ktime_get_ns();

		/* While holders were ignored, the hook for a fault's end may have been off. */
		if (state->fault_start >= READ_ONCE(control.detail_since))
			fault_record(state, now);
		absence_close(state, now, now);
	}
	state->fault_ip = state->fault_start = 0;
}

/*
 * Most switches come while a backend talks to its client, which it does with no lock held. Not
 * reading its memory then halves the cost of this hook.
 */
static __always_inline bool talks_to_client(struct task_state *state, const struct pt_regs *regs)
{
	long call = regs_syscall(regs);

	if (call != SYS_EPOLL_WAIT)
		return call == SYS_SENDTO || call == SYS_RECVFROM;
	if (!state->client_fd && wait_event_read(NULL) == PG_WAIT_CLIENT_READ)
		state->client_fd = regs_syscall_first_argument(regs);
	return regs_syscall_first_argument(regs) == state->client_fd;
}

static __always_inline void holder_switch_out(struct task_state *state, struct task_struct *task,
					      __u32 task_state, __u64 on_since, __u64 now)
{
	const struct pt_regs *regs = task_regs(task);
	enum holder_state why;
	struct held_locks *held = &state->found;
	__u64 lock = 0;
	__u32 count;

	/* A fault that ends in a signal has no end event. */
	if (state->fault_ip && state->fault_ip != REGS_IP(regs))
		fault_end(state);
	if (control.holders_ignored || talks_to_client(state, regs)) {
		state->held_count = 0;
		return;
	}
	count = holds_read(held, NULL);
	if (!state->spinlock)
		lock = spinlock_held_here(state);
	if (count || lock) {
		why = absence_reason(task, task_state, state->fault_ip);
		state->woken_at = 0;
		if (count)
			holds_leave(state, held, count, on_since, why, now);
		if (lock)
			absence_open(state, lock, why, now, true);
	}
	state->held_count = count;
}

static __always_inline void holder_switch_in(struct task_state *state, __u64 now)
{
	__u64 woken;

	if (!state->held_count && !state->spinlock)
		return;
	woken = state->woken_at ? earlier_of(state->woken_at, now) : now;
	if (state->held_count)
		holds_return(state, woken, now);
	if (state->spinlock && !state->fault_start)
		absence_close(state, woken, now);
}

static __always_inline void switch_in(struct task_state *state, __u64 now)
{
	WRITE_ONCE(state->on_since, now);
	holder_switch_in(state, now);
	if (state->wait.ticket && !state->in_probe)
		wait_switch_in(state, now);
	if (state->metered)
		task_meter(state, -1);
}

/* Some kernels run no hook for a switch away from certain tasks, or when another holds a lock. */
__verified_once int switch_in_recover(struct task_state *state)
{
	__u64 now = bpf_ktime_get_ns(), arrived;

	if (!state)
		return 0;
	arrived = task_arrival(state, bpf_get_current_task_btf(), now);
	if (!arrived) {
		lose(LOST_SWITCHES);
		if (state->wait.by_scheduler && !state->wait.end.ns)
			state->wait.ticket = 0;
	}
	switch_in(state, arrived ? arrived : now);
	state->counter_failures += state->metered;
	return 0;
}

static __always_inline void switch_out(struct task_state *state, struct task_struct *task,
				       __u32 task_state, __u64 now)
{
	const struct pt_regs *regs = task_regs(task);
	struct wait *wait = &state->wait;
	bool sleeps = task_state & TASK_INTERRUPTIBLE;
	__u64 on_since;

	if (!state->on_since)
		switch_in_recover(state);
	else if (state->switches % SWITCHES_PER_CLOCK_CHECK == 1)
		scheduler_clock_learn(task, state->on_since);
	on_since = earlier_of(state->on_since, now);
	WRITE_ONCE(state->on_since, 0);
	store_release(state->cpu_ns, state->cpu_ns + now - on_since);
	state->off_since = now;
	state->switches++;
	if (!state->in_probe) {
		if (wait->ticket && wait->key.kind <= WAIT_SPIN_LOOP)
			spin_switch_out(state, regs, task_state, now);
		sleep_switch_out(state, regs, sleeps && in_semaphore(regs), now);
		if (sleeps && !wait->ticket && in_pg_usleep(regs))
			unprobed_spin_open(state, now);
	}
	holder_switch_out(state, task, task_state, on_since, now);
	if (settings.counters) {
		state->metered = (wait->ticket && !wait->off_cpu_only) || state->hot_depth ||
				 state->in_probe;
		if (state->metered)
			task_meter(state, 1);
	}
}

SEC("tp_btf/sched_switch")
int BPF_PROG(sched_switch, bool preempt, struct task_struct *prev, struct task_struct *next,
	     unsigned int prev_state)
{
	__u64 started = meter_start(METER_SWITCH), now = 0;
	struct task_state *out = task_find(prev), *in = task_find(next);

	scheduler_clock_seed(prev);
	/* A task preempted in the kernel may have set a sleeping state that it has not entered. */
	if (out && load_acquire(out->born) && !out->exited) {
		now = bpf_ktime_get_ns();
		switch_out(out, prev, preempt ? TASK_RUNNING : prev_state, now);
	}
	if (in && load_acquire(in->born))
		switch_in(in, now ? now : bpf_ktime_get_ns());
	return meter_stop(METER_SWITCH, started);
}

/* A timer or a signal can wake a waiter too, from any task's context. */
static __always_inline bool posts_semaphore(struct task_struct *waker, struct task_struct *waiter)
{
	const struct pt_regs *post = task_regs(waker), *wait = task_regs(waiter);

	return in_semaphore(post) && regs_syscall(post) == regs_syscall(wait) &&
	       regs_syscall_first_argument(post) == regs_syscall_first_argument(wait);
}

static __always_inline void task_waking(struct task_struct *task)
{
	struct task_state *state = task_find(task), *waker;
	struct task_struct *current;
	struct wait *wait;
	bool waiting;
	__u64 now;

	if (!state || state->on_since)
		return;
	wait = &state->wait;
	waiting = wait_is_sleep(wait) && !wait->end.ns;
	if (!waiting && !state->held_count && !state->spinlock)
		return;
	now = bpf_ktime_get_ns();
	state->woken_at = now;
	current = bpf_get_current_task_btf();
	if (!waiting)
		return;
	wait->woken_in_vain = !posts_semaphore(current, task) || sleep_is_queued(state);
	if (wait->woken_in_vain)
		return;
	wait->woken_at = now;
	if (control.holders_ignored)
		return;
	waker = task_find(current);
	if (!waker || !wait->key.address)
		return;
	if (!waker->on_since)
		switch_in_recover(waker);
	lwlock_hand_over(waker, wait, now);
	history_blame(history_find(wait->key.address), wait, now);
}

SEC("tp_btf/sched_waking")
int BPF_PROG(sched_waking, struct task_struct *task)
{
	__u64 started = meter_start(METER_WAKING);

	task_waking(task);
	return meter_stop(METER_WAKING, started);
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(sched_fork, struct task_struct *parent, struct task_struct *child)
{
	if (task_is_backend(child) && !task_adopt(child))
		lose(LOST_TASK_STATE);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(sched_exit, struct task_struct *task)
{
	struct task_state *state = task_find(task);
	__u64 now;

	if (!state || state->calibrating)
		return 0;
	if (!state->on_since)
		switch_in_recover(state);
	state->exited = true;
	/* A wait that death cuts short still took its time. */
	if (!state->wait.end.ns)
		mark_take(state, &state->wait.end);
	if (control.armed)
		wait_finish(state);
	now = bpf_ktime_get_ns();
	if (state->spinlock)
		absence_close(state, now, now);
	if (control.private_mappings)
		bpf_map_delete_elem(&private_mappings, &state->pid);
	atomic_add(totals.exited_cpu_ns, task_cpu_ns(state, now));
	if (state->auxiliary)
		return 0;
	atomic_add(totals.exited_alive_ns, now - state->born);
	atomic_add(totals.exited_backend_cpu_ns, task_cpu_ns(state, now));
	atomic_add(totals.exited_runqueue_ns, task_runqueue_since(state, task));
	return 0;
}

static __always_inline void fault_begin(struct task_state *state, const struct pt_regs *regs)
{
	__u64 lock;

	if (!state->on_since)
		switch_in_recover(state);
	fault_end(state);
	state->fault_ip = REGS_IP(regs);
	lock = spinlock_held_here(state);
	if (lock) {
		state->fault_start = bpf_ktime_get_ns();
		absence_open(state, lock, HOLDER_FAULTING, state->fault_start, true);
	}
}

SEC(USER_FAULT_SECTION)
int BPF_PROG(fault_start, unsigned long address, struct pt_regs *regs)
{
	__u64 started = meter_start(METER_FAULT);
	struct task_state *state = task_find(bpf_get_current_task_btf());

	if (state && !control.holders_ignored)
		fault_begin(state, regs);
	return meter_stop(METER_FAULT, started);
}

/* The kernel counts a fault as minor or major when it has been served. */
SEC("perf_event")
int fault_served(void *context)
{
	__u64 started = meter_start(METER_FAULT);
	struct task_state *state = task_find(bpf_get_current_task_btf());

	if (state)
		fault_end(state);
	return meter_stop(METER_FAULT, started);
}

#endif
