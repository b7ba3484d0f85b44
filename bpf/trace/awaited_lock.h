/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds the LWLock for which the current task sleeps, without knowing anything of its code. The
 * waiter tries the lock again when it wakes, so a saved register or its stack points at that lock.
 */
#ifndef BPF_TRACE_AWAITED_LOCK_H
#define BPF_TRACE_AWAITED_LOCK_H

#include "bpf/shared/content_locks.h"
#include "bpf/trace/task.h"

/* Places are numbered from the innermost: the saved registers, then this many words of stack. */
#define SEARCHED_STACK_WORDS 64
#define SEARCHED_PLACES (SAVED_REGISTERS + SEARCHED_STACK_WORDS)

/* No shared memory lies this near the stack pointer. */
#define STACK_REACH (1 << 20)

#define PAGE_BYTES 4096
#define MAX_PROCS (1 << 19)
#define NO_PROC_UNTIL_16 0x7fffffff
#define NO_PROC 0xffffffff

/* In an LWLock's state: the flags, one of which is set while it has waiters, and bits never set. */
#define LWLOCK_FLAGS 0xf0000000
#define LWLOCK_UNUSED_BITS 0x0e000000

struct waiter_list {
	__u32 first, last;
};

struct lwlock {
	__u16 tranche;
	__u32 state;
	struct waiter_list waiters;
};

struct lock_search {
	__u64 buffers, buffers_size; /* the descriptors, when a content lock is sought */
	__u32 tranche;
	__u32 proc_number; /* MAX_PROCS if it is not known */
	__u64 candidate;
	struct waiter_list waiters; /* the candidate's */
	__u64 found;
	__u64 ambiguous;
};

/* For each tranche, the place where its lock was last found and confirmed, + 1. */
__u8 lock_places[256];

static __always_inline bool lwlock_fits(const struct lwlock *lock, __u32 tranche)
{
	const struct waiter_list *waiters = &lock->waiters;

	if (lock->tranche != tranche || (lock->state & LWLOCK_UNUSED_BITS))
		return false;
	if (waiters->first == NO_PROC || waiters->first == NO_PROC_UNTIL_16)
		return waiters->last == waiters->first;
	return waiters->first < MAX_PROCS && waiters->last < MAX_PROCS &&
	       (lock->state & LWLOCK_FLAGS);
}

/* The compiler may keep the address of the lock's state in place of the lock's. */
static __always_inline void lwlock_candidate_read(struct lock_search *search, __u64 word)
{
	__u32 memory[1 + sizeof(struct lwlock) / sizeof(__u32)] = {};

	/* A dynamic segment may start with its lock, and have nothing mapped before it. */
	if (word % PAGE_BYTES ? !user_read(memory, sizeof(memory), word - LWLOCK_STATE_OFFSET, NULL)
			      : !user_read(memory + 1, sizeof(struct lwlock), word, NULL))
		return;
#pragma unroll
	for (int i = 0; i < 2; i++) {
		const struct lwlock *lock = (const void *)&memory[i];

		if (lwlock_fits(lock, search->tranche)) {
			search->candidate = word - LWLOCK_STATE_OFFSET + i * sizeof(*memory);
			search->waiters = lock->waiters;
		}
	}
}

static __always_inline void content_candidate_read(struct lock_search *search, __u64 word)
{
	__u64 offset = word - search->buffers, lock;

	if (!settings.buffer_descriptor_size || offset >= search->buffers_size)
		return;
	lock = word - offset % settings.buffer_descriptor_size + settings.content_lock_offset;
	if (user_read(&search->waiters, sizeof(search->waiters), lock + CONTENT_WAITERS_OFFSET,
		      NULL))
		search->candidate = lock;
}

/* Notes the lock that a place points at, if any. Returns whether our PGPROC ends its wait list. */
static __always_inline bool lock_place_read(struct lock_search *search, const struct pt_regs *regs,
					    __u64 place)
{
	__u64 word = 0, stack;

	search->candidate = 0;
	stack = REGS_SP(regs);
	if (place < SAVED_REGISTERS)
		word = REGS_SAVED(regs, place);
	else
		user_read(&word, sizeof(word), stack + (place - SAVED_REGISTERS) * sizeof(word),
			  NULL);
	if (word % sizeof(__u32) || word < LOWEST_POINTER || word >= HIGHEST_POINTER ||
	    word - stack + STACK_REACH < 2 * STACK_REACH)
		return false;
	if (search->tranche == CONTENT_LOCK_TRANCHE)
		content_candidate_read(search, word);
	else
		lwlock_candidate_read(search, word);
	if (!search->candidate)
		return false;
	search->ambiguous |= search->found && search->found != search->candidate;
	search->found = search->candidate;
	return search->waiters.first == search->proc_number ||
	       search->waiters.last == search->proc_number;
}

__verified_once int lock_place_examine(struct lock_search *search, const struct unwinder *unwinder,
				       __u64 place)
{
	return search && unwinder &&
	       lock_place_read(search, (const struct pt_regs *)unwinder->regs, place);
}

/*
 * A waiter has only just joined the list, so it is nearly always at one end. If it is not, the lock
 * is the only one of its tranche in reach, or else the one in the usual place. Otherwise this gives
 * 0. The registers are those in the probes' unwinder.
 */
__verified_once __u64 awaited_lock_find(struct task_state *state, __u32 tranche)
{
	struct lock_search search = { .tranche = tranche };
	__u8 *usual_place = &lock_places[tranche % sizeof(lock_places)];
	__u64 usual = 0;

	if (!state)
		return 0;
	if (tranche < settings.sleeps.individual_locks) {
		if (!state->main_lwlocks)
			user_read(&state->main_lwlocks, sizeof(state->main_lwlocks),
				  settings.sleeps.lwlocks_pointer, NULL);
		return state->main_lwlocks ? state->main_lwlocks + tranche * LWLOCK_STRIDE : 0;
	}
	if (tranche == CONTENT_LOCK_TRANCHE)
		search.buffers_size = buffers_locate(&search.buffers);
	search.proc_number = state->proc ? state->proc_number : MAX_PROCS;
	if (*usual_place) {
		if (lock_place_examine(&search, &state->unwinders[1], *usual_place - 1))
			return search.candidate;
		usual = search.candidate;
	}
	for (__u64 place = 0; place < SEARCHED_PLACES; place++) {
		if (lock_place_examine(&search, &state->unwinders[1], place)) {
			*usual_place = place + 1;
			return search.candidate;
		}
	}
	return search.ambiguous ? usual : search.found;
}

#endif
