/* SPDX-License-Identifier: MIT */
/* The locks that the benchmark compares, behind one interface. */
#ifndef BENCH_ONCPU_RIVALS_H
#define BENCH_ONCPU_RIVALS_H

#include <pthread.h>

#include "oncpu/lib/oncpu.h"

/* In shared memory. Each kind uses its own member. */
struct lock {
	_Alignas(128) int waiters;
	_Alignas(128) union {
		struct oncpu_spinlock hinted;
		pthread_mutex_t mutex;
		char byte;
	};
};

struct rival {
	const char *name;
	void (*init)(struct lock *lock); /* may be NULL */
	void (*acquire)(struct lock *lock);
	void (*release)(struct lock *lock);
	int spins_per_delay; /* for PostgreSQL's back-off; 0 adapts */
};

/* Picks the kind of lock for this process and its children. NULL if there is no such name. */
const struct rival *rival_choose(const char *name, struct oncpu *handle);

#endif
