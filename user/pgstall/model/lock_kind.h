/* SPDX-License-Identifier: MIT */
/* The kinds of lock, and all that the model and the reports need to know of each. */
#ifndef MODEL_LOCK_KIND_H
#define MODEL_LOCK_KIND_H

#include <stdbool.h>

enum lock_kind {
	LOCK_SPINLOCK,
	LOCK_LWLOCK,
	LOCK_BUFFER_HEADER,
	LOCK_WAIT_LIST,
	LOCK_GROUP_UPDATE,
	LOCK_KIND_COUNT,
};

struct lock_traits {
	const char *name;  /* in recordings, JSON, CSV and metrics; never changed once released */
	const char *words; /* in a sentence */

	/* Goes before a lock's name in a narrow column, if that could be taken for an LWLock's. */
	const char *prefix;

	/* The name of all the locks whose address is not known, if the kind is named by address. */
	const char *unaddressed;

	bool queues;	   /* a waiter sleeps until it is woken; otherwise it spins */
	bool is_implied;   /* a table of locks names the kind of every lock but these */
	bool has_site;	   /* the key has the function, file and line that took the lock */
	bool has_offset;   /* the name may end in "+offset", the lock's place in a structure */
	bool has_modes;	   /* it is taken in one of enum wait_mode */
	bool has_acquires; /* LWLockAcquire takes it, so that its calls can be counted */
	bool has_leader; /* the waiters follow a backend that does their work, and holds nothing */

	/* How `pgstall blockers` finds a holder. With neither, it cannot. */
	bool held_in_list; /* the holder lists the lock in its own memory */
	bool held_in_code; /* the holder is in a critical section that analysis has found */
};

extern const struct lock_traits lock_kinds[LOCK_KIND_COUNT];

/* The table's names as a plain list, which is how the names of every other enum are looked up. */
extern const char *lock_kind_names[LOCK_KIND_COUNT];

#endif
