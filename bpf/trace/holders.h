/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Splits waits among holders. Holders write what they did into the lock's history, and each waiter
 * takes its share from there, so a holder's cost does not grow with the number of waiters.
 */
#ifndef BPF_TRACE_HOLDERS_H
#define BPF_TRACE_HOLDERS_H

#include "bpf/shared/content_locks.h"
#include "bpf/trace/identity.h"

#define MAX_SIMUL_LWLOCKS 200

#define HISTORY_LENGTH 8
#define STILL_HELD (~0ULL)
#define BEING_WRITTEN 1

/* One release wakes its waiters a few microseconds apart. */
#define ONE_RELEASE_NS 50000

/* Fixed-point shares: enough for 0.002% and for holds of three days. */
#define SHARE_BITS 16

/*
 * A period's `end` guards the rest of it. A writer exchanges it for BEING_WRITTEN and releases it
 * last. A reader acquires it first, and discards its copy if `end` has changed since.
 */
struct history {
	__u64 handed_over_at;
	__u64 forgotten_until;
	struct hold_period hold_periods[HISTORY_LENGTH];
};

_Static_assert(sizeof(struct history) <= sizeof(zeroes), "new rows are copied from zeroes");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096); /* user space adds what each CPU keeps in reserve */
	__type(key, __u64);
	__type(value, struct history);
} histories SEC(".maps");

HASH_MAP(faults, struct fault_key, struct fault_row, EPOCHS *FAULT_ROWS);

/* Copies the key to the stack: Linux 6.1 refuses one behind a global function's pointer. */
static __always_inline struct history *history_find(__u64 lock)
{
	return bpf_map_lookup_elem(&histories, &lock);
}

/* A history with gaps would make an absent holder look like a running one. */
static __always_inline bool wait_is_examined(const struct wait *wait)
{
	return wait->begin.ns >= READ_ONCE(control.detail_since);
}

/* The smaller of two times, without the branch that would multiply the verifier's paths. */
static __always_inline __u64 earlier_of(__u64 a, __u64 b)
{
	__u64 a_first = (__s64)((a >> 1) - (b >> 1)) >> 63;

	barrier_var(a_first);
	return b ^ ((a ^ b) & a_first);
}

static __always_inline __u64 later_of(__u64 a, __u64 b)
{
	return a ^ b ^ earlier_of(a, b);
}

static __always_inline __u64 overlap(__u64 from, __u64 to, __u64 start, __u64 end)
{
	__u64 first = later_of(from, start), last = earlier_of(to, end);

	return last - earlier_of(first, last);
}

/*
 * How much a period can matter to a waiter. A spinlock's waiters read the history at each sleep, so
 * the newest periods count most. An LWLock's waiters read it once, perhaps after hundreds of brief
 * holds, so the periods that are longest for their age count most.
 */
static __always_inline __u64 hold_period_worth(const struct hold_period *hold_period, __u64 now,
					       bool spinlock)
{
	if (spinlock)
		return hold_period->end;
	return ((hold_period->end - hold_period->start) << SHARE_BITS) /
	       (now - hold_period->start + 1);
}

__verified_once int history_add(struct history *history, const struct hold_period *hold_period,
				bool spinlock)
{
	__u64 least = STILL_HELD, victim = 0, end;
	struct hold_period *slot;

	if (!history || !hold_period)
		return 0;
	for (__u64 i = 0; i < HISTORY_LENGTH; i++) {
		__u64 worth =
			hold_period_worth(&history->hold_periods[i], hold_period->end, spinlock);

		/* The low bits carry the index, so that the minimum needs no branch. */
		least = earlier_of(least, (earlier_of(worth, 1ULL << 59) * HISTORY_LENGTH + i) * 2);
	}
	victim = least / 2 % HISTORY_LENGTH;
	barrier_var(victim);
	slot = &history->hold_periods[victim % HISTORY_LENGTH];
	end = READ_ONCE(slot->end);
	if (end == BEING_WRITTEN || end == STILL_HELD ||
	    __sync_val_compare_and_swap(&slot->end, end, BEING_WRITTEN) != end) {
		lose(LOST_HOLDER_TABLE);
		return 0;
	}
	history->forgotten_until = later_of(history->forgotten_until, end);
	slot->start = hold_period->start;
	slot->hold = hold_period->hold;
	store_release(slot->end, hold_period->end);
	return 0;
}

/* A wait with more holders than it has room for keeps the largest; the rest become unknown. */
__verified_once int blame_add(struct wait *wait, const struct blamed_holder *blamed, __u32 state,
			      __u64 ns)
{
	__u64 least = STILL_HELD, victim = WAIT_BLAMES;
	struct blame *blame;

	if (!wait || !blamed || !ns)
		return 0;
	for (__u64 i = 0; i < WAIT_BLAMES; i++) {
		blame = &wait->blames[i];
		if (!blame->ns) {
			if (i + 1 < WAIT_BLAMES)
				blame[1].ns = 0;
			least = i * 2;
			break;
		}
		/* The rest of an identity follows from its pid. */
		if (!((blame->blamed.pid ^ blamed->pid) | (blame->blamed.state ^ state) |
		      (blame->blamed.identity.query_id ^ blamed->identity.query_id) |
		      (blame->blamed.identity.stack ^ blamed->identity.stack))) {
			blame->ns += ns;
			return 0;
		}
		least = earlier_of(least, (blame->ns * 16 + i) * 2);
	}
	victim = least / 2 % 16;
	barrier_var(victim);
	if (victim >= WAIT_BLAMES || wait->blames[victim].ns >= ns)
		return 0;
	blame = &wait->blames[victim];
	blame->ns = ns;
	blame->blamed = *blamed;
	blame->blamed.state = state;
	return 0;
}

/* Blames a holder for the part of its hold between two times. Returns that part's length. */
__verified_once __u64 hold_period_blame(const struct hold_period *slot, struct wait *wait,
					__u64 from, __u64 to)
{
	__u64 end, early, off, queued, share, running;
	struct hold hold;

	if (!slot || !wait)
		return 0;
	end = load_acquire(slot->end);
	if (end <= from)
		return 0;
	from = later_of(from, READ_ONCE(slot->start));
	to = earlier_of(to, end);
	hold = slot->hold;
	barrier_acquire();
	if (from >= to || (READ_ONCE(slot->end) != end && end != STILL_HELD))
		return 0;

	off = overlap(from, to, hold.off_start, hold.woken);
	queued = overlap(from, to, hold.woken, hold.off_end);
	if (off)
		blame_add(wait, &hold.blamed, hold.blamed.state, off);
	if (queued)
		blame_add(wait, &hold.blamed, HOLDER_PREEMPTED, queued);
	running = to - from - off - queued;

	/* Absences before the latest are known only as sums, and are shared out evenly. */
	early = overlap(from, to, hold.since, hold.off_start);
	if (early) {
		share = (early << SHARE_BITS) / (hold.off_start - hold.since);
#pragma unroll
		for (__u32 state = 0; state < HOLDER_RUNNING; state++) {
			__u64 ns = hold.earlier_ns[state] * share >> SHARE_BITS;

			if (ns)
				blame_add(wait, &hold.blamed, state, ns);
			running -= ns;
		}
	}
	if ((__s64)running > 0)
		blame_add(wait, &hold.blamed, HOLDER_RUNNING, running);
	return to - from;
}

/* Blames the known holders for the wait up to `to`. Returns the time that none accounts for. */
__verified_once __u64 history_blame(const struct history *history, struct wait *wait, __u64 to)
{
	__u64 from, known = 0;

	if (!wait || to <= wait->blamed_until)
		return 0;
	from = wait->blamed_until;
	wait->blamed_until = to;
	if (!history)
		return to - from;
	for (int i = 0; i < HISTORY_LENGTH; i++)
		if (history->hold_periods[i].end > from)
			known += hold_period_blame(&history->hold_periods[i], wait, from, to);
	barrier_acquire();
	return history->forgotten_until > from || known > to - from ? 0 : to - from - known;
}

static __always_inline __u32 history_absent_holder(const struct history *history)
{
	for (int i = 0; history && i < HISTORY_LENGTH; i++)
		if (load_acquire(history->hold_periods[i].end) == STILL_HELD)
			return history->hold_periods[i].hold.blamed.pid;
	return 0;
}

/*
 * Blames a spinlock wait up to `to`. The rest of its spinning is put down to a running holder. So
 * is the rest of its last spell off a CPU, if it spun in vain both before and after
 * (`stayed_held`), and not for two different holders. Otherwise the lock may have been free for
 * most of that spell.
 */
__verified_once int spinlock_blame(struct wait *wait, __u64 to, bool stayed_held)
{
	const struct history *history;
	__u64 asleep, spinning;
	__u32 holder;

	if (!wait || !wait_is_examined(wait))
		return 0;
	history = history_find(wait->key.address);
	holder = history_absent_holder(history);
	asleep = history_blame(history, wait, earlier_of(wait->resumed_at, to));
	spinning = history_blame(history, wait, to);
	if (!stayed_held || (holder && wait->last_holder && holder != wait->last_holder))
		asleep = 0;
	wait->last_holder = holder;
	return blame_add(wait, &(struct blamed_holder){}, HOLDER_RUNNING, asleep + spinning);
}

/* Publishes that the holder of a spinlock has stopped making progress. */
__verified_once int absence_open(struct task_state *state, __u64 lock, __u32 why, __u64 now,
				 bool is_current)
{
	struct history *history = row_get(&histories, &lock);
	struct hold_period *hold_period;

	if (!state || !history)
		return 0;
	hold_period = &state->hold_period;
	*hold_period = (struct hold_period){ .start = now, .end = STILL_HELD };
	hold_period->hold.since = hold_period->hold.off_start = now;
	hold_period->hold.woken = hold_period->hold.off_end = STILL_HELD;
	hold_period->hold.blamed.state = why;
	hold_period->hold.blamed.pid = state->pid;
	hold_period->hold.blamed.inner_pid = state->inner_pid;
	if (is_current)
		identity_read_holder(state, &hold_period->hold.blamed.identity);
	state->spinlock = lock;
	return history_add(history, hold_period, true);
}

__verified_once int absence_close(struct task_state *state, __u64 woken, __u64 now)
{
	struct history *history;

	if (!state)
		return 0;
	history = history_find(state->spinlock);
	state->spinlock = 0;
	for (int i = 0; history && i < HISTORY_LENGTH; i++) {
		struct hold_period *hold_period = &history->hold_periods[i];

		if (load_acquire(hold_period->end) == STILL_HELD &&
		    hold_period->hold.blamed.pid == state->pid) {
			hold_period->hold.woken = woken;
			hold_period->hold.off_end = now;
			store_release(hold_period->end, now);
			break;
		}
	}
	return 0;
}

/* Starts an absence in the record of a held LWLock. */
__verified_once int hold_leave(struct hold *hold, bool is_new, __u64 on_since, __u32 why, __u64 now)
{
	if (!hold)
		return 0;
	if (is_new) {
		*hold = (struct hold){ .since = on_since };
	} else {
		__u64 before = hold->blamed.state;

		barrier_var(before);
		if (before < HOLDER_RUNNING)
			hold->earlier_ns[before] += hold->woken - hold->off_start;
		hold->earlier_ns[HOLDER_PREEMPTED] += hold->off_end - hold->woken;
	}
	hold->off_start = hold->woken = hold->off_end = now;
	hold->blamed.state = why;
	return 0;
}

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

/* Notes which locks a task takes with it as it leaves its CPU. */
static __always_inline void holds_leave(struct task_state *state, const struct held_locks *held,
					__u32 count, __u64 on_since, __u32 why, __u64 now)
{
#pragma unroll
	for (__u32 i = 0; i < HELD_LWLOCKS; i++) {
		if (i >= count)
			continue;
		hold_leave(&state->holds[i],
			   i >= state->held_count || state->held[i] != held->locks[i], on_since,
			   why, now);
		state->held[i] = held->locks[i];
	}
}

static __always_inline void holds_return(struct task_state *state, __u64 woken, __u64 now)
{
#pragma unroll
	for (__u32 i = 0; i < HELD_LWLOCKS; i++) {
		state->holds[i].woken = woken;
		state->holds[i].off_end = now;
	}
}

/*
 * `waker` has released the LWLock that `wait` is for. It is blamed back to the last hand-over, but
 * never past the last time it left a CPU without the lock: so its own waiting is not holding.
 */
__verified_once int lwlock_hand_over(struct task_state *waker, struct wait *wait, __u64 now)
{
	struct hold_period *hold_period;
	struct history *history;
	__u64 lock, cpu_ns, previous;
	bool same_release;

	if (!waker || !wait)
		return 0;
	lock = wait->key.address;
	history = row_get(&histories, &lock);
	if (!history)
		return 0;
	cpu_ns = task_cpu_ns(waker, now);
	same_release = waker->released == lock && wait->begin.ns < waker->released_at &&
		       cpu_ns - waker->released_cpu_ns < ONE_RELEASE_NS;
	waker->released = lock;
	waker->released_at = now;
	waker->released_cpu_ns = cpu_ns;
	if (!same_release) {
		hold_period = &waker->hold_period;
		*hold_period = (struct hold_period){ .end = now };
		hold_period->hold.since = waker->on_since ? waker->on_since : now;
#pragma unroll
		for (__u32 i = 0; i < HELD_LWLOCKS; i++) {
			if (i < waker->held_count && waker->held[i] == lock) {
				hold_period->hold = waker->holds[i];
				waker->held[i] = 0;
				break;
			}
		}
		hold_period->hold.blamed.pid = waker->pid;
		hold_period->hold.blamed.inner_pid = waker->inner_pid;
		identity_read_holder(waker, &hold_period->hold.blamed.identity);
		previous = __sync_lock_test_and_set(&history->handed_over_at, now);
		hold_period->start = later_of(previous, hold_period->hold.since);
		if (hold_period->start < now)
			history_add(history, hold_period, false);
	}
	return 0;
}

static __always_inline void fault_record(const struct task_state *state, __u64 now)
{
	struct fault_key key = { .address = state->spinlock, .epoch = READ_ONCE(control.epoch) };
	struct fault_row *row = row_get(&faults, &key);

	if (!row) {
		lose(LOST_FAULT_TABLE);
		return;
	}
	totals.faulted[key.epoch % EPOCHS] = true;
	atomic_add(row->faults, 1);
	atomic_add(row->time_ns, now - state->fault_start);
	row->pid = state->pid;
}

#endif
