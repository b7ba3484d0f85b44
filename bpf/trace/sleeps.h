/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Sleeps on a backend's semaphore, for an LWLock or a group update. The scheduler shows when one
 * begins and ends, and the backend's wait event what it is for. Under --waits exact a uprobe on
 * each call of sem_wait begins them instead, and so also sees those that never leave the CPU.
 */
#ifndef BPF_TRACE_SLEEPS_H
#define BPF_TRACE_SLEEPS_H

#include "bpf/trace/awaited_lock.h"
#include "bpf/trace/lock_tag.h"
#include "bpf/trace/page_kinds.h"
#include "bpf/trace/waits.h"

/* libc has up to five frames, and PGSemaphoreLock and its caller one each. */
#define SLEEP_FRAMES 8

#define NOT_A_SLEEP WAIT_S_LOCK

static __always_inline enum wait_kind sleep_kind_of(__u32 event)
{
	if (event >> 16 == PG_WAIT_LWLOCK >> 16 ||
	    (settings.sleeps.own_content_locks && event_is_content_lock(event)))
		return WAIT_LWLOCK;
	if (!event)
		return NOT_A_SLEEP;
	if (event == settings.sleeps.proc_array_event)
		return WAIT_PROC_ARRAY_GROUP;
	return event == settings.sleeps.xact_event ? WAIT_XACT_GROUP : NOT_A_SLEEP;
}

static __always_inline __u16 sleep_tranche_of(__u32 event)
{
	return event >> 16 == PG_WAIT_LWLOCK >> 16 ? event : CONTENT_LOCK_TRANCHE;
}

/* A process keeps its PGPROC for life. */
static __always_inline void proc_learn(struct task_state *state)
{
	__u64 proc = 0, header = 0, first = 0;

	if (state->proc || !settings.sleeps.proc_size ||
	    !user_read(&proc, sizeof(proc), settings.sleeps.proc_pointer, NULL) ||
	    !user_read(&header, sizeof(header), settings.sleeps.procs_pointer, NULL) ||
	    !user_read(&first, sizeof(first), header, NULL))
		return;
	state->proc_number = (proc - first) / settings.sleeps.proc_size;
	state->proc = proc;
}

/* Sets what follows from the wait event alone. */
static __always_inline void sleep_reset(struct wait *wait, __u32 event)
{
	wait_reset(wait, sleep_kind_of(event));
	wait->event = event;
	wait->sleeps = 1;
	wait->by_scheduler = true;
	wait->mode = MODE_UNKNOWN;
	if (wait->key.kind != WAIT_LWLOCK)
		return;
	wait->key.tranche = sleep_tranche_of(event);
	if (wait->key.tranche == CONTENT_LOCK_TRANCHE)
		wait->mode = content_event_mode(event);
}

/* Whether the task is still on the list that it joined. Any process of the server can ask. */
static __always_inline bool sleep_is_queued(const struct task_state *state)
{
	__u64 flag = settings.sleeps.lwlock_flag;
	__u8 queued = false;

	if (state->wait.key.kind == WAIT_PROC_ARRAY_GROUP)
		flag = settings.sleeps.proc_array_flag;
	else if (state->wait.key.kind == WAIT_XACT_GROUP)
		flag = settings.sleeps.xact_flag;
	if (state->proc)
		user_read(&queued, sizeof(queued), state->proc + flag, NULL);
	return queued;
}

static __always_inline void sleep_mode_read(const struct task_state *state, struct wait *wait)
{
	__u8 mode;

	if (!state->proc || wait->mode != MODE_UNKNOWN ||
	    !user_read(&mode, sizeof(mode), state->proc + settings.sleeps.lwlock_flag + 1, NULL))
		return;
	if (mode <= MODE_UNTIL_FREE)
		wait->mode = mode;
	else
		lose(LOST_IMPOSSIBLE_VALUES);
}

/* Takes the probes' unwinder out to the caller of the function that sleeps. */
__verified_once int sleep_unwind(struct task_state *state)
{
	struct code_entry entry = {};
	struct pt_regs *regs;

	if (!state)
		return false;
	regs = (struct pt_regs *)state->unwinders[1].regs;
	REGS_IP(regs)++; /* like a return address, which lies just past its instruction */
	for (int depth = 0; depth < SLEEP_FRAMES; depth++) {
		if (!code_find(state->pid, REGS_IP(regs) - 1, CODE_SLEEP, &entry) ||
		    !frame_unwind(&entry, regs, NULL))
			return false;
		if (entry.outermost)
			return true;
	}
	return false;
}

/* Fills in what the new wait is for and who waits. */
static __always_inline void sleep_describe(struct task_state *state, __u64 lock)
{
	struct wait *wait = &state->wait;
	struct wait_key *key = &wait->key;
	bool wants_tag = lock && key->tranche == settings.lock_manager_tranche;

	key->address = lock;
	if (key->kind == WAIT_LWLOCK)
		sleep_mode_read(state, wait);
	if (lock && key->tranche == settings.buffer_tranche) {
		content_page_read(&key->page, lock);
		page_kind_note(&key->page, lock);
	}
	if (settings.backend_entry_pointer)
		identity_read(&key->identity);
	if (!(wants_tag || settings.stacks) || !sleep_unwind(state))
		return;
	if (wants_tag)
		wait->has_tag = lock_tag_find((const struct pt_regs *)state->unwinders[1].regs,
					      lock, (struct raw_lock_tag *)wait->tag);
	if (settings.stacks)
		key->identity.stack = stack_walk(state, &state->unwinders[1], true);
}

/* A waiter that a signal has woken sleeps again for the same lock, and that is no new wait. */
static __always_inline bool sleep_resumes(const struct wait *wait, __u32 event, __u64 lock)
{
	return wait_is_sleep(wait) && wait->woken_in_vain && wait->event == event &&
	       (wait->key.address == lock || !wait->key.address || !lock);
}

enum sleep_start {
	SLEEP_NONE,
	SLEEP_NEW, /* the caller sets its beginning and publishes it */
	SLEEP_RESUMED,
};

/* The current task is about to sleep on its semaphore. */
static __always_inline enum sleep_start sleep_start(struct task_state *state,
						    const struct pt_regs *regs, __u32 event)
{
	enum wait_kind kind = sleep_kind_of(event);
	__u64 lock = 0;

	if (kind == NOT_A_SLEEP)
		return SLEEP_NONE;
	proc_learn(state);
	if (settings.stacks || sleep_tranche_of(event) >= settings.sleeps.individual_locks)
		bpf_probe_read_kernel(state->unwinders[1].regs, sizeof(*regs), regs);
	if (kind == WAIT_LWLOCK)
		lock = awaited_lock_find(state, sleep_tranche_of(event));
	if (sleep_resumes(&state->wait, event, lock)) {
		state->wait.woken_in_vain = false;
		return SLEEP_RESUMED;
	}
	wait_finish(state);
	sleep_reset(&state->wait, event);
	sleep_describe(state, lock);
#pragma unroll
	for (int i = 0; i < HOT_DEPTH; i++)
		if (state->hot_depth)
			state->hot[i].blocked = true;
	return SLEEP_NEW;
}

static __always_inline void sleep_probe(struct task_state *state, const struct pt_regs *regs)
{
	enum sleep_start start = sleep_start(state, regs, wait_event_here(state));
	struct wait *wait = &state->wait;

	if (start == SLEEP_RESUMED)
		wait->slept = false;
	if (start != SLEEP_NEW)
		return;
	mark_take(state, &wait->begin);
	/* If the semaphore has been posted already, nothing more will be heard of this wait. */
	wait->end = wait->begin;
	wait_publish(wait);
}

/* Whether a sleep goes on past its provisional end, as its task leaves the CPU. */
static __always_inline bool sleep_goes_on(const struct wait *wait, const struct pt_regs *regs,
					  bool on_semaphore)
{
	if (wait->slept)
		return wait->woken_in_vain && !on_semaphore && wait_event_stands(wait, NULL);
	/*
	 * The task hit the probe and has not yet slept on its semaphore. The registers are tested
	 * first, because they cost less to read than the wait event.
	 */
	return (!regs_in_syscall(regs) || in_semaphore(regs)) && wait_event_stands(wait, NULL);
}

/* The current task is leaving its CPU. */
static __always_inline void sleep_switch_out(struct task_state *state, const struct pt_regs *regs,
					     bool on_semaphore, __u64 now)
{
	struct wait *wait = &state->wait;
	enum sleep_start start = SLEEP_NONE;

	if (wait_is_sleep(wait) && (!wait->end.ns || sleep_goes_on(wait, regs, on_semaphore)))
		start = SLEEP_RESUMED;
	else if (on_semaphore && control.armed)
		start = sleep_start(state, regs, state->event);

	if (start == SLEEP_RESUMED) {
		wait->end.ns = 0;
		wait->slept |= on_semaphore;
	} else if (start == SLEEP_NEW) {
		wait->slept = wait->off_cpu_only = true;
		mark_off_cpu(state, &wait->begin, now);
		wait_publish(wait);
	} else if (wait_is_sleep(wait)) {
		wait_finish(state);
	}
	if (start != SLEEP_NONE && on_semaphore)
		queue_join(wait, now);
}

#endif
