/* SPDX-License-Identifier: MIT */
/*
 * liboncpu: is that task on a CPU, and how to wait for it if it is not.
 *
 * Functions that return int give a negative errno value on failure. Only oncpu_open() sets errno,
 * and only it and oncpu_add_ranges() allocate. Nothing starts a thread or touches signals.
 */
#ifndef ONCPU_H
#define ONCPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "oncpu_uapi.h"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * One thread's view of one table. Each thread opens its own. A forked child may go on using its
 * copy, ranges included: its first oncpu_join() makes it a member in its own right.
 */
struct oncpu;

enum oncpu_provider {
	ONCPU_PROVIDER_NONE,
	ONCPU_PROVIDER_MODULE,
	ONCPU_PROVIDER_BPF,
};

/* Makes an unguessable token. Whoever has it, and the same user id, can share the table. */
int oncpu_token_create(struct oncpu_token *token);

/* Contacts no provider, so it fails (NULL) only for want of memory. */
struct oncpu *oncpu_open(const struct oncpu_token *token);
void oncpu_close(struct oncpu *oncpu);

/*
 * Makes sure that the caller is in the table of a live provider, and returns 0 if it is. Call it
 * often, and before each wait: this is where a dead provider is dropped and a new one picked up.
 * It costs one read of the coarse clock, and looks for a provider at most four times a second.
 *
 * It waits up to timeout_ms for `oncpu serve` to answer, and with 0 never blocks; -EINPROGRESS
 * means that a later call will collect the answer, and turns into -ETIMEDOUT after a second.
 * -ENOENT: no provider. -ENOSPC: the table is full. -EDQUOT: the user has too many tables. -EPROTO:
 * another version. -EACCES. After any failure the functions below still work, and know nothing. It
 * keeps at most one descriptor.
 */
int oncpu_join(struct oncpu *oncpu, int timeout_ms);

/* Whether the caller is in the table of a live provider. Unlike oncpu_join(), it contacts none. */
bool oncpu_joined(const struct oncpu *oncpu);

/* 0 if a provider answers within timeout_ms, or an error as of oncpu_join(). It joins nothing. */
int oncpu_ping(int timeout_ms);

/* For such an error: a clause that gives its cause, and a sentence with the remedy or NULL. */
const char *oncpu_error_cause(int result);
const char *oncpu_error_remedy(int result);

/* As of the last oncpu_join(): the provider, its ONCPU_CAP_ flags, and the caller's id or 0. */
enum oncpu_provider oncpu_provider(const struct oncpu *oncpu);
uint32_t oncpu_capabilities(const struct oncpu *oncpu);
uint64_t oncpu_self(const struct oncpu *oncpu);

/*
 * Adds code ranges, at run-time addresses, sorted and disjoint. They replace any that they
 * overlap, and apply to every member. They are kept, and given to each provider that is joined.
 */
int oncpu_add_ranges(struct oncpu *oncpu, const struct oncpu_range *ranges, size_t count);

/*
 * Says where the calling thread lists the locks that it holds, or with NULL that it does not. The
 * description is kept, also by forked children, and given to each provider that is joined.
 */
int oncpu_set_hold_list(struct oncpu *oncpu, const struct oncpu_hold_list *list);

/* The same for an array of numbered locks, which a provider with ONCPU_CAP_ARRAY reads as well. */
int oncpu_set_hold_array(struct oncpu *oncpu, const struct oncpu_hold_array *array);

/* A member's state, in one load from the table. */
enum oncpu_state oncpu_state(const struct oncpu *oncpu, uint64_t id);

/* The state of any task of this user, by asking the provider. -ESRCH; -ENOENT for no provider. */
int oncpu_pid_state(pid_t pid);

/* A member as it was at one moment. ONCPU_ID_PID(id) is its PID. */
struct oncpu_task {
	uint64_t id;
	enum oncpu_state state;
	uint32_t runs;
	uint32_t cpu;
	uint32_t reserved;
};

/*
 * Look at a member by its id, or at the one that was switched out while it held `address`. If
 * there is none they return false, with *task zeroed. Neither makes a system call.
 */
bool oncpu_task(const struct oncpu *oncpu, uint64_t id, struct oncpu_task *task);
bool oncpu_holder(const struct oncpu *oncpu, const volatile void *address, struct oncpu_task *task);

/* The members that are off their CPUs with one lock on their lists. */
struct oncpu_holders {
	uint32_t preempted;
	uint32_t sleeping;
	uint32_t unlisted; /* so many more may be, of whom nothing is known */
	uint32_t reserved;
	/* A sleeping one, or else one that last ran on the caller's CPU, or else any; or zeroes. */
	struct oncpu_task task;
};

/*
 * Returns whether any of the three counts is above 0. While all of the lock's holders run, that
 * reads one cache line. It makes no system call, and is always false without ONCPU_CAP_HOLDS.
 */
bool oncpu_holders(const struct oncpu *oncpu, const volatile void *lock,
		   struct oncpu_holders *holders);

/*
 * Pauses or resumes the whole table, with ONCPU_CAP_PAUSE. Members that are switched out while it
 * is paused still show as running, which saves most of what their switches cost. Asking for the
 * present setting only reads it. A new table is not paused.
 */
void oncpu_pause(const struct oncpu *oncpu, bool paused);
bool oncpu_paused(const struct oncpu *oncpu);

/* Gives up the CPU: to that member with ONCPU_CAP_YIELD, otherwise (or for id 0) to anyone. */
void oncpu_yield(const struct oncpu *oncpu, uint64_t id);

/*
 * Sleeps until the task has run since it was looked at, or is gone (0), for at most timeout_ns,
 * capped at ONCPU_MAX_AWAIT_NS (-ETIMEDOUT), or until a signal is handled (-EINTR).
 */
int oncpu_await(const struct oncpu *oncpu, const struct oncpu_task *task, uint64_t timeout_ns);

enum oncpu_action {
	ONCPU_SPIN,	/* pause, and try the lock again */
	ONCPU_YIELD,	/* oncpu_yield() */
	ONCPU_AWAIT,	/* sleep until the holder has run */
	ONCPU_BACK_OFF, /* nothing says when to come back: sleep for a while, longer each time */
};

/* One wait for one lock, so far. Zero it, and keep it up to date. */
struct oncpu_wait {
	enum oncpu_state holder;
	bool holder_shares_cpu; /* it last ran on the waiter's CPU */
	bool may_linger;	/* the caller, who bounds this, would rather keep its CPU for now */
	uint32_t max_spins;
	uint32_t spins;	 /* since the waiter last gave up the CPU */
	uint32_t yields; /* in all */
	uint32_t sleeps; /* in all */
	uint32_t reserved[2];
};

/* The wait policy: what to do next. A pure function. */
enum oncpu_action oncpu_policy(const struct oncpu_wait *wait);

/* A lock for memory shared within one PID namespace. All zeroes is unlocked. */
struct oncpu_spinlock {
	uint64_t word; /* names the holder */
	uint32_t sleepers;
	uint32_t turns;
};

/*
 * 0 with the lock held. -EOWNERDEAD, also with the lock held, if its holder died: what it guards
 * may need repair. -EDEADLK if the caller holds it already. They call oncpu_join() themselves.
 */
int oncpu_spin_lock(struct oncpu *oncpu, struct oncpu_spinlock *lock);
bool oncpu_spin_trylock(struct oncpu *oncpu, struct oncpu_spinlock *lock);
void oncpu_spin_unlock(struct oncpu *oncpu, struct oncpu_spinlock *lock);

/* The holder's PID, or 0. */
pid_t oncpu_spin_holder(const struct oncpu_spinlock *lock);

#ifdef __cplusplus
}
#endif

#endif
