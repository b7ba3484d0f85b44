/* SPDX-License-Identifier: GPL-2.0 */
/* The locks that a task takes with it as it leaves its CPU, and for how long it stays away. */
#ifndef BPF_TRACE_HOLDS_H
#define BPF_TRACE_HOLDS_H

#include "bpf/shared/content_locks.h"
#include "bpf/trace/identity.h"

#define MAX_SIMUL_LWLOCKS 200

HASH_MAP(holds, struct hold_key, struct hold_row, EPOCHS *HOLD_ROWS);

/* Adds the content lock of a pinned buffer, if it is held. Returns the new count. */
__verified_once int content_hold_add(struct held_locks *held, __u64 count, __u64 descriptors,
				     __u64 buffer, __u64 hold)
{
	if (!held || count >= HELD_LWLOCKS || !buffer || !hold)
		return count;
	held->locks[count] = descriptors + (buffer - 1) * settings.buffer_descriptor_size +
			     settings.content_lock_offset;
	return count + 1;
}

static __always_inline __u32 content_holds_read(struct held_locks *held, __u32 count,
						struct task_struct *remote)
{
	__u64 descriptors = 0;

	/* The array is read in halves, because the whole of it does not fit on the stack. */
#pragma unroll
	for (int half = 0; half < 2; half++) {
		struct pinned_buffer pins[PINNED_BUFFERS / 2];

		user_read(pins, sizeof(pins), settings.pinned_buffers + half * sizeof(pins),
			  remote);
		if (!(pins[0].hold | pins[1].hold | pins[2].hold | pins[3].hold))
			continue;
		user_read(&descriptors, sizeof(descriptors), settings.buffer_descriptors_pointer,
			  remote);
#pragma unroll
		for (int i = 0; i < PINNED_BUFFERS / 2; i++)
			count = content_hold_add(held, count, descriptors, pins[i].buffer,
						 pins[i].hold);
	}
	return count;
}

/* Returns how many locks a task holds. There may be more than `held` has room for. */
static __always_inline __u32 holds_read(struct held_locks *held, struct task_struct *remote)
{
	__u32 count = 0;

	if (settings.held_lwlocks)
		user_read(&count, sizeof(count), settings.num_held_lwlocks, remote);
	if (count > MAX_SIMUL_LWLOCKS) {
		lose(LOST_IMPOSSIBLE_VALUES);
		return 0;
	}
	held->lwlocks = count;
	if (count) {
		struct {
			__u64 lock, mode;
		} listed[HELD_LWLOCKS];

		user_read(listed, sizeof(listed), settings.held_lwlocks, remote);
#pragma unroll
		for (int i = 0; i < HELD_LWLOCKS; i++)
			held->locks[i] = listed[i].lock;
	}
	return settings.pinned_buffers ? content_holds_read(held, count, remote) : count;
}

/* Starts an absence in the record of a held LWLock. */
__verified_once int hold_leave(struct hold *hold, bool is_new, __u64 on_since, __u32 why, __u64 now)
{
	if (!hold)
		return 0;
	if (is_new) {
		*hold = (struct hold){ .since = on_since };
	} else {
		__u64 before = hold->state;

		barrier_var(before);
		if (before < HOLDER_RUNNING)
			hold->earlier_ns[before] += hold->woken - hold->off_start;
		hold->earlier_ns[HOLDER_PREEMPTED] += hold->off_end - hold->woken;
	}
	hold->off_start = hold->woken = hold->off_end = now;
	hold->state = why;
	return 0;
}

static __always_inline void carried_lock_describe(struct carried_lock *lock, __u64 address,
						  bool is_lwlock, struct task_struct *remote)
{
	*lock = (struct carried_lock){ .address = address, .tranche = CONTENT_LOCK_TRANCHE };
	if (is_lwlock)
		user_read(&lock->tranche, sizeof(__u16), address, remote);
	if (lock->tranche == settings.buffer_tranche && settings.buffer_descriptor_size)
		user_read(&lock->page, sizeof(lock->page), address - settings.content_lock_offset,
			  remote);
}

/* Notes which locks a task takes with it as it leaves its CPU. */
static __always_inline void holds_leave(struct task_state *state, const struct held_locks *held,
					__u32 count, __u64 on_since, __u64 now,
					struct task_struct *remote)
{
#pragma unroll
	for (__u32 i = 0; i < HELD_LWLOCKS; i++) {
		bool is_new;

		if (i >= count)
			continue;
		is_new = i >= state->held_count || state->held[i].address != held->locks[i];
		if (is_new)
			carried_lock_describe(&state->held[i], held->locks[i], i < held->lwlocks,
					      remote);
		hold_leave(&state->holds[i], is_new, on_since, state->absence, now);
	}
	state->held_count = min(count, HELD_LWLOCKS);
}

/* Until when a task that is back at `now` was in the state that it left in. The rest is preemption.
 */
static __always_inline __u64 absence_state_until(const struct task_state *state, __u64 now)
{
	return state->asleep ? state->woken_at : now;
}

static __always_inline void holds_return(struct task_state *state, __u64 now)
{
#pragma unroll
	for (__u32 i = 0; i < HELD_LWLOCKS; i++) {
		if (i >= state->held_count)
			continue;
		state->holds[i].woken = absence_state_until(state, now);
		state->holds[i].off_end = now;
	}
}

static __always_inline void hold_count(const struct hold_key *key, __u64 ns, __u32 pid)
{
	struct hold_row *row = row_get(&holds, key);

	if (!row) {
		lose(LOST_HOLDER_TABLE);
		return;
	}
	atomic_add(row->ns, ns);
	row->pid = pid;
}

/* Adds time off a CPU to the hold time of each lock that the task has with it. */
__verified_once int holds_count(const struct task_state *state, __u64 ns, __u32 epoch)
{
	struct hold_key key = { .epoch = epoch, .cpu = bpf_get_smp_processor_id() };

	if (!state)
		return 0;
	flag_raise(&control.held[epoch % EPOCHS]);
	key.identity = state->holder;
	key.identity.stack = 0;
	if (state->spinlock) {
		key.lock =
			(struct carried_lock){ .address = state->spinlock, .tranche = NO_TRANCHE };
		hold_count(&key, ns, state->pid);
	}
	for (__u32 i = 0; i < HELD_LWLOCKS && i < state->held_count; i++) {
		key.lock = state->held[i];
		if (key.lock.address)
			hold_count(&key, ns, state->pid);
	}
	return 0;
}

#endif
