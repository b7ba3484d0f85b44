/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The basic tracer's waits. While the probes are armed only a process's own hooks count its wait,
 * so one with a provisional end lies until the process sleeps or waits again. Once they are
 * disarmed, only the last listing does.
 */
#ifndef BPF_TRACE_BASIC_WAITS_H
#define BPF_TRACE_BASIC_WAITS_H

#include "bpf/trace/basic_time.h"
#include "bpf/trace/sleeps.h"

/* The clocks of a task that has a CPU, or is leaving it or getting it. */
static __always_inline struct task_clocks basic_mark(const struct basic_task *state, __u64 now)
{
	return (struct task_clocks){
		.alive_ns = now,
		.cpu_ns = state->cpu_ns + now - earlier_of(state->on_since ?: now, now),
		.runqueue_ns = state->runqueue_ns,
	};
}

/* Cuts off what came before the trace. */
static __always_inline void basic_wait_clip(struct basic_wait *wait)
{
	wait->lower_bound |= wait->begin.alive_ns < basic_began_ns;
	wait->begin.alive_ns = later_of(wait->begin.alive_ns, basic_began_ns);
}

/* The counts come from the server's memory: see row_add_spins(). */
static __always_inline void basic_spins_add(struct wait_row *row, struct basic_room *room, __u64 ns)
{
	struct wait *whole = &room->state.wait;

	whole->sleeps = room->wait.sleeps;
	whole->sleeps_unseen = room->wait.sleeps_unseen;
	whole->earlier_spins = room->wait.earlier_spins;
	whole->spins = room->wait.spins;
	whole->lower_bound = room->wait.lower_bound;
	row_add_spins(row, whole, ns);
}

/* Adds the ended wait in a room to its row. */
__verified_once int basic_wait_count(__u32 user, __u32 pid, __u32 epoch)
{
	struct basic_room *room = basic_room_of(user);
	struct basic_wait *wait;
	struct wait_row *row;
	__u64 ns, mode;

	if (!room || !basic_began_ns || room->wait.end.alive_ns <= basic_began_ns)
		return 0;
	wait = &room->wait;
	basic_wait_clip(wait);
	wait->key.epoch = epoch;
	row = wait_row_get(&wait->key);
	if (!row) {
		lose(LOST_WAIT_TABLE);
		return 0;
	}
	ns = wait->end.alive_ns - earlier_of(wait->begin.alive_ns, wait->end.alive_ns);
	basic_length_add(row->buckets, &row->max_ns, ns);
	atomic_add(row->wait_ns, ns);
	atomic_add(row->cpu_ns, earlier_of(wait->end.cpu_ns - wait->begin.cpu_ns, ns));
	atomic_add(row->runqueue_ns,
		   earlier_of(wait->end.runqueue_ns - wait->begin.runqueue_ns, ns));
	atomic_add(row->lower_bound, wait->lower_bound);
	row->pid = pid;
	mode = wait->mode;
	barrier_var(mode);
	if (wait->key.kind <= WAIT_SPIN_LOOP)
		basic_spins_add(row, room, ns);
	else if (mode < MODE_COUNT)
		atomic_add(row->modes[mode], 1);
	return 0;
}

static __always_inline bool basic_has_ended(void)
{
	return basic_began_ns && !READ_ONCE(control.armed);
}

/* Counts the task's own wait, if it has one. False if the trace is over, so that it must stay. */
static __always_inline bool basic_wait_finish(struct basic_task *state, struct basic_room *room,
					      __u32 user)
{
	if (basic_has_ended())
		return false;
	if (state->wait.begin.alive_ns && state->wait.end.alive_ns) {
		bpf_probe_read_kernel(&room->wait, sizeof(room->wait), &state->wait);
		basic_wait_count(user, state->pid, READ_ONCE(control.epoch));
	} else if (state->wait.begin.alive_ns) {
		lose(LOST_SWITCHES);
	}
	state->wait.begin.alive_ns = 0;
	return true;
}

/* Puts the current backend's identity, but for its stack, into its wait's key. */
__verified_once int basic_identity_read(__u32 user)
{
	struct basic_task *state = basic_find(task_current_untyped());
	struct basic_room *room = basic_room_of(user);

	if (!state || !room || !settings.backend_entry_pointer)
		return 0;
	room->state.entry = state->entry;
	room->state.application = state->application;
	identity_read_with(&room->state, &state->wait.key.identity);
	state->entry = room->state.entry;
	state->application = room->state.application;
	return 0;
}

static __always_inline __u32 basic_event_here(struct basic_task *state, struct basic_room *room)
{
	__u32 event;

	room->state.event_address = state->event_address;
	event = wait_event_here(&room->state);
	state->event_address = room->state.event_address;
	return event;
}

/* As lock_place_examine(), on the search and the registers in the hooks' room. */
__verified_once int basic_place_examine(__u64 place)
{
	struct basic_room *room = basic_room_of(BASIC_HOOK);

	return room && lock_place_read(&room->search, &room->regs, place);
}

/* As awaited_lock_find(), but it tries every place in turn. */
__verified_once __u64 basic_lock_find(__u32 tranche)
{
	struct basic_room *room = basic_room_of(BASIC_HOOK);
	__u64 first = 0;

	if (!room)
		return 0;
	room->state.proc = 0;
	proc_learn(&room->state);
	if (tranche < settings.sleeps.individual_locks)
		return user_read(&first, sizeof(first), settings.sleeps.lwlocks_pointer, NULL)
			       ? first + tranche * LWLOCK_STRIDE
			       : 0;
	room->search = (struct lock_search){
		.tranche = tranche,
		.proc_number = room->state.proc ? room->state.proc_number : MAX_PROCS,
	};
	if (tranche == CONTENT_LOCK_TRANCHE)
		room->search.buffers_size = buffers_locate(&room->search.buffers);
	for (__u64 place = 0; place < SEARCHED_PLACES; place++)
		if (basic_place_examine(place))
			return room->search.candidate;
	return room->search.ambiguous ? 0 : room->search.found;
}

static __always_inline void basic_wait_reset(struct basic_wait *wait, enum wait_kind kind)
{
	bpf_probe_read_kernel(wait, sizeof(*wait), zeroes);
	wait->key.kind = kind;
}

/* Sets what follows from the wait event alone. */
static __always_inline void basic_sleep_reset(struct basic_wait *wait, __u32 event)
{
	basic_wait_reset(wait, sleep_kind_of(event));
	wait->event = event;
	wait->mode = MODE_UNKNOWN;
	if (wait->key.kind == WAIT_LWLOCK)
		wait->key.tranche = sleep_tranche_of(event);
	if (wait->key.tranche == CONTENT_LOCK_TRANCHE)
		wait->mode = content_event_mode(event);
}

/* The current task is going to sleep on its semaphore. */
__verified_once int basic_sleep_start(__u64 now)
{
	struct basic_task *state = basic_find(task_current_untyped());
	struct basic_room *room = basic_room_of(BASIC_HOOK);
	struct basic_wait *wait;
	__u64 lock = 0;

	if (!state || !room)
		return 0;
	wait = &state->wait;
	if (sleep_kind_of(state->event) == WAIT_LWLOCK)
		lock = basic_lock_find(sleep_tranche_of(state->event));
	/* A sleep that a post has ended was counted then, so this one was woken by a signal. */
	if (wait->begin.alive_ns && wait->event == state->event &&
	    (wait->key.address == lock || !wait->key.address || !lock)) {
		wait->end.alive_ns = 0;
		return 0;
	}
	if (!basic_wait_finish(state, room, BASIC_HOOK))
		return 0;
	basic_sleep_reset(wait, state->event);
	wait->key.address = lock;
	if (wait->key.kind == WAIT_LWLOCK) {
		room->state.wait.mode = wait->mode;
		sleep_mode_read(&room->state, &room->state.wait);
		wait->mode = room->state.wait.mode;
	}
	if (lock && wait->key.tranche == settings.buffer_tranche) {
		content_page_read(&wait->key.page, lock);
		page_kind_note(&wait->key.page, lock);
	}
	basic_identity_read(BASIC_HOOK);
	wait->begin = basic_mark(state, now);
	return 0;
}

/* Whether a wait that has a provisional end is over, as its task leaves a CPU. */
static __always_inline bool basic_has_moved_on(struct basic_task *state, struct basic_room *room,
					       bool sleeps)
{
	if (state->wait.key.kind >= WAIT_LWLOCK)
		return basic_event_here(state, room) != state->wait.event;
	return sleeps || state->cpu_ns - state->wait.end.cpu_ns > SETTLE_NS;
}

/* The current task is leaving its CPU, with its registers in the room. */
static __always_inline void basic_waiter_out(struct basic_task *state, struct basic_room *room,
					     bool sleeps, __u64 now)
{
	struct basic_wait *wait = &state->wait;

	if (sleeps && in_semaphore(&room->regs) && sleep_kind_of(state->event) != NOT_A_SLEEP) {
		basic_sleep_start(now);
	} else if (wait->begin.alive_ns && sleeps && wait->dozing) {
		wait->end.alive_ns = wait->dozing = 0;
	} else if (wait->begin.alive_ns && wait->end.alive_ns &&
		   basic_has_moved_on(state, room, sleeps)) {
		basic_wait_finish(state, room, BASIC_HOOK);
	}
}

/* A task that slept has got a CPU. Only s_lock has a probe at the end of its wait. */
static __always_inline void basic_waiter_in(struct basic_task *state, struct basic_room *room,
					    __u64 back)
{
	struct basic_wait *wait = &state->wait;

	if (!wait->begin.alive_ns || wait->key.kind == WAIT_S_LOCK)
		return;
	if (!wait->end.alive_ns)
		wait->end = basic_mark(state, back);
	if (wait->key.kind >= WAIT_LWLOCK && state->posted_at + LEAVING_NS >= state->off_since) {
		state->posted_at = 0;
		basic_wait_finish(state, room, BASIC_HOOK);
	}
}

#endif
