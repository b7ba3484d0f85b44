/* SPDX-License-Identifier: MIT */
/* What the processes of one server share: the settings in force, and the counters. */
#ifndef PG_ONCPU_SHARED_H
#define PG_ONCPU_SHARED_H

#include "port/atomics.h"

#include "oncpu/lib/oncpu.h"
#include "pg_oncpu/tranche_stats.h"

enum policy {
	POLICY_STOCK,
	POLICY_YIELD,
	POLICY_HINT,
	POLICY_BLIND,
};

/* In the order of the view's columns. */
enum counter {
	COUNT_WAITS,
	COUNT_STOCK_WAITS,
	COUNT_SPINS,
	COUNT_LINGERS,
	COUNT_YIELDS,
	COUNT_AWAITS,
	COUNT_BACK_OFFS,
	COUNTERS,
};

/* Waiters count in different cache lines, lest the counting become the contention. */
#define SHARDS 128

union shard {
	pg_atomic_uint64 counters[COUNTERS];
	char padding[PG_CACHE_LINE_SIZE];
};

/* The lock for which a process last queued, and when. Processes beyond these share slots. */
#define QUEUED_SLOTS 4096

struct queued {
	const void *lock;
	uint64 since_ns;
};

#define OVERDUE_SLOTS 256

/* The most that pg_oncpu.max_lwlock_spinners can be. */
#define MAX_SEATS 16

struct demand {
	pg_atomic_uint32 statements;
	pg_atomic_uint32 uses; /* not yet spent on reviews */
	volatile uint64 reviewed_ns;
};

#define own_cache_line pg_attribute_aligned(PG_CACHE_LINE_SIZE)

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps writers apart */
struct shared {
	/*
	 * The postmaster's settings. A backend rereads its own only between statements, which is
	 * too late for one that is waiting. The benchmark writes to these five directly.
	 */
	volatile int policy;
	volatile int max_spins;
	volatile int max_linger_us;
	volatile int max_lwlock_spin_us;
	volatile int max_lwlock_spinners;

	volatile uint64 low_demand_until_ns own_cache_line; /* by CLOCK_MONOTONIC_COARSE */
	struct demand demand own_cache_line;
	union shard shards[SHARDS] own_cache_line;

	pg_atomic_uint64 seats[ONCPU_BUCKETS][MAX_SEATS]; /* by a hash of the lock */

	struct queued queued[QUEUED_SLOTS];	/* by the number of a PGPROC */
	volatile uint32 overdue[OVERDUE_SLOTS]; /* such a number, by a hash of the lock */

	/* What the log last said: a result of oncpu_join(), and when the table was full. */
	pg_atomic_uint32 last_result;
	pg_atomic_uint32 full_minute;
};

/* NULL unless the library was preloaded. */
extern struct shared *shared;
extern struct tranche_stats *tranche_stats;

/* pg_oncpu.policy as this process last read it. */
extern int own_policy;

#endif
