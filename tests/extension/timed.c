// SPDX-License-Identifier: MIT
/* Spends time in known functions, with and without a lock, and measures that time itself. */
#include "known_waits.h"

#define STEPS_PER_CHECK 50000

/* The seed differs so that no compiler merges two of these, or leaves one for a jump to another. */
static pg_attribute_always_inline int64 burn(int64 ns, uint64 seed)
{
	int64 start = now_ns(CLOCK_THREAD_CPUTIME_ID), spent;

	do {
		for (int i = 0; i < STEPS_PER_CHECK; i++) {
			seed = seed * 6364136223846793005 + 1;
			__asm__ volatile("" : "+r"(seed));
		}
		spent = now_ns(CLOCK_THREAD_CPUTIME_ID) - start;
	} while (spent < ns);
	return spent;
}

static __attribute__((noipa)) int64 burn_holding(int64 ns)
{
	return burn(ns, 1);
}

static __attribute__((noipa)) int64 burn_freely(int64 ns)
{
	return burn(ns, 2);
}

struct hold_times {
	int64 wall_ns, cpu_ns, free_cpu_ns;
};

static pg_attribute_always_inline void while_held(struct hold_times *times, int64 ns, long nap_us)
{
	int64 start = now_ns(CLOCK_MONOTONIC);

	times->cpu_ns += burn_holding(ns);
	if (nap_us)
		pg_usleep(nap_us);
	times->wall_ns += now_ns(CLOCK_MONOTONIC) - start;
}

static pg_noinline void hold_spinlock(slock_t *lock, struct hold_times *times, int64 ns,
				      long nap_us)
{
	SpinLockAcquire(lock);
	while_held(times, ns, nap_us);
	SpinLockRelease(lock);
}

/*
 * hold_timed(kind, number, rounds, running_us, sleeping_us, free_us). In each round it runs and
 * then sleeps with the lock held, and runs without it.
 */
PG_FUNCTION_INFO_V1(hold_timed);
Datum hold_timed(PG_FUNCTION_ARGS)
{
	struct target target = target_of(fcinfo);
	int64 running_ns = (int64)PG_GETARG_INT32(3) * 1000;
	long nap_us = PG_GETARG_INT32(4);
	struct hold_times times = { 0 };

	for (int round = 0; round < PG_GETARG_INT32(2); round++) {
		if (target.spinlock) {
			hold_spinlock(target.spinlock, &times, running_ns, nap_us);
		} else if (target.page) {
			LockBuffer(target.page, BUFFER_LOCK_SHARE);
			while_held(&times, running_ns, nap_us);
			LockBuffer(target.page, BUFFER_LOCK_UNLOCK);
		} else {
			LWLockAcquire(target.lwlock, LW_SHARED);
			while_held(&times, running_ns, nap_us);
			LWLockRelease(target.lwlock);
		}
		times.free_cpu_ns += burn_freely((int64)PG_GETARG_INT32(5) * 1000);
	}
	target_unpin(&target);
	PG_RETURN_TEXT_P(
		cstring_to_text(psprintf("%lld %lld %lld", (long long)times.wall_ns,
					 (long long)times.cpu_ns, (long long)times.free_cpu_ns)));
}
