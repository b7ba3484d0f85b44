/* SPDX-License-Identifier: MIT */
/* Where to probe a PostgreSQL executable, and what the registers hold there. */
#ifndef BINARY_PLAN_H
#define BINARY_PLAN_H

#include "binary/image.h"
#include "binary/rule.h"

#define PLAN_MAX_POINTS 8
#define PLAN_MAX_SLEEPS 48
#define PLAN_MAX_SPIN_CALLERS 128

/*
 * A rule that may be missing. It holds before the probed instruction runs. With no base register
 * its displacement is a link-time address.
 */
struct location {
	bool known;
	struct address_rule rule;
};

/* An instruction to probe. */
struct probe_point {
	uint64_t address; /* 0: not found */
	bool emulated;	  /* the kernel emulates it, which saves the second trap of a single step */
};

/*
 * A call of perform_spin_delay, in s_lock or any other loop. It is a direct call.
 *
 * Link-time optimisation splits that function. The loop then counts its spins by itself, and calls
 * the rest only to sleep.
 */
struct spin_caller {
	uint64_t return_address;
	uint64_t callee;
	bool in_s_lock;
	bool counts_inline;	      /* `callee` is the part that sleeps */
	struct location lock;	      /* the word spun on; holds at the callee's spin_sleep */
	struct location lock_at_call; /* the same in the caller's frame, before the call pushes */
	struct location status_at_call;
};

/* Hit once a sleep: `delays` is incremented, `spins` not yet reset. */
struct spin_sleep {
	struct probe_point point;
	struct location status, return_address;
};

#define PLAN_MAX_SPIN_SLEEPS 2

struct spin_plan {
	/* In s_lock, once a call, with its four arguments still in their registers. */
	struct probe_point entry;
	struct location entry_return_address;

	/*
	 * In s_lock, once before each exchange and never on it. Turns that only read do not hit it,
	 * unless `probed_every_turn`.
	 */
	struct {
		struct probe_point point;
		struct location lock, status;
		/* Known where the loop keeps that count in a register's low half, not in `status`.
		 */
		struct location spins, delays;
	} attempts[PLAN_MAX_POINTS];
	size_t attempt_count;
	/* Every turn exchanges, or nothing lies between its look at the lock and the exchange. */
	bool probed_every_turn;

	/* In perform_spin_delay, in the part that was split from it, or in both. */
	struct spin_sleep sleeps[PLAN_MAX_SPIN_SLEEPS];
	size_t sleep_count;

	struct spin_caller callers[PLAN_MAX_SPIN_CALLERS];
	size_t caller_count;
};

struct sleep_plan {
	/* Each is hit once for each wait on a semaphore, just before it. */
	struct probe_point points[PLAN_MAX_SLEEPS];
	size_t point_count;

	struct symbol wrapper; /* PGSemaphoreLock */
	/* An address in each function that calls that, or has it inlined; some more than once. */
	uint64_t sleepers[2 * PLAN_MAX_SLEEPS];
	size_t sleeper_count;
};

struct hot_function {
	uint64_t address;	  /* its first instruction, for a return probe; 0: not found */
	struct probe_point entry; /* once a call, with the first argument still in its register */
	struct location entry_stack; /* at entry: the stack pointer as it was at `address` */
	struct probe_point returns[PLAN_MAX_POINTS]; /* all, for kernels whose return probes harm */
	size_t return_count;			     /* 0 if they are not all known */
};

/* Each part is whole or absent; an absent one has the reason in its `problem`. */
struct probe_plan {
	struct spin_plan spin;
	struct sleep_plan sleeps;
	struct hot_function acquire, hash_search;

	const char *spin_problem, *sleep_problem;
	const char *acquire_problem, *hash_search_problem;
};

void plan_build(const struct image *image, struct probe_plan *plan);

#endif
