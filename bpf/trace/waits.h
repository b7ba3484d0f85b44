/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The life of a wait. A probe at its true end would run with the lock held, so each end is only
 * provisional, and the wait is counted once there is evidence that the task has moved on.
 */
#ifndef BPF_TRACE_WAITS_H
#define BPF_TRACE_WAITS_H

#include "bpf/trace/events.h"
#include "bpf/trace/queues.h"
#include "bpf/trace/spin_holders.h"

/*
 * A task that ran this long without a sign of waiting has left. 1,000 spins take only 50 us, but a
 * signal handler can run in their midst, and a wait that is counted too soon is counted twice.
 */
#define SETTLE_NS 20000000

/* A post can find a task committed to its sleep this long before the scheduler hook runs. */
#define LEAVING_NS 100000

/* A spinner that is preempted sooner than this has not shown that the holder is slow. */
#define IN_VAIN_NS 100000

/* A sleep is at least a system call, and a spin at least a cycle of a clock that is never faster.
 */
#define SHORTEST_SLEEP_NS 100
#define MOST_CYCLES_PER_NS 8

#define PG_WAIT_LWLOCK 0x01000000

/* PostgreSQL's SpinDelayStatus, the same in every version. */
struct spin_status {
	__u32 spins, delays, cur_delay;
	__u64 file;
	__u32 line;
	__u64 function;
};

HASH_MAP(waits, struct wait_key, struct wait_row,
	 EPOCHS *(WAIT_ROWS + IDENTITY_ROWS + FOLDED_ROWS));
HASH_MAP(tags, struct tag_key, __u64, EPOCHS *TAG_ROWS);
HASH_MAP(blames, struct blame_key, __u64, EPOCHS *BLAME_ROWS);

struct cpu_rows {
	__u64 cut_ns; /* at which the epoch began that `wait_rows` counts for */
	__u64 wait_rows, row_ids;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_rows);
} cpu_rows SEC(".maps");

static __always_inline struct cpu_rows *cpu_rows_here(void)
{
	return bpf_map_lookup_elem(&cpu_rows, &(__u32){ 0 });
}

static __always_inline bool cpu_row_claim(void)
{
	struct cpu_rows *own = cpu_rows_here();

	if (!own)
		return false;
	if (own->cut_ns != control.cut_ns) {
		own->cut_ns = control.cut_ns;
		own->wait_rows = 0;
	}
	return own->wait_rows++ < CPU_WAIT_ROWS;
}

/*
 * This CPU's row for a lock, or the shared one, or the folded one for its tranche or site. `key` is
 * changed to match.
 */
static __always_inline struct wait_row *wait_row_get(struct wait_key *key)
{
	bool of_buffer = key->kind == WAIT_SPIN_LOOP ||
			 (key->kind == WAIT_LWLOCK && key->tranche == settings.buffer_tranche);
	__u32 *rows = &control.wait_rows[key->epoch % EPOCHS];
	struct wait_row *row;

	key->cpu = bpf_get_smp_processor_id() + 1;
	row = bpf_map_lookup_elem(&waits, key);
	if (row)
		return row;
	flag_raise(&control.waited[key->epoch % EPOCHS]);
	if (cpu_row_claim())
		return row_get(&waits, key);
	key->cpu = 0;
	row = bpf_map_lookup_elem(&waits, key);
	if (row)
		return row;
	if (*rows >= (of_buffer ? BUFFER_WAIT_ROWS : WAIT_ROWS)) {
		key->address = 0;
		key->page = (struct buffer_tag){};
		key->folded = true;
		row = bpf_map_lookup_elem(&waits, key);
		if (row)
			return row;
	}
	if (*rows >= WAIT_ROWS + IDENTITY_ROWS)
		key->identity = (struct identity){ .others = true };
	else
		atomic_add(*rows, 1);
	return row_get(&waits, key);
}

__verified_once __u64 wait_row_id(struct wait_row *row, __u32 epoch)
{
	struct cpu_rows *own;
	__u64 number;

	if (!row)
		return 0;
	own = READ_ONCE(row->id) ? NULL : cpu_rows_here();
	if (own) {
		number = (__sync_fetch_and_add(&own->row_ids, 1) + 1) * settings.cpus +
			 bpf_get_smp_processor_id();
		__sync_val_compare_and_swap(&row->id, 0, number * EPOCHS + epoch);
	}
	return READ_ONCE(row->id);
}

__verified_once int tag_record(const struct wait *wait, __u64 row)
{
	struct tag_key key = { .row = row };
	__u64 *count;

	if (!wait)
		return 0;
	__builtin_memcpy(key.tag, wait->tag, sizeof(key.tag));
	flag_raise(&control.tagged[row % EPOCHS]);
	count = row_get(&tags, &key);
	if (count)
		atomic_add(*count, 1);
	else
		lose(LOST_TAG_TABLE);
	return 0;
}

__verified_once int blames_record(const struct wait *wait, __u64 row, __u64 left)
{
	struct blame_key key = { .row = row };

	if (!wait)
		return 0;
	flag_raise(&control.blamed[row % EPOCHS]);
	for (int i = 0; i < WAIT_BLAMES && wait->blames[i].ns; i++) {
		__u64 ns = earlier_of(wait->blames[i].ns, left), *total;

		key.blamed = wait->blames[i].blamed;
		if (!key.blamed.pid && READ_ONCE(control.holder_lost_at) >= wait->begin.ns)
			continue;
		total = row_get(&blames, &key);
		if (!total) {
			lose(LOST_HOLDER_TABLE);
			return 0;
		}
		atomic_add(*total, ns);
		left -= ns;
	}
	return 0;
}

__verified_once int row_add_length(struct wait_row *row, __u64 ns)
{
	__u64 bucket = histogram_bucket(ns);

	barrier_var(bucket);
	if (!row || bucket >= HISTOGRAM_BUCKETS)
		return 0;
	atomic_add(row->wait_ns, ns);
	atomic_add(row->buckets[bucket], 1);
	peak_raise(&row->max_ns, ns);
	return 0;
}

__verified_once int row_add_marks(struct wait_row *row, const struct wait *wait, __u64 ns)
{
	__u64 generation = READ_ONCE(control.hot_generation);

	if (!row || !wait)
		return 0;
	if (wait->lower_bound)
		atomic_add(row->lower_bound, 1);
	if (ns <= control.floor_ns)
		atomic_add(row->under_floor, 1);
	if (generation != wait->hot_generation || generation % 2)
		atomic_add(row->hot_overlap, 1);
	return 0;
}

/*
 * The counts come from the server's memory, so they are believed only if the wait had time for
 * them. The first spins of a wait that was seen late precede the time that we have of it.
 */
static __always_inline void row_add_spins(struct wait_row *row, const struct wait *wait, __u64 ns)
{
	__u64 sleeps = wait->sleeps - wait->sleeps_unseen,
	      spins = wait->earlier_spins + wait->spins;
	__u64 most_spins = ns * MOST_CYCLES_PER_NS + (wait->lower_bound ? __INT_MAX__ : 0);

	if (sleeps > ns / SHORTEST_SLEEP_NS + 1 || spins > most_spins) {
		atomic_add(row->impossible, 1);
		lose(LOST_IMPOSSIBLE_VALUES);
		return;
	}
	atomic_add(row->sleeps, sleeps);
	atomic_add(row->spins, spins);
}

/* Adds an ended wait to its row. The caller has taken its ticket. */
__verified_once int wait_count(struct wait *wait, __u32 pid, __u32 epoch)
{
	struct wait_key key;
	struct wait_row *row;
	__u64 ns, queued;

	if (!wait)
		return 0;
	key = wait->key;
	key.epoch = epoch;
	row = wait_row_get(&key);
	if (!row) {
		lose(LOST_WAIT_TABLE);
		return 0;
	}
	/* A waiter that was woken before it could leave its CPU has no end; the floor stands in. */
	if (wait->end.ns == wait->begin.ns) {
		wait->end.ns += control.floor_ns;
		wait->end.cpu_ns += control.floor_ns;
	}
	ns = wait->end.ns - wait->begin.ns;
	queued = earlier_of(wait->runqueue_ns, ns);
	row_add_length(row, ns);
	row_add_marks(row, wait, ns);
	if (wait->end.cpu_ns != wait->begin.cpu_ns)
		atomic_add(row->cpu_ns, earlier_of(wait->end.cpu_ns - wait->begin.cpu_ns, ns));
	if (queued)
		atomic_add(row->runqueue_ns, queued);
	if (wait->backoff_ns)
		atomic_add(row->backoff_ns, wait->backoff_ns);
	if (wait->key.kind <= WAIT_SPIN_LOOP) {
		row_add_spins(row, wait, ns);
	} else {
		__u64 mode = wait->mode;

		barrier_var(mode);
		if (mode < MODE_COUNT)
			atomic_add(row->modes[mode], 1);
	}
	if (!wait->off_cpu_only)
		counters_record(row->counters, &wait->begin, &wait->end);
	row->pid = pid;
	if (wait->has_tag)
		tag_record(wait, wait_row_id(row, key.epoch));
	if (wait->blames[0].ns)
		blames_record(wait, wait_row_id(row, key.epoch), ns - queued);
	return 0;
}

static __always_inline void wait_conclude(struct wait *wait, __u32 pid, __u32 epoch)
{
	if (wait->key.kind == WAIT_S_LOCK)
		spinlock_blame(wait, wait->end.ns, false);
	wait_count(wait, pid, epoch);
}

static __always_inline bool wait_take_ticket(struct wait *wait, __u64 ticket)
{
	return ticket && __sync_val_compare_and_swap(&wait->ticket, ticket, 0) == ticket;
}

/* Counts the task's own wait, if it has one, at its provisional end. */
static __always_inline void wait_finish(struct task_state *state)
{
	struct wait *wait = &state->wait;

	if (!wait_take_ticket(wait, READ_ONCE(wait->ticket)))
		return;
	if (wait->in_queue)
		queue_leave(queue_find(wait), wait);
	if (wait->end.ns)
		wait_conclude(wait, state->pid, READ_ONCE(control.epoch));
	else
		lose(LOST_SWITCHES);
}

static __always_inline void wait_reset(struct wait *wait, enum wait_kind kind)
{
	wait->key = (struct wait_key){ .kind = kind };
	wait->end.ns = 0;
	wait->hot_generation = READ_ONCE(control.hot_generation);
	__builtin_memset(&wait->status, 0,
			 offsetof(struct wait, cause) - offsetof(struct wait, status));
	wait->blames[0].ns = 0;
}

/*
 * Shows the wait to the scheduler hooks and the task iterator, once its fields and `begin` are set.
 * The iterator runs on another CPU, and acquires the ticket before it copies them.
 */
static __always_inline void wait_publish(struct wait *wait)
{
	wait->blamed_until = wait->begin.ns;
	store_release(wait->ticket, wait->begin.ns);
}

/*
 * Whether s_lock lost the exchange at which the wait provisionally ended, which shows as a higher
 * count of spins. Sleeps need no check here, since each one hits a probe of its own.
 */
static __always_inline bool s_lock_continues(const struct wait *wait, struct task_struct *remote)
{
	struct spin_status status;

	return user_read(&status, sizeof(status), wait->status, remote) &&
	       status.function == wait->key.site.function && status.file == wait->key.site.file &&
	       status.line == wait->key.line && status.delays >= wait->sleeps &&
	       status.spins > wait->spins;
}

/*
 * Whether s_lock has made no call since the one that exchanges, which has the probe. On arm64
 * before PostgreSQL 18 every turn exchanges, so that is where a spinner is mostly found.
 */
static __always_inline bool s_lock_is_exchanging(const struct wait *wait,
						 const struct pt_regs *regs)
{
	return last_call_is(regs, wait->attempt_ip);
}

static __always_inline bool in_semaphore(const struct pt_regs *regs)
{
	long call = regs_syscall(regs);

	return call == SYS_FUTEX || call == SYS_SEMOP || call == SYS_SEMTIMEDOP;
}

static __always_inline bool in_pg_usleep(const struct pt_regs *regs)
{
	return syscall_is_sleep(regs_syscall(regs));
}

static __always_inline bool wait_is_sleep(const struct wait *wait)
{
	return wait->ticket && wait->key.kind >= WAIT_LWLOCK;
}

/* A waiter that a signal has woken may run for long, in the handler, and then sleep again. */
static __always_inline bool wait_event_stands(const struct wait *wait, struct task_struct *remote)
{
	return wait->event && wait_event_read(remote) == wait->event;
}

/* Whether a spin goes on past its provisional end. `blocked`: the task is not runnable. */
static __always_inline bool spin_goes_on(const struct wait *wait, const struct pt_regs *regs,
					 bool blocked)
{
	if (wait->key.kind == WAIT_S_LOCK)
		return s_lock_is_exchanging(wait, regs) ||
		       (REGS_SP(regs) <= wait->status && s_lock_continues(wait, NULL));
	return blocked && !wait->slept && in_pg_usleep(regs);
}

/* The current task is leaving its CPU with an uncounted wait in a spin loop. */
static __always_inline void spin_switch_out(struct task_state *state, const struct pt_regs *regs,
					    __u32 task_state, __u64 now)
{
	struct wait *wait = &state->wait;
	bool blocked = task_state != TASK_RUNNING;

	if (wait->end.ns) {
		if (!spin_goes_on(wait, regs, blocked)) {
			if (task_state & TASK_INTERRUPTIBLE ||
			    state->cpu_ns - wait->end.cpu_ns > SETTLE_NS)
				wait_finish(state);
			return;
		}
		if (wait->by_scheduler)
			wait->end.ns = 0;
	}
	wait->slept |= blocked;
	if (wait->key.kind == WAIT_S_LOCK) {
		bool in_vain =
			blocked || now - later_of(wait->resumed_at, wait->begin.ns) > IN_VAIN_NS;

		spinlock_blame(wait, now, in_vain && wait->spun_in_vain);
		wait->spun_in_vain = in_vain;
	}
}

/*
 * A compiler may inline all of perform_spin_delay into a loop, which then meets no probe. Its wait
 * event still shows each sleep, though not the lock or the spins.
 */
static __always_inline void unprobed_spin_open(struct task_state *state, __u64 now)
{
	struct wait *wait = &state->wait;

	if (!settings.sleeps.spin_delay_event || !control.armed ||
	    state->event != settings.sleeps.spin_delay_event)
		return;
	wait_reset(wait, WAIT_SPIN_LOOP);
	wait->sleeps = 1;
	wait->lower_bound = wait->by_scheduler = wait->slept = wait->off_cpu_only = true;
	mark_off_cpu(state, &wait->begin, now);
	wait_publish(wait);
}

static __always_inline void sleep_switch_in(struct task_state *state, __u64 now)
{
	struct wait *wait = &state->wait;

	if (wait->end.ns)
		return;
	wait->woken_in_vain = state->posted_at + LEAVING_NS < state->off_since;
	if (wait->woken_in_vain)
		return;
	wait->woken_at = earlier_of(later_of(state->posted_at, state->off_since), now);
	state->posted_at = 0;
	wait->runqueue_ns += now - wait->woken_at;
	if (wait->in_queue || (wait->key.kind == WAIT_LWLOCK && wait->mode != MODE_UNTIL_FREE))
		queue_arrive(state, now);
}

static __always_inline void wait_switch_in(struct task_state *state, __u64 now)
{
	struct wait *wait = &state->wait;

	if (wait->key.kind >= WAIT_LWLOCK) {
		sleep_switch_in(state, now);
	} else if (wait->key.kind == WAIT_SPIN_LOOP) {
		if (!wait->end.ns)
			wait->runqueue_ns += now - state->woken_at;
	} else if (wait->blamed_until >= wait->end.ns) {
		/* A spin that has a provisional end resumes only if it was blamed past that end. */
		wait->woken_at = state->woken_at;
		wait->resumed_at = now;
	}
	if (wait->by_scheduler && !wait->end.ns)
		mark_off_cpu(state, &wait->end, now);
}

#endif
