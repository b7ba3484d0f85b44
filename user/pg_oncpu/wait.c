// SPDX-License-Identifier: MIT
/*
 * One turn of the server's spin loops: spin, yield, sleep, or leave it to PostgreSQL.
 *
 * Every turn ends back in the caller's loop, which alone reads and takes the lock.
 *
 * pgstall reads its counts from the SpinDelayStatus. So a turn taken here adds one to `spins`, a
 * sleep adds one to `delays` before it starts, and neither is ever lowered. Waits outside s_lock
 * are visible only when perform_spin_delay sleeps, so they never sleep here.
 */
#include "postgres.h"

#include <sched.h>

#include "miscadmin.h"
#if PG_VERSION_NUM >= 160000
#include "utils/wait_event.h"
#endif

#include "pg_oncpu/demand.h"
#include "pg_oncpu/lwlock_policy.h"
#include "pg_oncpu/provider.h"
#include "pg_oncpu/shared.h"
#include "pg_oncpu/stuck.h"
#include "pg_oncpu/wait.h"

/* The `yield` policy: turns between yields, and yields before PostgreSQL's back-off takes over. */
#define BLIND_SPINS 100
#define BLIND_YIELDS 100

#define HOLD_BACK_NS (2 * NS_PER_US)

/* Sleeps last as long as all before them together, within these bounds. */
#define MIN_BACK_OFF_NS (100 * NS_PER_US)
#define MIN_AWAIT_NS (10 * NS_PER_MS) /* ends early unless the hint is wrong */
#define MAX_SLEEP_NS (100 * NS_PER_MS)

/* perform_spin_delay resets `spins` when it sleeps, long before it can overflow. */
#define MAX_TURNS (INT_MAX / 2)

/* A process has one thread, and its signal handlers take no spinlocks. */
static struct {
	struct oncpu_wait progress;
	struct own_sleeps own;
	const struct oncpu *table;
	int table_delays;      /* status->delays when `table` was last checked */
	uint64_t preempted_ns; /* when a holder was first seen preempted, or 0 */
	bool went_stock;
} current;

const volatile int *server_spins_per_delay;

static void count(enum counter counter)
{
	pg_atomic_fetch_add_u64(&shared->shards[MyProcPid % SHARDS].counters[counter], 1);
}

static void wait_begin(void)
{
	memset(&current, 0, sizeof(current));
	current.table_delays = -1;
	count(COUNT_WAITS);
}

static void spin(SpinDelayStatus *status)
{
	status->spins++;
	current.progress.spins++;
	count(COUNT_SPINS);
	SPIN_DELAY();
}

/*
 * Two processes that keep colliding pass the lock's cache line to and fro at every hold. If one
 * stays away for a moment, the other gets through several holds with a warm cache.
 */
static void hold_back_if_colliding(void)
{
	static uint64_t last_ns;
	uint64_t start = clock_ns(CLOCK_MONOTONIC), now = start;

	while (start - last_ns < COLLIDING_NS && now - start < HOLD_BACK_NS) {
		SPIN_DELAY();
		now = clock_ns(CLOCK_MONOTONIC);
	}
	last_ns = now;
}

/* Lingering is bounded by time, since the length of a turn differs tenfold between processors. */
static bool may_linger(void)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	if (!current.preempted_ns)
		current.preempted_ns = now;
	return now - current.preempted_ns < shared->max_linger_us * NS_PER_US;
}

/* These turns do not count toward max_spins, which the holder is owed once it runs. */
static void linger(SpinDelayStatus *status)
{
	status->spins++;
	count(COUNT_LINGERS);
	SPIN_DELAY();
}

/* Gives the CPU to the holder if there is one and the provider can do that, else to anyone. */
static void yield(SpinDelayStatus *status, const struct oncpu_task *holder)
{
	status->spins++;
	current.progress.spins = 0;
	current.progress.yields++;
	count(COUNT_YIELDS);
	if (holder)
		oncpu_yield(current.table, holder->id);
	else
		sched_yield();
}

/* Sleeps until the holder has run or, if no holder is known, for a time. */
static void doze(SpinDelayStatus *status, const struct oncpu_task *holder)
{
	uint64_t least = holder ? MIN_AWAIT_NS : MIN_BACK_OFF_NS;
	uint64_t asked = MIN(MAX(current.own.ns, least), MAX_SLEEP_NS);
	uint64_t start = clock_ns(CLOCK_MONOTONIC);

	status->spins++;
	status->delays++;
	current.progress.spins = 0;
	current.progress.sleeps++;
	count(holder ? COUNT_AWAITS : COUNT_BACK_OFFS);
	demand_note_spinlock_sleep();

#if PG_VERSION_NUM >= 160000
	pgstat_report_wait_start(WAIT_EVENT_SPIN_DELAY);
#endif
	if (holder)
		oncpu_await(current.table, holder, asked);
	else
		pg_usleep(asked / NS_PER_US);
#if PG_VERSION_NUM >= 160000
	pgstat_report_wait_end();
#endif
	own_sleeps_add(&current.own, asked, clock_ns(CLOCK_MONOTONIC) - start);
}

/* These return false if they have left the turn to PostgreSQL. */

static bool turn_blind(SpinDelayStatus *status)
{
	if (current.progress.yields >= BLIND_YIELDS)
		return false;
	if (current.progress.spins < BLIND_SPINS)
		spin(status);
	else
		yield(status, NULL);
	return true;
}

static bool turn_hinted(SpinDelayStatus *status, const volatile slock_t *lock)
{
	struct oncpu_wait *progress = &current.progress;
	struct oncpu_task holder = { 0 };

	if (current.table_delays != status->delays) {
		current.table = provider_table();
		current.table_delays = status->delays;
	}
	if (!current.table)
		return false;

	/* Holders are published as they lose their CPU, so one that is not listed is running. */
	if (!lock)
		progress->holder = ONCPU_UNKNOWN;
	else if (oncpu_holder(current.table, lock, &holder))
		progress->holder = holder.state;
	else
		progress->holder = ONCPU_RUNNING;
	progress->holder_shares_cpu = holder.id && holder.cpu == (uint32_t)sched_getcpu();
	progress->may_linger = holder.state == ONCPU_PREEMPTED && may_linger();
	progress->max_spins = shared->max_spins;

	switch (oncpu_policy(progress)) {
	case ONCPU_SPIN:
		if (!status->spins && progress->holder == ONCPU_RUNNING)
			hold_back_if_colliding();
		if (progress->may_linger)
			linger(status);
		else
			spin(status);
		return true;
	case ONCPU_YIELD:
		yield(status, holder.id ? &holder : NULL);
		return true;
	case ONCPU_AWAIT:
	case ONCPU_BACK_OFF:
		if (!lock)
			return false;
		doze(status, holder.id ? &holder : NULL);
		return true;
	}
	return false;
}

static bool turn_by_policy(SpinDelayStatus *status, const volatile slock_t *lock)
{
	if (status->spins >= MAX_TURNS)
		return false;
	if (shared->policy == POLICY_HINT)
		return turn_hinted(status, lock);
	return shared->policy == POLICY_YIELD && turn_blind(status);
}

static bool turn_take(SpinDelayStatus *status, const volatile slock_t *lock)
{
	if (wait_is_stuck(&current.own, status->delays)) {
		/* perform_spin_delay raises the PANIC when it next comes to sleep. */
		status->delays = MAX(status->delays, STOCK_MAX_SLEEPS);
		return true;
	}
	if (turn_by_policy(status, lock))
		return false;

	if (!current.went_stock) {
		current.went_stock = true;
		count(COUNT_STOCK_WAITS);
	}
	if (status->delays < STOCK_MAX_SLEEPS)
		return true;
	/*
	 * perform_spin_delay panics after STOCK_MAX_SLEEPS sleeps. It would count the short ones
	 * made here among them and panic too soon, so from now on this function does the sleeping.
	 */
	doze(status, NULL);
	return false;
}

bool wait_turn(SpinDelayStatus *status, const volatile slock_t *lock)
{
	if (!status->spins && !status->delays)
		wait_begin();
	return turn_take(status, lock);
}

bool wait_turn_counted(SpinDelayStatus *status, const volatile slock_t *lock)
{
	if (status->spins == *server_spins_per_delay && !status->delays) {
		wait_begin();
		current.progress.spins = status->spins;
	}
	/* The loop has counted this turn, and so will turn_take() or perform_spin_delay. */
	status->spins--;
	return turn_take(status, lock);
}
