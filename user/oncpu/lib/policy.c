// SPDX-License-Identifier: MIT
/* The wait policy, which oncpu_spinlock and pg_oncpu share. */
#include "oncpu/lib/oncpu.h"

/* Among many waiters a yield only passes the CPU to another waiter, so each tries just once. */
#define MAX_YIELDS 1

enum oncpu_action oncpu_policy(const struct oncpu_wait *wait)
{
	switch (wait->holder) {
	case ONCPU_PREEMPTED:
		/* We are not in its way, and our CPU would only go to the lock's next waiter. */
		if (wait->may_linger && !wait->holder_shares_cpu)
			return ONCPU_SPIN;
		/* A holder that is queued on our CPU can run after a yield, which is cheap. */
		if (wait->holder_shares_cpu && wait->yields < MAX_YIELDS)
			return ONCPU_YIELD;
		return ONCPU_AWAIT;
	case ONCPU_SLEEPING:
		return ONCPU_AWAIT;
	case ONCPU_RUNNING:
		/* Bounded, since the hint may be wrong and a hypervisor can stop a whole CPU. */
		return wait->spins < wait->max_spins ? ONCPU_SPIN : ONCPU_BACK_OFF;
	default:
		if (wait->spins < wait->max_spins)
			return ONCPU_SPIN;
		return wait->yields < MAX_YIELDS ? ONCPU_YIELD : ONCPU_BACK_OFF;
	}
}
