/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Charges the holders of LWLocks, and the leaders of group updates, for the waiting that they
 * cause. Each lock has a count of its sleepers. Whoever wakes one is charged for all of them since
 * the last charge, so the cost grows neither with the sleepers nor with the holders they sit out.
 * User space shares the charges out among the waits as those end.
 */
#ifndef BPF_TRACE_QUEUES_H
#define BPF_TRACE_QUEUES_H

#include "bpf/trace/holds.h"

/* From letting go of a lock to waking a waiter, or from one wake-up to the next, at most. */
#define RELEASE_NS 30000

/* Fixed-point shares: enough for 0.002% and for holds of three days. */
#define SHARE_BITS 16

/*
 * The words change one by one, so a race can put one sleeper into the wrong charge. User space
 * never hands out more than was waited.
 */
struct queue {
	__s64 sleepers;
	__u64 charged_until;
	__u64 late_ns;	 /* the sum of how long after `charged_until` each sleeper came */
	__u64 passed_at; /* when a waiter was woken to take the lock, until one has got a CPU */
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096); /* user space adds what each CPU keeps in reserve */
	__type(key, __u64);
	__type(value, struct queue);
} queues SEC(".maps");

HASH_MAP(charges, struct charge_key, __u64, EPOCHS *CHARGE_ROWS);

/* For when that is full. These keys have a state, but no holder. */
HASH_MAP(state_charges, struct charge_key, __u64, EPOCHS *STATE_CHARGE_ROWS);

/* Waiting that is yet to be charged, as if all the sleepers had come at their mean time. */
struct backlog {
	struct charge_key key;
	__u64 from, to, sleepers;
};

static __always_inline struct queue *queue_find(const struct wait *wait)
{
	__u64 id = queue_of(&wait->key);

	return bpf_map_lookup_elem(&queues, &id);
}

__verified_once int queue_join(struct wait *wait, __u64 now)
{
	struct queue *queue;
	__u64 id;

	if (!wait || wait->in_queue)
		return 0;
	id = queue_of(&wait->key);
	queue = id ? row_get(&queues, &id) : NULL;
	if (!queue)
		return 0;
	wait->in_queue = true;
	if (__sync_fetch_and_add(&queue->sleepers, 1) > 0) {
		atomic_add(queue->late_ns, now - earlier_of(READ_ONCE(queue->charged_until), now));
		return 0;
	}
	WRITE_ONCE(queue->charged_until, now);
	WRITE_ONCE(queue->late_ns, 0);
	return 0;
}

static __always_inline void queue_leave(struct queue *queue, struct wait *wait)
{
	/* A queue that was evicted and made again has not counted this sleeper. */
	if (wait->in_queue && queue && __sync_fetch_and_add(&queue->sleepers, -1) <= 0)
		atomic_add(queue->sleepers, 1);
	wait->in_queue = false;
}

static __always_inline bool backlog_take(struct backlog *backlog, struct queue *queue,
					 const struct wait *wait, __u64 now)
{
	__s64 sleepers = READ_ONCE(queue->sleepers);

	if (sleepers <= 0)
		return false;
	backlog->from = __sync_lock_test_and_set(&queue->charged_until, now);
	if (READ_ONCE(queue->late_ns))
		backlog->from += __sync_lock_test_and_set(&queue->late_ns, 0) / (__u64)sleepers;
	backlog->to = now;
	backlog->sleepers = sleepers;
	backlog->key.queue = queue_of(&wait->key);
	backlog->key.tranche = wait->key.tranche;
	backlog->key.epoch = READ_ONCE(control.epoch);
	return backlog->from < now;
}

__verified_once int charge_add(const struct backlog *backlog, __u32 state, __u64 ns)
{
	struct charge_key key;
	__u64 *total;

	if (!backlog)
		return 0;
	key = backlog->key;
	key.blamed.state = state;
	flag_raise(&control.charged[key.epoch % EPOCHS]);
	total = row_get(&charges, &key);
	if (!total) {
		lose(LOST_HOLDER_TABLE);
		key.blamed = (struct blamed_holder){ .state = state };
		total = row_get(&state_charges, &key);
	}
	if (total)
		atomic_add(*total, ns * backlog->sleepers);
	return 0;
}

/* Charges a holder for the part of a backlog that its hold covers. */
__verified_once int hold_charge(const struct hold *hold, const struct backlog *backlog)
{
	__u64 from, to, off, queued, early, running;

	if (!hold || !backlog)
		return 0;
	to = backlog->to;
	from = earlier_of(later_of(backlog->from, hold->since), to);
	off = overlap(from, to, hold->off_start, hold->woken);
	queued = overlap(from, to, hold->woken, hold->off_end);
	running = to - from - off - queued;
	if (off)
		charge_add(backlog, hold->state, off);
	if (queued)
		charge_add(backlog, HOLDER_PREEMPTED, queued);

	/* Absences before the latest are known only as sums, and are shared out evenly. */
	early = overlap(from, to, hold->since, hold->off_start);
	for (__u32 state = 0; early && state < HOLDER_RUNNING; state++) {
		__u64 ns = hold->earlier_ns[state];

		if (!ns)
			continue;
		ns = ns * ((early << SHARE_BITS) / (hold->off_start - hold->since)) >> SHARE_BITS;
		charge_add(backlog, state, ns);
		running -= ns;
	}
	if ((__s64)running > 0)
		charge_add(backlog, HOLDER_RUNNING, running);
	return 0;
}

/*
 * The hold of a waker that did not have the lock on its list when it last left a CPU. It covers
 * only the time since then, so that the waker's own waiting is not holding. But a waker that has
 * only just come back was interrupted in its release, most often by the first waiter that it woke.
 * A group's leader that has was waiting for the lock on behalf of the group.
 */
static __always_inline const struct hold *hold_infer(struct task_state *waker,
						     const struct wait *wait, __u64 now)
{
	struct hold *hold = &waker->new_hold;
	bool led = wait->key.kind > WAIT_LWLOCK;

	*hold = (struct hold){ .since = waker->on_since ? waker->on_since : now };
	if (now - hold->since > RELEASE_NS || waker->absence >= HOLDER_RUNNING ||
	    (waker->absence == HOLDER_SLEEPING && !led &&
	     (!waker->event || waker->event != settings.sleeps.spin_delay_event)))
		return hold;
	hold->off_end = hold->since;
	hold->since = waker->earlier_arrival;
	hold->off_start = waker->off_since;
	hold->woken = absence_state_until(waker, hold->off_end);
	hold->state = waker->absence;
	return hold;
}

/* The current task, `waker`, has posted the semaphore of the task whose wait that is. */
__verified_once int queue_wake(struct task_state *waker, struct wait *wait, __u64 now)
{
	struct queue *queue = wait ? queue_find(wait) : NULL;
	struct backlog backlog = {};
	bool is_owed;

	if (!queue)
		return 0;
	is_owed = backlog_take(&backlog, queue, wait, now);
	queue_leave(queue, wait);
	if (wait->key.kind == WAIT_LWLOCK && wait->mode != MODE_UNTIL_FREE && !queue->passed_at)
		queue->passed_at = now;
	if (!waker || !is_owed)
		return 0;
	backlog.key.blamed.pid = waker->pid;
	backlog.key.blamed.inner_pid = waker->inner_pid;
	if (settings.backend_entry_pointer || settings.stacks)
		identity_read_holder(waker, &backlog.key.blamed.identity);
#pragma unroll
	for (__u32 i = 0; i < HELD_LWLOCKS; i++) {
		if (i < waker->held_count && waker->held[i].address == backlog.key.queue) {
			waker->held[i].address = 0;
			return hold_charge(&waker->holds[i], &backlog);
		}
	}
	return hold_charge(hold_infer(waker, wait, now), &backlog);
}

/*
 * A waiter that was woken to take the lock has got a CPU. PostgreSQL wakes nobody else until then,
 * so the others have been waiting for this task as for a holder that was preempted.
 */
__verified_once int queue_arrive(struct task_state *state, __u64 now)
{
	struct backlog backlog = {};
	struct queue *queue;
	__u64 passed_at;

	if (!state)
		return 0;
	queue = queue_find(&state->wait);
	if (!queue)
		return 0;
	/* A post that came while the task was still leaving its CPU has not taken it out. */
	queue_leave(queue, &state->wait);
	passed_at = READ_ONCE(queue->passed_at);
	if (!passed_at || passed_at > state->wait.woken_at || state->wait.mode == MODE_UNTIL_FREE)
		return 0;
	WRITE_ONCE(queue->passed_at, 0);
	if (!backlog_take(&backlog, queue, &state->wait, now))
		return 0;
	backlog.key.blamed.pid = state->pid;
	backlog.key.blamed.inner_pid = state->inner_pid;
	backlog.key.blamed.identity = state->wait.key.identity;
	return charge_add(&backlog, HOLDER_PREEMPTED,
			  overlap(backlog.from, now, state->wait.woken_at, now));
}

#endif
