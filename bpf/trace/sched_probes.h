/* SPDX-License-Identifier: GPL-2.0 */
/* Follows the server's tasks through the scheduler and through page faults. */
#ifndef BPF_TRACE_SCHED_PROBES_H
#define BPF_TRACE_SCHED_PROBES_H

#include "bpf/lib/sched.h"
#include "bpf/trace/cut.h"
#include "bpf/trace/meter.h"
#include "bpf/trace/sleeps.h"

/* The scheduler's clock drifts far more slowly than a task switches. */
#define SWITCHES_PER_CLOCK_CHECK 16

/* Ends a page fault, and with it the absence of a holder that took it. */
static __always_inline void fault_end(struct task_state *state)
{
	if (state->fault_start) {
		__u64 now = bpf_ktime_get_ns();

		/* The guard may have taken off the hook for its end, and put it back since. */
		if (state->fault_start >= READ_ONCE(control.faults_since))
			fault_record(state, now);
		absence_close(state, now, now);
	}
	state->fault_ip = state->fault_start = 0;
}

/*
 * Most switches come while a backend talks to its client, which it does with no lock held. Not
 * reading its list of locks then halves the cost of this hook.
 */
static __always_inline bool talks_to_client(const struct task_state *state,
					    const struct pt_regs *regs)
{
	long call = regs_syscall(regs);

	return state->event == PG_WAIT_CLIENT_READ || call == SYS_SENDTO || call == SYS_RECVFROM;
}

/* The current task is leaving the CPU that it got at `on_since`. */
__verified_once int holder_switch_out(struct task_state *state, __u32 task_state, __u64 on_since)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 lock = 0;
	__u32 count;

	if (!state)
		return 0;
	/* Only a page fault makes a task sleep outside a system call. */
	state->absence = absence_reason(task, task_state, !regs_in_syscall(task_regs(task)));
	state->earlier_arrival = on_since;
	count = holds_read(&state->found, NULL);
	holds_leave(state, &state->found, count, on_since, state->off_since, NULL);
	/* No spinlock is held across a sleep on a semaphore, or the post that ends one. */
	if (!state->spinlock && !in_semaphore(task_regs(task)))
		lock = spinlock_held_here(state);
	if ((count || lock) && (settings.backend_entry_pointer || settings.stacks))
		identity_read_holder(state, &state->holder);
	if (lock)
		absence_open(state, lock, state->absence, state->off_since);
	return 0;
}

/* `delay` is the task's task_runqueue_ns(), and `rows` is 0 or USE_SHARED_ROWS. */
static __always_inline void switch_in(struct task_state *state, __u64 delay, __u64 now, __u32 rows)
{
	WRITE_ONCE(state->on_since, now);
	state->woken_at = task_woken_at(state, delay, now);
	absence_count(state, now, rows);
	if (state->held_count)
		holds_return(state, now);
	if (state->spinlock && !state->fault_start)
		absence_close(state, absence_state_until(state, now), now);
	if (state->wait.ticket && !state->in_probe)
		wait_switch_in(state, now);
	if (state->metered && settings.counters)
		task_meter(state, -1);
}

/* Some kernels run no hook for a switch away from certain tasks, or when another holds a lock. */
__verified_once int switch_in_recover(struct task_state *state)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 now = bpf_ktime_get_ns(), arrived;

	if (!state)
		return 0;
	arrived = task_arrival(state, task, now);
	if (!arrived) {
		lose(LOST_SWITCHES);
		state->asleep = false;
		if (state->wait.by_scheduler && !state->wait.end.ns) {
			state->wait.ticket = 0;
			queue_leave(queue_find(&state->wait), &state->wait);
		}
	}
	switch_in(state, task_runqueue_ns_at(task, 0), arrived ? arrived : now, USE_SHARED_ROWS);
	state->counter_failures += state->metered;
	return 0;
}

static __always_inline bool event_is_lock_wait(__u32 event)
{
	return event &&
	       (sleep_kind_of(event) != NOT_A_SLEEP || event == settings.sleeps.spin_delay_event);
}

/* The current task is leaving its CPU, and has an uncounted wait or may be beginning one. */
__verified_once int waiter_switch_out(struct task_state *state, __u32 task_state, __u64 now)
{
	const struct pt_regs *regs = task_regs(bpf_get_current_task_btf());
	bool sleeps = task_state & TASK_INTERRUPTIBLE;

	if (!state)
		return 0;
	if (state->wait.ticket && state->wait.key.kind <= WAIT_SPIN_LOOP)
		spin_switch_out(state, regs, task_state, now);
	sleep_switch_out(state, regs, sleeps && in_semaphore(regs), now);
	if (sleeps && !state->wait.ticket && in_pg_usleep(regs))
		unprobed_spin_open(state, now);
	return 0;
}

static __always_inline void switch_out(struct task_state *state, struct task_struct *task,
				       __u32 task_state, __u64 now)
{
	const struct pt_regs *regs = task_regs(task);
	__u64 on_since, cut_ns = READ_ONCE(control.cut_ns);
	const struct wait *wait = &state->wait;
	bool for_io, is_plain;

	if (!state->on_since)
		switch_in_recover(state);
	else if (state->switches % SWITCHES_PER_CLOCK_CHECK == 1)
		scheduler_clock_learn(task, state->on_since);
	if (state->off_since < cut_ns && cut_ns <= now)
		clocks_keep(state, cut_ns, now);
	on_since = earlier_of(state->on_since, now);
	state->off_since = now;
	state->asleep = task_state != TASK_RUNNING;
	state->event = state->asleep ? sleep_event(state, regs) : 0;
	state->switches++;
	/*
	 * A listing trusts the fields above once it sees 0 here. The total grows only after that,
	 * so that task_cpu_ns() never counts this spell twice.
	 */
	store_release(state->on_since, 0);
	store_release(state->cpu_ns, state->cpu_ns + now - on_since);
	if (bpf_core_field_exists(task->sched_info))
		state->run_delay = task->sched_info.run_delay;

	for_io = task_state & TASK_UNINTERRUPTIBLE && state->event && regs_in_syscall(regs);
	if (for_io || state->in_io_call)
		io_call_follow(state, for_io, now);
	is_plain = talks_to_client(state, regs);
	if (!state->in_probe && (wait->ticket || (!is_plain && event_is_lock_wait(state->event))))
		waiter_switch_out(state, task_state, now);
	/* A fault that ends in a signal has no end event. */
	if (state->fault_ip && state->fault_ip != REGS_IP(regs))
		fault_end(state);
	if (is_plain) {
		state->held_count = 0;
		state->absence = HOLDER_UNKNOWN;
	} else {
		holder_switch_out(state, task_state, on_since);
	}
	state->metered =
		(wait->ticket || !is_plain) && settings.counters &&
		((wait->ticket && !wait->off_cpu_only) || state->hot_depth || state->in_probe);
	if (state->metered && settings.counters)
		task_meter(state, 1);
}

static __always_inline struct task_state *task_followed(struct task_struct *task)
{
	struct task_state *state = task_find(task);

	return state && load_acquire(state->born) && !state->exited ? state : NULL;
}

/*
 * From Linux 7.0 the hooks on fork and exit can be preempted, and the kernel then skips them for
 * other tasks on that CPU. A task's first and last switches show it. The next listing adopts one
 * whose fork was missed.
 */
static __always_inline void fork_check(struct task_struct *task)
{
	if (!control.armed || task->nvcsw || task->nivcsw || task->pid != task->tgid)
		return;
	atomic_add(totals.forks, 1);
	lose(LOST_TASK_STATE);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(sched_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
	bool leaves = task_is_postmasters(prev), arrives = task_is_postmasters(next);
	struct task_state *out, *in;
	__u64 started, now, delay;

	scheduler_clock_seed(prev);
	if (!leaves && !arrives)
		return 0;
	delay = task_runqueue_ns_at(next, runqueue_clock(next, true));
	started = meter_draw(prev->nvcsw + prev->nivcsw);
	out = leaves ? task_followed(prev) : NULL;
	if (out && task_sched_state(prev) == TASK_DEAD && !out->calibrating)
		lose(LOST_TASK_STATE);
	in = arrives ? task_followed(next) : NULL;
	if (arrives && !in)
		fork_check(next);
	now = bpf_ktime_get_ns();
	if (out)
		switch_out(out, prev, switch_state(ctx, prev), now);
	if (in)
		switch_in(in, delay, now, 0);
	return started ? meter_add(METER_SWITCH, started, RUNS_PER_TIMING) : 0;
}

/* `post` has the registers of the current task, which is in a call on a semaphore. */
static __always_inline void semaphore_post(struct task_struct *task, const struct pt_regs *post)
{
	struct task_state *state = task_find(task), *waker;
	const struct pt_regs *sleep = task_regs(task);
	struct wait *wait;
	bool is_asleep;

	/* A timer or a signal can wake a waiter too, from any task's context. */
	if (!state || regs_syscall(post) != regs_syscall(sleep) ||
	    regs_syscall_first_argument(post) != regs_syscall_first_argument(sleep))
		return;
	wait = &state->wait;
	is_asleep = wait_is_sleep(wait) && !wait->end.ns;
	if (is_asleep && sleep_is_queued(state))
		return;
	state->posted_at = bpf_ktime_get_ns();
	if (!is_asleep || !wait->in_queue)
		return;
	waker = task_find(bpf_get_current_task_btf());
	if (waker && !waker->on_since)
		switch_in_recover(waker);
	queue_wake(waker, wait, state->posted_at);
}

/* The waker is tested first, because it is in this CPU's cache and the woken task is not. */
SEC("tp_btf/sched_waking")
int BPF_PROG(sched_waking, struct task_struct *task)
{
	struct task_struct *current = bpf_get_current_task_btf();
	const struct pt_regs *post;
	__u64 started;

	if (!task_is_postmasters(current))
		return 0;
	post = task_regs(current);
	if (!in_semaphore(post))
		return 0;
	started = meter_draw(task->nvcsw + task->pid);
	semaphore_post(task, post);
	return started ? meter_add(METER_WAKING, started, RUNS_PER_TIMING) : 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(sched_fork, struct task_struct *parent, struct task_struct *child)
{
	/* If there is no memory for its state, fork_check() counts it. */
	if (task_is_backend(child) && task_adopt(child))
		atomic_add(totals.forks, 1);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(sched_exit, struct task_struct *task)
{
	struct task_state *state = task_find(task);
	struct task_clocks clocks;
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
	io_call_count(state, USE_SHARED_ROWS);
	clocks_at_cut(&clocks, state, task, state->on_since, now);
	clocks_count(state, &clocks, closing_epoch());
	clocks_at(&clocks, state, task, state->on_since, now, now);
	clocks_count(state, &clocks, READ_ONCE(control.epoch));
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
		identity_read_holder(state, &state->holder);
		absence_open(state, lock, HOLDER_FAULTING, state->fault_start);
	}
}

SEC(USER_FAULT_SECTION)
int fault_start(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_state *state;
	__u64 started;

	if (!task_is_postmasters(task))
		return 0;
	started = meter_start(METER_FAULT);
	state = task_find(task);
	if (state)
		fault_begin(state, task_regs(task));
	return meter_stop(METER_FAULT, started);
}

/* The kernel counts a fault as minor or major when it has been served. */
SEC("perf_event")
int fault_served(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_state *state;
	__u64 started;

	if (!task_is_postmasters(task))
		return 0;
	started = meter_start(METER_FAULT);
	state = task_find(task);
	if (state)
		fault_end(state);
	return meter_stop(METER_FAULT, started);
}

#endif
