/* SPDX-License-Identifier: MIT */
/*
 * What spinning for LWLocks has won and wasted, as it lies in the server's shared memory.
 *
 * The shared-memory index lists it as TRANCHE_STATS_NAME, if spinning is on. Readers outside the
 * server include this header, so it needs none of PostgreSQL's. They check `magic` and `version`,
 * and add up the shards. Counters only grow, from 0 at each start of the server.
 */
#ifndef PG_ONCPU_TRANCHE_STATS_H
#define PG_ONCPU_TRANCHE_STATS_H

#include <stdint.h>

#define TRANCHE_STATS_NAME "pg_oncpu tranches"
#define TRANCHE_STATS_MAGIC 0x6f6e6370U
#define TRANCHE_STATS_VERSION 1

/* A contender counts in its CPU's shard, lest the counting become the contention. */
#define TRANCHE_STATS_SHARDS 32

/* A row's number is the tranche's id, but for the last two. */
#define TRANCHE_STATS_ROWS 256
#define TRANCHE_ROW_OTHERS 254	/* every tranche with this id or a higher one */
#define TRANCHE_ROW_CONTENT 255 /* the content locks of 19, which are not LWLocks */

/*
 * A contender is a call that found its lock taken. Each adds 1 to exactly one of the first five.
 * All but the winners then go on to PostgreSQL's queue.
 */
enum tranche_counter {
	TRANCHE_WON,	   /* the lock came free while it spun */
	TRANCHE_TIMEOUTS,  /* it spun for as long as it may */
	TRANCHE_OFF_CPU,   /* it stopped, or never began, because a holder was off its CPU */
	TRANCHE_SKIPPED,   /* it did not spin, because that has not been paying in this tranche */
	TRANCHE_DEFERRED,  /* a waiter had queued for long, or enough others were spinning */
	TRANCHE_YIELDS,	   /* times that one gave its CPU to a holder */
	TRANCHE_WON_NS,	   /* the winners' time spinning, without their yields */
	TRANCHE_WASTED_NS, /* the others' */
	TRANCHE_COUNTERS,
};

struct tranche_stats {
	uint32_t magic;
	uint32_t version;
	uint64_t reserved[7];
	uint64_t counters[TRANCHE_STATS_SHARDS][TRANCHE_STATS_ROWS][TRANCHE_COUNTERS];
};

#endif
