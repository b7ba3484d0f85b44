/* SPDX-License-Identifier: MIT */
/* When a contender for an LWLock spins, how often it looks, and when it gives up. All is pure. */
#ifndef PG_ONCPU_LWLOCK_POLICY_H
#define PG_ONCPU_LWLOCK_POLICY_H

#include <stdbool.h>

#include "base/util.h"

/*
 * The gap between looks at the lock. A look takes the lock's cache line from the holder, and a win
 * takes the lines of the data too. So a process that keeps colliding stays away for longer, and
 * the holder gets through several holds with a warm cache.
 */
#define MIN_GAP_NS 500ULL
#define MAX_GAP_NS (8 * NS_PER_US)
#define COLLIDING_NS (20 * NS_PER_US) /* from the end of one spin to the start of the next */

/*
 * A win earns a tranche 1, and a time-out costs it this much. In debt, it sits out some turns. A
 * holder that sleeps costs as much: where many do, they set the pace, and spinning gains nothing.
 */
#define LOSS_PRICE 8
#define MAX_CREDIT 32
#define TURNS_OUT 64

/* With many processes on a CPU, a second yield would only pass it to another contender. */
#define MAX_YIELDS 1

/*
 * Once a waiter has queued for this long, nobody spins for its lock until it has had it. Those who
 * defer to it lengthen the queue, so with a tenth of this they keep falling overdue themselves.
 */
#define PATIENCE_NS (100 * NS_PER_MS)

static inline uint64_t gap_widen(uint64_t gap_ns)
{
	return MIN(MAX(2 * gap_ns, MIN_GAP_NS), MAX_GAP_NS);
}

/* The first gap of a spin, from the last gap of the previous one and the time since it ended. */
static inline uint64_t gap_first(uint64_t last_gap_ns, uint64_t since_ns)
{
	return since_ns < COLLIDING_NS ? gap_widen(last_gap_ns) : MIN_GAP_NS;
}

/* A tranche's credit starts at 0. Its contenders spin unless that is negative. */
static inline int credit_after_win(int credit)
{
	return MIN(credit + 1, MAX_CREDIT);
}

static inline int credit_after_loss(int credit)
{
	return credit >= LOSS_PRICE ? credit - LOSS_PRICE : -TURNS_OUT;
}

static inline int credit_after_skip(int credit)
{
	return credit + 1;
}

enum holders {
	HOLDERS_RUNNING,      /* as far as anyone knows */
	HOLDER_BEHIND_CALLER, /* preempted, and queued on the contender's own CPU */
	HOLDER_ELSEWHERE,     /* preempted and queued on another, or unlisted */
	HOLDER_ASLEEP,
};

enum spin_step {
	STEP_LOOK, /* let a gap pass, and take the lock if it is free */
	STEP_YIELD,
	STEP_QUEUE,
};

static inline enum spin_step spin_step(enum holders holders, int yields, uint64_t spun_ns,
				       uint64_t bound_ns)
{
	if (holders == HOLDER_BEHIND_CALLER && yields < MAX_YIELDS)
		return STEP_YIELD;
	return holders == HOLDERS_RUNNING && spun_ns < bound_ns ? STEP_LOOK : STEP_QUEUE;
}

#endif
