// SPDX-License-Identifier: MIT
/*
 * Weighs what hints cost against what they are used for.
 *
 * The provider works at each context switch, so the cost goes with the number of statements. After
 * every so many, one backend reviews how much use there has been. A verdict of "little" runs out
 * by itself, so a server that is not busy always has hints.
 */
#include "postgres.h"

#include "base/util.h"
#include "pg_oncpu/demand.h"
#include "pg_oncpu/shared.h"

#define REVIEW_STATEMENTS 512
#define VERDICT_NS (500 * NS_PER_MS)

/* A statement's switches cost about an eighth of the sleep and wake-up that a win saves. */
#define ENOUGH_USES (REVIEW_STATEMENTS / 8)

/* Uses come in bursts, so some are saved for later reviews. */
#define MAX_USES (16 * ENOUGH_USES)

/* A sleep for a spinlock lasts far longer than one for an LWLock. */
#define SPINLOCK_SLEEP_USES (ENOUGH_USES / 2)

/* A process reports in batches, to keep off the shared cache line. */
#define STATEMENT_BATCH 16
#define USE_BATCH 8

static void review(struct demand *demand)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);
	uint32 uses = pg_atomic_read_u32(&demand->uses);
	bool little = uses < ENOUGH_USES;

	pg_atomic_write_u32(&demand->uses, little ? 0 : uses - ENOUGH_USES);
	shared->low_demand_until_ns =
		little && now - demand->reviewed_ns < VERDICT_NS ? now + VERDICT_NS : 0;
	demand->reviewed_ns = now;
}

bool demand_note_statement(void)
{
	static unsigned int statements;
	struct demand *demand = &shared->demand;

	if (++statements % STATEMENT_BATCH ||
	    pg_atomic_add_fetch_u32(&demand->statements, STATEMENT_BATCH) % REVIEW_STATEMENTS)
		return false;
	review(demand);
	return true;
}

static void uses_report(int count)
{
	pg_atomic_uint32 *uses = &shared->demand.uses;

	if (pg_atomic_read_u32(uses) < MAX_USES &&
	    pg_atomic_add_fetch_u32(uses, count) >= ENOUGH_USES && shared->low_demand_until_ns)
		shared->low_demand_until_ns = 0;
}

void demand_note_win(void)
{
	static unsigned int wins;

	if (++wins % USE_BATCH == 0)
		uses_report(USE_BATCH);
}

void demand_note_spinlock_sleep(void)
{
	uses_report(SPINLOCK_SLEEP_USES);
}

bool demand_is_low(void)
{
	return clock_ns(CLOCK_MONOTONIC_COARSE) < shared->low_demand_until_ns;
}
