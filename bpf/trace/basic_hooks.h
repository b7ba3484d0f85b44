/* SPDX-License-Identifier: GPL-2.0 */
/* The basic tracer's hooks in the scheduler. */
#ifndef BPF_TRACE_BASIC_HOOKS_H
#define BPF_TRACE_BASIC_HOOKS_H

#include "bpf/trace/basic_waits.h"
#include "bpf/trace/meter.h"

/* `back` is when the task got its CPU. */
static __always_inline void basic_arrive(struct basic_task *state, struct basic_room *room,
					 struct task_struct *task, __u64 cut_ns, __u64 back)
{
	basic_cut_keep(state, task, cut_ns, back);
	basic_absence_count(state, task, cut_ns, back);
	state->on_since = back;
	if (state->writers == 1)
		basic_waiter_in(state, room, back);
}

/* The task has run until now, which this returns. */
static __always_inline __u64 basic_depart(struct basic_task *state, struct basic_room *room,
					  struct task_struct *task, __u64 cut_ns)
{
	__u64 now = bpf_ktime_get_ns();

	if (!state->on_since)
		basic_arrive(state, room, task, cut_ns, basic_arrival(state, task, now));
	basic_cut_keep(state, task, cut_ns, now);
	state->cpu_ns += now - earlier_of(state->on_since, now);
	state->on_since = 0;
	state->off_since = now;
	state->runtime = task->se.sum_exec_runtime;
	state->run_delay = task_runqueue_ns(task);
	state->switches++;
	return now;
}

/* The current task has left its CPU. Its registers are in the hooks' room. */
__verified_once int basic_absence_begin(__u32 task_state, __u64 io_signature)
{
	struct basic_task *state = basic_find(task_current_untyped());
	struct basic_room *room = basic_room_of(BASIC_HOOK);

	if (!state || !room)
		return 0;
	state->asleep = task_state != TASK_RUNNING;
	state->event = state->asleep ? basic_event_here(state, room) : 0;
	state->event_known = true;
	basic_io_call_follow(state, io_signature,
			     task_state & TASK_UNINTERRUPTIBLE && state->event &&
				     regs_in_syscall(&room->regs));
	/* Otherwise we have interrupted one of the task's probes. */
	if (state->writers == 1)
		basic_waiter_out(state, room, task_state & TASK_INTERRUPTIBLE, state->off_since);
	return 0;
}

static __always_inline void basic_switch_out(struct basic_task *state, struct basic_room *room,
					     struct task_struct *task, __u32 task_state)
{
	__u64 signature = 0;

	task_registers_read(&room->regs, task);
	if (task_state & TASK_UNINTERRUPTIBLE || state->in_io_call)
		signature = io_call_signature(task, &room->regs);
	basic_write_begin(state);
	basic_depart(state, room, task, READ_ONCE(control.cut_ns));
	basic_absence_begin(task_state, signature);
	basic_write_end(state);
}

static __always_inline void basic_switch_in(struct basic_task *state, struct basic_room *room,
					    struct task_struct *task)
{
	__u64 cut_ns;

	basic_write_begin(state);
	cut_ns = READ_ONCE(control.cut_ns);
	basic_arrive(state, room, task, cut_ns, bpf_ktime_get_ns());
	basic_write_end(state);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(basic_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
	bool leaves = task_is_postmasters(prev), arrives = task_is_postmasters(next);
	struct basic_room *room = leaves || arrives ? basic_room_of(BASIC_HOOK) : NULL;
	struct basic_task *state;
	__u64 started;

	if (!room)
		return 0;
	started = meter_start(METER_SWITCH);
	state = leaves ? basic_followed(prev) : NULL;
	if (state)
		basic_switch_out(state, room, prev, switch_state(ctx, prev));
	state = arrives ? basic_followed(next) : NULL;
	if (state && !state->on_since)
		basic_switch_in(state, room, next);
	return meter_stop(METER_SWITCH, started);
}

/* Tells a post of a waiter's semaphore from a signal or a timer, which end no wait. */
SEC("tp_btf/sched_waking")
int BPF_PROG(basic_waking, struct task_struct *task)
{
	struct basic_task *state = task_is_postmasters(task) ? basic_followed(task) : NULL;
	struct basic_room *room = state ? basic_room_of(BASIC_HOOK) : NULL;
	const struct pt_regs *post, *sleep;
	__u64 started;

	if (!room || !state)
		return 0;
	started = meter_start(METER_WAKING);
	post = &room->regs;
	sleep = &room->others_regs;
	if (task_registers_read(&room->regs, task_current_untyped()) && in_semaphore(post) &&
	    task_registers_read(&room->others_regs, task) &&
	    regs_syscall(post) == regs_syscall(sleep) &&
	    regs_syscall_first_argument(post) == regs_syscall_first_argument(sleep))
		state->posted_at = bpf_ktime_get_ns();
	return meter_stop(METER_WAKING, started);
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(basic_fork, struct task_struct *parent, struct task_struct *child)
{
	if (!task_is_backend(child))
		return 0;
	atomic_add(totals.forks, 1);
	basic_adopt(child, BPF_ANY);
	return 0;
}

/* An interrupt may run basic_waking() meanwhile, which uses other parts of the room. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(basic_exit, struct task_struct *task)
{
	struct basic_task *state = basic_followed(task);
	struct basic_room *room = basic_room_of(BASIC_HOOK);
	struct task_struct *key = task;
	struct task_clocks end;
	__u64 cut_ns;

	if (!room || !state)
		return 0;
	basic_write_begin(state);
	state->exited = true;
	cut_ns = READ_ONCE(control.cut_ns);
	end = basic_mark(state, basic_depart(state, room, task, cut_ns));
	/* A wait that death cuts short still took its time. */
	if (!state->wait.end.alive_ns)
		state->wait.end = end;
	basic_wait_finish(state, room, BASIC_HOOK);
	basic_io_call_count(state, READ_ONCE(control.epoch));
	/* A listing says that it has come before it looks whether the task has gone. */
	if (READ_ONCE(state->counted_cut_ns) != cut_ns)
		basic_cut_count(state, &state->kept);
	end.alive_ns -= state->born;
	basic_clocks_count(state, &state->kept.clocks, &end, READ_ONCE(control.epoch));
	basic_write_end(state);
	bpf_map_delete_elem(&basic_tasks, &key);
	return 0;
}

#endif
