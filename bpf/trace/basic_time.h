/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The basic tracer's account of each process's time. The hooks count what comes after the latest
 * cut, and the listing that made the cut counts what came before it.
 */
#ifndef BPF_TRACE_BASIC_TIME_H
#define BPF_TRACE_BASIC_TIME_H

#include "bpf/trace/basic_task.h"
#include "bpf/trace/cut.h"

/* Which key each shared row of events is for. An insertion is the one atomic claim that we have. */
HASH_MAP(basic_event_keys, __u32, __u64, SHARED_EVENT_ROWS);

__verified_once int basic_event_row_fits(__u64 key, __u32 epoch, __u32 index)
{
	const struct event_row *row = event_row_at(epoch, index);
	const __u64 *owner;

	if (!row || row->key)
		return row && row->key == key;
	if (index >= SHARED_EVENT_ROWS)
		return true;
	bpf_map_update_elem(&basic_event_keys, &index, &key, BPF_NOEXIST);
	owner = bpf_map_lookup_elem(&basic_event_keys, &index);
	return owner && *owner == key;
}

/* The index of a row for the key, or -1. */
__verified_once int basic_event_row_find(__u64 key, __u32 epoch)
{
	__u32 own = SHARED_EVENT_ROWS + bpf_get_smp_processor_id() * CPU_EVENT_ROWS;
	__u32 hash = event_hash(key);

	for (__u32 i = 0; epoch < USE_SHARED_ROWS && i < CPU_EVENT_TRIES; i++)
		if (basic_event_row_fits(key, epoch, own + (hash + i) % CPU_EVENT_ROWS))
			return own + (hash + i) % CPU_EVENT_ROWS;
	for (__u32 i = 0; i < SHARED_EVENT_TRIES; i++)
		if (basic_event_row_fits(key, epoch, (hash + i) % SHARED_EVENT_ROWS))
			return (hash + i) % SHARED_EVENT_ROWS;
	return -1;
}

/* Two CPUs that raise a shared row's maximum at once may leave the smaller of their times. */
static __always_inline void basic_length_add(__u32 buckets[HISTOGRAM_BUCKETS], __u64 *max_ns,
					     __u64 ns)
{
	__u64 bucket = histogram_bucket(ns);

	barrier_var(bucket);
	if (bucket < HISTOGRAM_BUCKETS)
		atomic_add(buckets[bucket], 1);
	if (ns > READ_ONCE(*max_ns))
		WRITE_ONCE(*max_ns, ns);
}

/* As event_add(). */
__verified_once int basic_event_add(__u64 key, __u64 ns, __u64 queued, __u64 whole, __u32 epoch)
{
	struct event_row *row = event_row_at(epoch, basic_event_row_find(key, epoch));

	if (!row) {
		lose(LOST_EVENT_TABLE);
		return 0;
	}
	row->key = key;
	atomic_add(row->ns, ns);
	atomic_add(row->runqueue_ns, queued);
	if (whole)
		basic_length_add(row->buckets, &row->max_ns, whole);
	return 0;
}

static __always_inline __u64 basic_event_key(const struct basic_task *state, __u32 event)
{
	return event | EVENT_ROW_USED | state->auxiliary * EVENT_OF_AUXILIARY;
}

/* When a task that was off a CPU until `back` became runnable. */
static __always_inline __u64 basic_woken_at(const struct basic_task *state,
					    struct task_struct *task, __u64 back)
{
	__u64 delay = task_runqueue_ns(task), off_ns = back - earlier_of(state->off_since, back);

	delay -= earlier_of(state->run_delay, delay);
	return back - (state->asleep ? earlier_of(delay, off_ns) : off_ns);
}

/* When a running task got its CPU, if no hook saw that. Some kernels skip one now and then. */
static __always_inline __u64 basic_arrival(const struct basic_task *state, struct task_struct *task,
					   __u64 now)
{
	__u64 ran_ns = task->se.sum_exec_runtime - state->runtime;

	return later_of(now - earlier_of(ran_ns, now), state->off_since);
}

/*
 * How a task stood at `time`, which is after the last switch that `state` has. If that was off a
 * CPU, the task has stayed away until `back`, and has run since.
 */
static __always_inline void basic_moment_at(struct basic_moment *moment,
					    const struct basic_task *state,
					    struct task_struct *task, __u64 time, __u64 back)
{
	__u64 until = earlier_of(state->on_since ?: back, time);

	*moment = (struct basic_moment){
		.clocks = { .alive_ns = time - earlier_of(state->born, time),
			    .cpu_ns = state->cpu_ns + time - until,
			    .runqueue_ns = state->runqueue_ns },
		.event = state->event,
	};
	if (state->on_since)
		return;
	moment->woken = earlier_of(basic_woken_at(state, task, back), until);
	moment->clocks.runqueue_ns += until - moment->woken;
	moment->asleep_until = until;
	moment->asleep_from = state->asleep ? state->off_since : until;
}

static __always_inline void basic_cut_keep(struct basic_task *state, struct task_struct *task,
					   __u64 cut_ns, __u64 back)
{
	if (state->kept_cut_ns == cut_ns)
		return;
	basic_moment_at(&state->kept, state, task, cut_ns, back);
	state->kept_cut_ns = cut_ns;
}

static __always_inline void basic_clocks_count(const struct basic_task *state,
					       const struct task_clocks *from,
					       const struct task_clocks *to, __u32 epoch)
{
	struct epoch_clocks *sum = &totals.clocks[epoch % EPOCHS];
	__u64 cpu_ns = to->cpu_ns - earlier_of(from->cpu_ns, to->cpu_ns);

	atomic_add(sum->cpu_ns, cpu_ns);
	if (state->auxiliary)
		return;
	atomic_add(sum->backends.cpu_ns, cpu_ns);
	atomic_add(sum->backends.alive_ns, to->alive_ns - earlier_of(from->alive_ns, to->alive_ns));
	atomic_add(sum->backends.runqueue_ns,
		   to->runqueue_ns - earlier_of(from->runqueue_ns, to->runqueue_ns));
}

/* Gives the closing epoch what a task did between the last two cuts. */
static __always_inline void basic_cut_count(const struct basic_task *state,
					    const struct basic_moment *cut)
{
	__u64 from = later_of(cut->asleep_from, state->born + state->counted.alive_ns);

	basic_clocks_count(state, &state->counted, &cut->clocks, closing_epoch());
	if (control.was_armed && from < cut->asleep_until)
		basic_event_add(basic_event_key(state, cut->event), cut->asleep_until - from,
				cut->asleep_until - later_of(cut->woken, from), 0,
				closing_epoch() | USE_SHARED_ROWS);
}

/* Counts an absence that ended at `back`, as far as it came after the cut. */
static __always_inline void basic_absence_count(struct basic_task *state, struct task_struct *task,
						__u64 cut_ns, __u64 back)
{
	__u64 woken = basic_woken_at(state, task, back), whole = back - state->off_since;
	__u64 from = earlier_of(later_of(state->off_since, cut_ns), back);

	state->runqueue_ns += back - woken;
	if (state->in_io_call) {
		state->io_call.ended = back;
		whole = 0;
	}
	if (state->asleep && control.armed)
		basic_event_add(basic_event_key(state, state->event), back - from,
				back - later_of(woken, from), whole, READ_ONCE(control.epoch));
}

/* `epoch` is as for event_add(). */
static __always_inline void basic_io_call_count(struct basic_task *state, __u32 epoch)
{
	const struct io_call *call = &state->io_call;

	if (state->in_io_call && control.armed && call->ended > call->began)
		basic_event_add(basic_event_key(state, call->event), 0, 0,
				call->ended - call->began, epoch);
	state->in_io_call = false;
}

/* As io_call_follow(): the many sleeps of one system call on a file are one wait. */
static __always_inline void basic_io_call_follow(struct basic_task *state, __u64 signature,
						 bool for_io)
{
	if (state->io_call.signature != signature)
		basic_io_call_count(state, READ_ONCE(control.epoch));
	if (!for_io || state->in_io_call)
		return;
	state->io_call = (struct io_call){ signature, state->off_since, 0, state->event };
	state->in_io_call = true;
}

#endif
