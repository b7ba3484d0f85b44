/* SPDX-License-Identifier: GPL-2.0 */
/* The basic tracer's visit to every process of the server. */
#ifndef BPF_TRACE_BASIC_LISTING_H
#define BPF_TRACE_BASIC_LISTING_H

#include "bpf/trace/basic_waits.h"
#include "bpf/trace/process_list.h"

/* A hook or a probe takes microseconds, and so does this many tries. */
#define BASIC_COPY_TRIES 256

/* Only one listing runs at a time. */
static struct task_struct *basic_visited;
static struct basic_task basic_copy;
static struct basic_moment basic_cut;

/* Keeps the listing's earlier stores ahead of its later loads, as any locked instruction does. */
static __always_inline void basic_listing_fence(struct basic_task *state)
{
	atomic_add(state->fences, 1);
	barrier_compiler();
}

/* Copies the visited task's entry as it is between two runs of its hooks and probes. */
__verified_once int basic_copy_take(void)
{
	struct basic_task *state = basic_find(basic_visited);

	for (int tries = 0; state && tries < BASIC_COPY_TRIES; tries++) {
		__u64 writes = READ_ONCE(state->writes);

		bpf_probe_read_kernel(&basic_copy, sizeof(basic_copy), state);
		if (!(basic_copy.writers | READ_ONCE(state->writers) |
		      (READ_ONCE(state->writes) ^ writes)))
			return true;
	}
	return false;
}

/* Learns what a task sleeps for, if it has done so since before we followed it. */
static __always_inline void basic_sleeper_adopt(struct basic_task *state, struct task_struct *task)
{
	__u32 event = wait_event_read(task);

	if (lent_deferred_pid == state->pid || READ_ONCE(state->writes))
		return;
	state->event = event;
	state->event_known = true;
	if (sleep_kind_of(event) == NOT_A_SLEEP)
		return;
	basic_sleep_reset(&state->wait, event);
	state->wait.lower_bound = true;
	WRITE_ONCE(state->wait.begin.alive_ns, state->off_since);
	/* If the task woke meanwhile, no switch will come to end this wait. */
	basic_listing_fence(state);
	if (READ_ONCE(state->writers) || READ_ONCE(state->writes))
		state->wait.begin.alive_ns = 0;
}

/* Reports the wait in the copy as open, or counts it if the trace is over and it has an end. */
__verified_once int basic_wait_report(__u64 back, __u64 now)
{
	struct basic_room *room = basic_room_of(BASIC_LISTING);
	struct basic_wait *wait = &basic_copy.wait;

	if (!room || !wait->begin.alive_ns)
		return 0;
	if (!wait->end.alive_ns && back < now && wait->key.kind != WAIT_S_LOCK)
		wait->end = basic_mark(&basic_copy, back);
	if (!wait->end.alive_ns) {
		basic_wait_clip(wait);
		process_entry.wait = wait->key;
		process_entry.wait_ns = now - earlier_of(wait->begin.alive_ns, now);
		process_entry.lower_bound = wait->lower_bound;
		process_entry.sleeps = wait->sleeps;
	} else if (basic_has_ended() && control.was_armed) {
		bpf_probe_read_kernel(&room->wait, sizeof(room->wait), wait);
		basic_wait_count(BASIC_LISTING, basic_copy.pid, closing_epoch());
	}
	return 0;
}

static __always_inline void basic_entry_fill(struct process_entry *entry,
					     const struct basic_task *copy,
					     struct task_struct *task, __u64 back, __u64 now)
{
	basic_moment_at(&basic_cut, copy, task, now, back);
	*entry = (struct process_entry){
		.pid = copy->pid,
		.inner_pid = copy->inner_pid,
		.alive_ns = basic_cut.clocks.alive_ns,
		.cpu_ns = basic_cut.clocks.cpu_ns,
		.runqueue_ns = basic_cut.clocks.runqueue_ns,
		.off_ns = now - earlier_of(copy->off_since, now),
		.auxiliary = copy->auxiliary,
		.asleep = task_sched_state(task) != TASK_RUNNING && !task_on_cpu(task),
	};
	if (!copy->asleep || copy->on_since || back < now)
		return;
	entry->in_event = true;
	entry->event = copy->event;
	entry->event_ns = copy->in_io_call ? now - copy->io_call.began : entry->off_ns;
}

static __always_inline struct basic_task *basic_visit(struct task_struct *task)
{
	struct basic_task *state;

	if (!task_is_backend(task) || task->flags & PF_EXITING)
		return NULL;
	state = basic_find(task) ?: basic_adopt(task, BPF_NOEXIST);
	if (!state || !READ_ONCE(state->born))
		return NULL;
	if (auxiliaries_found && !bpf_map_delete_elem(&auxiliaries, &state->pid))
		state->auxiliary = true;
	return state;
}

SEC("iter/task")
int basic_list(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task, *reader = task_current_untyped();
	struct basic_task *state, *copy = &basic_copy;
	__u64 now, back;
	bool is_uncut;

	if (control.cut_wanted) {
		if (!basic_began_ns)
			basic_began_ns = bpf_ktime_get_ns();
		cut_make();
	}
	if (!task_is_process(task))
		return 0;
	if (!control.postmaster) {
		kernel_stack_measure();
		tracer_level = BPF_CORE_READ(reader, thread_pid, level);
		if (task_pid(task) == settings.postmaster)
			control.postmaster = (__u64)task;
		return 0;
	}
	state = basic_visit(task);
	if (!state)
		return 0;
	if (state->asleep && !state->event_known)
		basic_sleeper_adopt(state, task);
	is_uncut = state->counted_cut_ns != control.cut_ns;
	WRITE_ONCE(state->counted_cut_ns, control.cut_ns);
	basic_listing_fence(state);
	basic_visited = task;
	/* A preempted probe can keep a writer for long. Then only the wait may be torn. */
	if (!basic_copy_take())
		copy->wait.begin.alive_ns = 0;
	if (copy->exited)
		return 0;
	back = now = bpf_ktime_get_ns();
	if (!copy->on_since && task_on_cpu(task) && task_sched_state(task) == TASK_RUNNING &&
	    READ_ONCE(state->writes) == copy->writes)
		back = basic_arrival(copy, task, now);
	if (is_uncut) {
		if (copy->kept_cut_ns != control.cut_ns)
			basic_moment_at(&copy->kept, copy, task, control.cut_ns, back);
		basic_cut_count(copy, &copy->kept);
		state->counted = copy->kept.clocks;
	}
	basic_entry_fill(&process_entry, copy, task, back, now);
	basic_wait_report(back, now);
	bpf_seq_write(context->meta->seq, &process_entry, sizeof(process_entry));
	return 0;
}

#endif
