/* SPDX-License-Identifier: MIT */
/*
 * When a spinlock counts as stuck.
 *
 * PostgreSQL panics instead of taking its 1,001st sleep. The extension's sleeps have other lengths,
 * so they count by the time that they took, at the mean length of one of PostgreSQL's.
 */
#ifndef PG_ONCPU_STUCK_H
#define PG_ONCPU_STUCK_H

#include <stdbool.h>

#include "base/util.h"

#define STOCK_MAX_SLEEPS 1000

/* They grow from 1 ms by a random factor of 1 to 2, and start again once past 1 s. */
#define STOCK_MEAN_SLEEP_NS (139 * NS_PER_MS)

/* The extension's own sleeps in one wait. */
struct own_sleeps {
	int count;
	uint64_t ns;
};

/*
 * A sleep counts for little more than was asked for: a server that was frozen for minutes, holder
 * and all, must not panic as it thaws. The margin is for timer slack and the run queue.
 */
static inline void own_sleeps_add(struct own_sleeps *own, uint64_t asked_ns, uint64_t took_ns)
{
	own->count++;
	own->ns += MIN(took_ns, 2 * asked_ns);
}

/* `all_sleeps` includes the extension's. */
static inline bool wait_is_stuck(const struct own_sleeps *own, int all_sleeps)
{
	return all_sleeps - own->count + own->ns / STOCK_MEAN_SLEEP_NS >= STOCK_MAX_SLEEPS;
}

#endif
