/* SPDX-License-Identifier: MIT */
/* What the files of the running server say about its locks, at their run-time addresses. */
#ifndef PG_ONCPU_SCAN_H
#define PG_ONCPU_SCAN_H

#include "oncpu/lib/oncpu_uapi.h"
#include "kmod/oncpu_uapi.h"
#include "pg_oncpu/patch.h"
#include "pg_oncpu/redirect.h"

/* The functions that take an LWLock or, from 19, a content lock. */
enum taker {
	TAKER_ACQUIRE,
	TAKER_LOCK_BUFFER,
	TAKERS,
};

struct scan {
	struct patch_site calls[PLAN_MAX_SPIN_CALLERS]; /* of perform_spin_delay */
	bool counts_inline[PLAN_MAX_SPIN_CALLERS];	/* as in struct spin_caller */
	size_t call_count;
	uintptr_t spins_per_delay;	 /* its address */
	size_t site_count, mapped_count; /* calls of s_lock, and those whose section is known */
	struct redirect takers[TAKERS];	 /* without their hooks; empty if not in this version */
	uintptr_t held_lwlocks, num_held_lwlocks; /* addresses, or 0 */
	uintptr_t pinned_buffers;		  /* PrivateRefCountArray from 19, or 0 */
	uintptr_t acquire_probe; /* where pgstall counts the calls of LWLockAcquire, or 0 */
	size_t range_count;
	struct oncpu_range
		ranges[]; /* sorted; of the executable and the extensions loaded so far */
};

/* The caller frees the result. NULL on failure. SIGCHLD must be blocked or have no handler. */
struct scan *scan_server(struct error *error);

#endif
