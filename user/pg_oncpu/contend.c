// SPDX-License-Identifier: MIT
/* Spins for an LWLock as lwlock_policy.h says, and keeps the score. */
#include "postgres.h"

#include <sched.h>

#include "base/arch/cpu.h"
#include "pg_oncpu/contend.h"
#include "pg_oncpu/demand.h"
#include "pg_oncpu/lwlock_policy.h"
#include "pg_oncpu/overdue.h"
#include "pg_oncpu/provider.h"
#include "pg_oncpu/seats.h"
#include "pg_oncpu/shared.h"

/* Each process learns for itself, so that learning shares no cache line. */
static int credits[TRANCHE_STATS_ROWS];
static uint64_t gap_ns, last_spin_ns;

struct spin {
	const struct contender *contender;
	const struct oncpu *table; /* NULL for a blind spin */
	uint64_t *counters;
	uint64_t now, spun_ns;
	enum holders holders; /* at the last look */
	struct seat seat;
};

static void count(const struct spin *spin, enum tranche_counter counter, uint64_t amount)
{
	__atomic_fetch_add(&spin->counters[counter], amount, __ATOMIC_RELAXED);
}

static enum holders holders_find(const struct spin *spin, uint64_t *id)
{
	struct oncpu_holders off_cpu;

	if (!spin->table || !oncpu_holders(spin->table, spin->contender->name, &off_cpu))
		return HOLDERS_RUNNING;
	*id = off_cpu.task.id;
	if (off_cpu.task.state == ONCPU_PREEMPTED && off_cpu.task.cpu == (uint32_t)sched_getcpu())
		return HOLDER_BEHIND_CALLER;
	return off_cpu.sleeping ? HOLDER_ASLEEP : HOLDER_ELSEWHERE;
}

/*
 * Timed by the clock, since the length of a pause differs tenfold between processors. A gap that
 * ends far too late was spent off the CPU, and counts for no more than twice its length.
 */
static void gap_pass(struct spin *spin, uint64_t length_ns)
{
	uint64_t start = spin->now;

	do {
		cpu_relax();
		spin->now = clock_ns(CLOCK_MONOTONIC);
	} while (spin->now - start < length_ns);
	spin->spun_ns += MIN(spin->now - start, 2 * length_ns);
}

/* Most spins are won at the first look, so that needs no seat. */
static bool may_go_on(struct spin *spin, uint64_t left_ns)
{
	return !spin->table || !spin->spun_ns || spin->seat.place ||
	       seat_take(&spin->seat, spin->contender->lock, spin->now, left_ns);
}

static enum tranche_counter spin_run(struct spin *spin)
{
	const struct contender *contender = spin->contender;
	const uint64_t bound_ns = shared->max_lwlock_spin_us * NS_PER_US;
	int yields = 0;

	gap_ns = gap_first(gap_ns, spin->now - last_spin_ns);
	for (;; gap_ns = gap_widen(gap_ns)) {
		uint64_t holder = 0;

		spin->holders = holders_find(spin, &holder);
		switch (spin_step(spin->holders, yields, spin->spun_ns, bound_ns)) {
		case STEP_LOOK:
			if (!may_go_on(spin, bound_ns - spin->spun_ns))
				return TRANCHE_DEFERRED;
			gap_pass(spin, MIN(gap_ns, bound_ns - spin->spun_ns));
			break;
		case STEP_YIELD:
			yields++;
			count(spin, TRANCHE_YIELDS, 1);
			oncpu_yield(spin->table, holder);
			spin->now = clock_ns(CLOCK_MONOTONIC);
			break;
		case STEP_QUEUE:
			return spin->holders == HOLDERS_RUNNING ? TRANCHE_TIMEOUTS
								: TRANCHE_OFF_CPU;
		}
		if (contender->look(contender->lock, contender->mode))
			return TRANCHE_WON;
	}
}

static enum tranche_counter spin_if_fit(struct spin *spin)
{
	const struct contender *contender = spin->contender;
	int *credit = &credits[contender->row];
	enum tranche_counter outcome;

	if (spin->table && *credit < 0) {
		*credit = credit_after_skip(*credit);
		return TRANCHE_SKIPPED;
	}
	if (overdue_waiter_exists(contender->lock, contender->waiters, spin->now))
		return TRANCHE_DEFERRED;

	outcome = spin_run(spin);
	seat_leave(&spin->seat);
	last_spin_ns = spin->now;
	if (!spin->table)
		return outcome;
	if (outcome == TRANCHE_WON) {
		*credit = credit_after_win(*credit);
		demand_note_win();
	} else if (outcome == TRANCHE_TIMEOUTS || spin->holders == HOLDER_ASLEEP) {
		*credit = credit_after_loss(*credit);
	}
	return outcome;
}

bool contend(const struct contender *contender)
{
	unsigned int shard = (unsigned int)sched_getcpu() % TRANCHE_STATS_SHARDS;
	struct spin spin = { .contender = contender,
			     .counters = tranche_stats->counters[shard][contender->row],
			     .now = clock_ns(CLOCK_MONOTONIC) };
	enum tranche_counter outcome;

	if (shared->policy == POLICY_HINT) {
		spin.table = provider_table();
		if (!spin.table || !(oncpu_capabilities(spin.table) & ONCPU_CAP_HOLDS))
			return false;
	}
	outcome = spin_if_fit(&spin);
	count(&spin, outcome, 1);
	count(&spin, outcome == TRANCHE_WON ? TRANCHE_WON_NS : TRANCHE_WASTED_NS, spin.spun_ns);
	if (outcome != TRANCHE_WON)
		overdue_note_queueing(contender->lock, spin.now);
	return outcome == TRANCHE_WON;
}
