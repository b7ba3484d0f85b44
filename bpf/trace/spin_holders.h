/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Splits spinlock waits among holders. A holder writes its absences into the lock's history, and
 * each waiter takes its share from there, so a holder's cost does not grow with the waiters.
 */
#ifndef BPF_TRACE_SPIN_HOLDERS_H
#define BPF_TRACE_SPIN_HOLDERS_H

#include "bpf/trace/identity.h"

#define HISTORY_LENGTH 8
#define STILL_HELD (~0ULL)
#define BEING_WRITTEN 1

/*
 * An absence's `end` guards the rest of it. A writer exchanges it for BEING_WRITTEN and releases it
 * last. A reader acquires it first, and discards its copy if `end` has changed since.
 */
struct history {
	__u64 added, forgotten_until;
	struct absence absences[HISTORY_LENGTH];
};

_Static_assert(sizeof(struct history) <= sizeof(zeroes), "new rows are copied from zeroes");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 512); /* user space adds what each CPU keeps in reserve */
	__type(key, __u64);
	__type(value, struct history);
} histories SEC(".maps");

HASH_MAP(faults, struct fault_key, struct fault_row, EPOCHS *FAULT_ROWS);

/* Copies the key to the stack: Linux 6.1 refuses one behind a global function's pointer. */
static __always_inline struct history *history_find(__u64 lock)
{
	return bpf_map_lookup_elem(&histories, &lock);
}

/* Replaces the oldest absence. Waiters read the history at each sleep, so they have seen that. */
__verified_once int history_add(struct history *history, const struct absence *absence)
{
	struct absence *slot;
	__u64 end;

	if (!history || !absence)
		return 0;
	slot = &history->absences[__sync_fetch_and_add(&history->added, 1) % HISTORY_LENGTH];
	end = READ_ONCE(slot->end);
	if (end == BEING_WRITTEN || end == STILL_HELD ||
	    __sync_val_compare_and_swap(&slot->end, end, BEING_WRITTEN) != end)
		return 0;
	history->forgotten_until = later_of(history->forgotten_until, end);
	slot->start = absence->start;
	slot->woken = absence->woken;
	slot->blamed = absence->blamed;
	store_release(slot->end, absence->end);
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

/* Blames a holder for the part of its absence between two times. Returns that part's length. */
__verified_once __u64 absence_blame(const struct absence *slot, struct wait *wait, __u64 from,
				    __u64 to)
{
	struct blamed_holder blamed;
	__u64 end, off;

	if (!slot || !wait)
		return 0;
	end = load_acquire(slot->end);
	from = later_of(from, READ_ONCE(slot->start));
	to = earlier_of(to, end);
	off = overlap(from, to, from, slot->woken);
	blamed = slot->blamed;
	barrier_acquire();
	if (from >= to || (READ_ONCE(slot->end) != end && end != STILL_HELD))
		return 0;
	blame_add(wait, &blamed, blamed.state, off);
	blame_add(wait, &blamed, HOLDER_PREEMPTED, to - from - off);
	return to - from;
}

/* Blames the absent holders for the wait up to `to`. Returns the time that none accounts for. */
__verified_once __u64 history_blame(const struct history *history, struct wait *wait, __u64 to)
{
	__u64 from, known = 0;

	if (!wait || to <= wait->blamed_until)
		return 0;
	from = wait->blamed_until;
	wait->blamed_until = to;
	for (int i = 0; history && i < HISTORY_LENGTH; i++)
		if (history->absences[i].end > from)
			known += absence_blame(&history->absences[i], wait, from, to);
	return to - from - earlier_of(known, to - from);
}

/* Notes the holder that was last absent after a time, or else that the holder was running. */
__verified_once int history_find_cause(const struct history *history, struct wait *wait,
				       __u64 since)
{
	if (!wait)
		return 0;
	wait->cause = (struct blamed_holder){ .state = HOLDER_RUNNING };
	for (int i = 0; history && i < HISTORY_LENGTH; i++) {
		__u64 end = load_acquire(history->absences[i].end);

		if (end > since) {
			since = end;
			wait->cause = history->absences[i].blamed;
		}
	}
	return 0;
}

/*
 * Blames a spinlock wait up to `to`, for what the absences of holders do not account for too.
 *
 * Spinning is put down to a running holder. So is the waiter's last spell off a CPU, if it spun in
 * vain both before and after (`stayed_held`), and not for two different holders. Otherwise the lock
 * may have been free for most of that spell. Its sleep is then charged to the holder that made it
 * back off, and its time in the run queue to nobody.
 */
__verified_once int spinlock_blame(struct wait *wait, __u64 to, bool stayed_held)
{
	__u64 asleep, queued, spinning, from;
	const struct history *history;
	struct blamed_holder before;
	bool is_whole;

	if (!wait || to <= wait->blamed_until)
		return 0;
	history = history_find(wait->key.address);
	from = wait->blamed_until;
	before = wait->cause;
	asleep = history_blame(history, wait, earlier_of(wait->woken_at, to));
	queued = history_blame(history, wait, earlier_of(wait->resumed_at, to));
	history_find_cause(history, wait, wait->blamed_until);
	spinning = history_blame(history, wait, to);
	/* An absence that was replaced before we read its slot must show as forgotten. */
	barrier_acquire();
	is_whole = !history || history->forgotten_until <= from;
	if (stayed_held && is_whole && before.pid == wait->cause.pid) {
		spinning += asleep + queued;
	} else {
		blame_add(wait, &before, before.state, asleep);
		wait->backoff_ns += asleep;
		wait->runqueue_ns += queued;
	}
	return blame_add(wait, &(struct blamed_holder){}, HOLDER_RUNNING, is_whole ? spinning : 0);
}

/* Publishes that the holder of a spinlock has stopped making progress. */
__verified_once int absence_open(struct task_state *state, __u64 lock, __u32 why, __u64 now)
{
	struct absence *absence;

	if (!state)
		return 0;
	absence = &state->new_absence;
	absence->start = now;
	absence->woken = absence->end = STILL_HELD;
	absence->blamed = (struct blamed_holder){ .identity = state->holder,
						  .pid = state->pid,
						  .state = why,
						  .inner_pid = state->inner_pid };
	state->spinlock = lock;
	return history_add(row_get(&histories, &lock), absence);
}

/*
 * An absence that found no room, or whose history was evicted, would pass for a running holder. No
 * wait for its lock ends before it does, so waits that span this moment infer nothing.
 */
__verified_once int absence_close(struct task_state *state, __u64 woken, __u64 now)
{
	struct history *history;

	if (!state)
		return 0;
	history = history_find(state->spinlock);
	state->spinlock = 0;
	for (int i = 0; history && i < HISTORY_LENGTH; i++) {
		struct absence *absence = &history->absences[i];

		if (load_acquire(absence->end) == STILL_HELD && absence->blamed.pid == state->pid) {
			absence->woken = woken;
			store_release(absence->end, now);
			return 0;
		}
	}
	lose(LOST_HOLDER_TABLE);
	WRITE_ONCE(control.holder_lost_at, now);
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
	flag_raise(&control.faulted[key.epoch % EPOCHS]);
	atomic_add(row->faults, 1);
	atomic_add(row->time_ns, now - state->fault_start);
	row->pid = state->pid;
}

#endif
