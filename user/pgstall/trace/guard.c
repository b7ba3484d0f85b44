// SPDX-License-Identifier: MIT
/* The overhead guard's policy: a bucket of credit that the budget fills and the cost drains. */
#include "pgstall/trace/guard.h"

#include <math.h>

#include "base/util.h"

/* The bucket holds the budget for this long, so a short burst of contention is seen in full. */
#define ALLOWANCE_NS (2.0 * NS_PER_S)

/* A level is taken back when it has seemed to fit, with room to spare, for this long. */
#define CALM_NS (2 * NS_PER_S)
#define ROOM 0.8

/* The load can become cheaper to trace without falling, and only trying shows that. */
#define RETRY_NS (30 * NS_PER_S)

void guard_init(struct guard *guard, double budget, bool has_hot)
{
	*guard = (struct guard){ .budget = budget, .has_hot = has_hot, .credit_ns = ALLOWANCE_NS };
}

static double share_of(const struct guard_sample *sample)
{
	return (double)sample->cost_ns / (double)sample->base_ns;
}

static double rate_ratio(uint64_t now, uint64_t now_ns, uint64_t then, uint64_t then_ns)
{
	return then ? (double)now / (double)now_ns * (double)then_ns / (double)then : 1;
}

/* What the level above would cost now, going by how far the load has fallen since it was left. */
static double share_above(const struct guard *guard, const struct guard_sample *now)
{
	const struct guard_sample *then = &guard->causes[guard->level];

	return share_of(then) *
	       fmin(rate_ratio(now->events, now->base_ns, then->events, then->base_ns),
		    rate_ratio(now->server_cpu_ns, now->elapsed_ns, then->server_cpu_ns,
			       then->elapsed_ns));
}

static void level_move(struct guard *guard, int step)
{
	guard->level += step;
	if (guard->level == GUARD_NO_HOT && !guard->has_hot)
		guard->level += step;
	guard->level_ns = guard->calm_ns = 0;
	guard->exhausted = false;
}

static enum guard_event overspent(struct guard *guard, const struct guard_sample *sample)
{
	bool is_news = !guard->exhausted;

	/* Enough to ride out the noise of one poll, and what the probes cost on their way off. */
	guard->credit_ns = ALLOWANCE_NS / 2;
	if (guard->level == GUARD_NO_DETAIL || guard->has_nothing_to_drop) {
		guard->exhausted = true;
		guard->calm_ns = 0;
		return is_news ? GUARD_EXHAUSTED : GUARD_QUIET;
	}
	level_move(guard, 1);
	guard->causes[guard->level] = *sample;
	return GUARD_DROPPED;
}

enum guard_event guard_step(struct guard *guard, const struct guard_sample *sample)
{
	bool fits;

	if (!sample->elapsed_ns || !sample->base_ns)
		return GUARD_QUIET;
	guard->share = share_of(sample);
	if (guard->budget <= 0)
		return GUARD_QUIET;
	guard->credit_ns += (double)sample->elapsed_ns * (1 - guard->share / guard->budget);
	guard->credit_ns = fmin(guard->credit_ns, ALLOWANCE_NS);
	guard->level_ns += sample->elapsed_ns;
	if (guard->credit_ns < 0)
		return overspent(guard, sample);
	if (guard->level == GUARD_FULL)
		return GUARD_QUIET;

	fits = guard->share <= guard->budget &&
	       (share_above(guard, sample) <= ROOM * guard->budget || guard->level_ns >= RETRY_NS);
	guard->calm_ns = fits ? guard->calm_ns + sample->elapsed_ns : 0;
	if (guard->calm_ns < CALM_NS)
		return GUARD_QUIET;
	level_move(guard, -1);
	return GUARD_RECOVERED;
}
