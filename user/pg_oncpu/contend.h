/* SPDX-License-Identifier: MIT */
/* What a process does between finding an LWLock taken and queueing for it. */
#ifndef PG_ONCPU_CONTEND_H
#define PG_ONCPU_CONTEND_H

#include "storage/proclist_types.h"

/* One call's wish for an LWLock, or for a content lock of 19. */
struct contender {
	void *lock;
	const void *name; /* under which its holders are published */
	int mode;
	int row; /* of struct tranche_stats */
	const volatile proclist_head *waiters;
	/* True once the caller need not queue. It must not write to a lock that is taken. */
	bool (*look)(void *lock, int mode);
};

/* Spins until look() returns true. False if the caller is to queue instead, and will at once. */
bool contend(const struct contender *contender);

#endif
