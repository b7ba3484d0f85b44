/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Divides each task's time at the cut between two epochs. A listing makes the cut and then visits
 * the tasks, which on a crowded host can take seconds. So whichever gets to a task first, the
 * listing or a hook, gives the closing epoch exactly what came before the cut.
 */
#ifndef BPF_TRACE_CUT_H
#define BPF_TRACE_CUT_H

#include "bpf/trace/events.h"
#include "bpf/trace/holds.h"

static __always_inline __u32 closing_epoch(void)
{
	return (READ_ONCE(control.epoch) + 1) % EPOCHS;
}

static __always_inline void cut_make(void)
{
	control.was_armed = control.armed;
	control.armed = control.armed_wanted;
	control.cut_wanted = false;
	WRITE_ONCE(control.epoch, closing_epoch());
	/* A hook that sees this time must also see the new epoch: see absence_count(). */
	store_release(control.cut_ns, bpf_ktime_get_ns());
}

/*
 * The clocks, at an earlier time, of a task that has not left a CPU since. It got the one that it
 * has at `on_since`, or that is 0.
 */
static __always_inline void clocks_at(struct task_clocks *clocks, const struct task_state *state,
				      struct task_struct *task, __u64 on_since, __u64 time,
				      __u64 now)
{
	__u64 delay = task_runqueue_ns(task), queued_until = on_since ? on_since : now;

	delay -= earlier_of(delay - earlier_of(state->run_delay, delay),
			    queued_until - earlier_of(time, queued_until));
	clocks->alive_ns = time - earlier_of(state->born, time);
	/* switch_out() releases this after `on_since`, so no spell on a CPU counts twice. */
	clocks->cpu_ns = load_acquire(state->cpu_ns) + time - earlier_of(queued_until, time);
	clocks->runqueue_ns = delay - earlier_of(state->runqueue_before, delay);
}

/* The current task is leaving a CPU for the first time since the cut. */
__verified_once int clocks_keep(struct task_state *state, __u64 cut_ns, __u64 now)
{
	if (!state)
		return 0;
	clocks_at(&state->at_cut, state, bpf_get_current_task_btf(), state->on_since, cut_ns, now);
	/* This vouches for `at_cut`, and is seen before the clocks move on. */
	store_release(state->cut_ns, cut_ns);
	return 0;
}

static __always_inline void clocks_at_cut(struct task_clocks *clocks,
					  const struct task_state *state, struct task_struct *task,
					  __u64 on_since, __u64 now)
{
	__u64 cut_ns = READ_ONCE(control.cut_ns);

	clocks_at(clocks, state, task, on_since, cut_ns, now);
	/* If the clocks just read had moved on, clocks_keep() has run, and its copy shows. */
	barrier_acquire();
	if (load_acquire(state->cut_ns) == cut_ns)
		*clocks = state->at_cut;
}

/* What a clock has gained since it was last claimed. A listing and an exit may claim it at once. */
static __always_inline __u64 clock_claim(__u64 *counted, __u64 value)
{
	if (value <= READ_ONCE(*counted))
		return 0;
	return value - earlier_of(__sync_lock_test_and_set(counted, value), value);
}

__verified_once int clocks_count(struct task_state *state, const struct task_clocks *clocks,
				 __u32 epoch)
{
	struct epoch_clocks *sum = &totals.clocks[epoch % EPOCHS];
	__u64 alive_ns, cpu_ns, runqueue_ns;

	if (!state || !clocks)
		return 0;
	alive_ns = clock_claim(&state->counted.alive_ns, clocks->alive_ns);
	cpu_ns = clock_claim(&state->counted.cpu_ns, clocks->cpu_ns);
	runqueue_ns = clock_claim(&state->counted.runqueue_ns, clocks->runqueue_ns);
	atomic_add(sum->cpu_ns, cpu_ns);
	if (state->auxiliary)
		return 0;
	atomic_add(sum->backends.alive_ns, alive_ns);
	atomic_add(sum->backends.cpu_ns, cpu_ns);
	atomic_add(sum->backends.runqueue_ns, runqueue_ns);
	return 0;
}

/* Gives the closing epoch the task's present absence up to a time, unless it has that already. */
__verified_once int absence_cut(struct task_state *state, __u64 woken, __u64 until)
{
	__u64 from, key;

	if (!state)
		return 0;
	from = READ_ONCE(state->off_since);
	key = state->asleep ? event_key(state, state->event) : 0;
	from = later_of(from, __sync_lock_test_and_set(&state->absent_until, until));
	if (from >= until || !control.was_armed)
		return 0;
	if (key)
		event_add_shared(key, until - from, overlap(from, until, woken, until), 0,
				 closing_epoch());
	if (state->held_count || state->spinlock)
		holds_count(state, until - from, closing_epoch());
	return 0;
}

/* The task has got a CPU. `rows` is 0 or USE_SHARED_ROWS. */
static __always_inline void absence_count(struct task_state *state, __u64 now, __u32 rows)
{
	/* With a new cut and the old epoch, each part of the absence would go to the wrong one. */
	__u64 from = state->off_since, cut_ns = load_acquire(control.cut_ns), whole = now - from;
	__u32 epoch = READ_ONCE(control.epoch);

	if (from < cut_ns) {
		from = earlier_of(cut_ns, now);
		absence_cut(state, state->woken_at, from);
	}
	if (!control.armed)
		return;
	if (state->in_io_call) {
		state->io_call.ended = now;
		whole = 0;
	}
	if (state->asleep)
		event_add(event_key(state, state->event), now - from,
			  now - later_of(state->woken_at, from), whole, epoch | rows);
	if (state->held_count || state->spinlock)
		holds_count(state, now - from, epoch);
}

#endif
