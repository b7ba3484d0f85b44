// SPDX-License-Identifier: MIT
/* Derives percentiles, shares and scaled counts, and decides which figures are missing. */
#include "pgstall/model/figures.h"

#include "pgstall/model/histogram.h"

#define TAIL 0.1

/* A call that takes this many times as long as an empty wait is timed well by its probes. */
#define FLOORS_OF_A_SLOW_CALL 10

#define FEWEST_SAMPLES 4

double lock_quantile(const struct lock_row *row, double quantile)
{
	return histogram_quantile(row->buckets, row->waits.max_ns, quantile);
}

double lock_bucket_ns(const struct lock_row *row, unsigned int bucket)
{
	double low = bucket ? (double)histogram_edge(bucket - 1) : 0;
	double high = fmin((double)histogram_edge(bucket), (double)row->waits.max_ns);

	return (double)row->buckets[bucket] * (low + high) / 2;
}

static double lock_tail_share(const struct lock_row *row)
{
	double left = TAIL * (double)row->waits.count, tail = 0, all = 0;

	/* The tail is the longest tenth of the waits, so it takes at least ten to have one. */
	if (left < 1 || !row->buckets)
		return NAN;
	for (unsigned int i = HISTOGRAM_BUCKETS; i--;) {
		double taken = fmin(left, (double)row->buckets[i]), ns = lock_bucket_ns(row, i);

		if (taken > 0)
			tail += ns * taken / (double)row->buckets[i];
		left -= taken;
		all += ns;
	}
	return all > 0 ? tail / all : NAN;
}

double lock_examined_share(const struct lock_row *row)
{
	double held_ns = (double)row->waits.wait_ns - (double)row->waits.runqueue_ns;

	if (!row->waits.unexamined_ns)
		return 1;
	return held_ns > 0 ? fmax(1 - (double)row->waits.unexamined_ns / held_ns, 0) : 0;
}

double snapshot_examined_ns(const struct snapshot *snapshot)
{
	const struct lock_row *row;
	double ns = 0, all_ns = 0;

	for_each_row(row, snapshot->locks) {
		ns += (double)row->waits.wait_ns * lock_examined_share(row);
		all_ns += (double)row->waits.wait_ns;
	}
	return ns >= LEAST_KNOWN_SHARE * all_ns ? ns : NAN;
}

static double count_scaled(const struct count *count, double cpu_ns)
{
	/* A count of nothing is right if no time passed; otherwise the counter never had a turn. */
	if (count->running <= 0)
		return cpu_ns > 0 ? NAN : 0;
	return count->value * count->enabled / count->running;
}

static void cost_figures(const struct conditions *conditions, double ns, const struct count *counts,
			 struct cost_figures *cost)
{
	cost->ns = ns;
	for (int i = 0; i < COUNTER_COUNT; i++)
		cost->counters[i] =
			conditions->counters[i].name[0] ? count_scaled(&counts[i], ns) : NAN;
	if (!conditions->counters[COUNTER_CYCLES].name[0] && conditions->tsc_per_ns > 0)
		cost->counters[COUNTER_CYCLES] = ns * conditions->tsc_per_ns;
}

void sampled_figures(const struct snapshot *snapshot, const struct sampled *sampled,
		     struct cost_figures *figures)
{
	const struct usage *usage = &sampled->usage;

	cost_figures(&snapshot->conditions, sampled->samples ? usage->ns : NAN, usage->counters,
		     figures);
	for (int i = 0; i < COUNTER_COUNT; i++)
		if (snapshot->conditions.counters[i].name[0] && usage->counters[i].running <= 0)
			figures->counters[i] = NAN;
}

/*
 * The probes make a quick call take many times as long, and what they add cannot be taken out
 * precisely. So their times stand only where every call was probed and samples would do worse.
 */
static bool samples_time_calls(const struct conditions *conditions, const struct calls *calls)
{
	/* A window that did not time its calls leaves nothing else, even if there is no profile. */
	if (!conditions->has_profile)
		return conditions->hot != HOT_EXACT && calls->usage.ns == 0;
	if (conditions->hot != HOT_EXACT || calls->count <= 0)
		return true;
	return calls->sampled.samples >= FEWEST_SAMPLES &&
	       calls->usage.ns <
		       calls->count * FLOORS_OF_A_SLOW_CALL * (double)conditions->floor_ns;
}

static void call_figures(const struct snapshot *snapshot, const struct calls *calls, bool probed,
			 struct call_figures *figures)
{
	const struct conditions *conditions = &snapshot->conditions;
	bool saw_all = conditions->hot == HOT_EXACT && !calls_have_gaps(snapshot);
	/* If no sampling window saw a call, there may still have been some between windows. */
	bool known = probed && (calls->count > 0 || saw_all);
	struct cost_figures *cost = &figures->cost;
	double events;

	figures->count = known ? calls->count : NAN;
	figures->blocked = known ? calls->blocked : NAN;
	cost_figures(conditions, calls->usage.ns, calls->usage.counters, cost);
	/* Noise can leave less than nothing where the function is far quicker than its probes. */
	cost->ns = known ? fmax(cost->ns, 0) : NAN;
	for (int i = 0; i < COUNTER_COUNT; i++)
		if (!known || cost->counters[i] < 0)
			cost->counters[i] = known ? 0 : NAN;
	if (!samples_time_calls(conditions, calls) || (saw_all && calls_are_empty(calls)))
		return;
	/* Not every event can be sampled, so the probes count that of --event. */
	events = cost->counters[COUNTER_EVENT];
	sampled_figures(snapshot, &calls->sampled, cost);
	cost->counters[COUNTER_EVENT] = events;
}

/* Without the profile, the time off a CPU would pass for the whole. */
static void hold_figures(const struct snapshot *snapshot, const struct lock_row *row,
			 struct lock_figures *figures)
{
	bool seen = snapshot->conditions.has_profile && lock_held_ns(row) > 0;

	sampled_figures(snapshot, &row->held_on_cpu, &figures->held_on_cpu);
	figures->held_ns = seen ? lock_held_ns(row) : NAN;
	figures->held_off_cpu_ns = seen ? (double)row->held_off_cpu_ns : NAN;
}

void lock_figures(const struct snapshot *snapshot, const struct lock_row *row,
		  struct lock_figures *figures)
{
	const struct conditions *conditions = &snapshot->conditions;
	const struct waits *waits = &row->waits;
	const struct lock_traits *kind = &lock_kinds[row->key.kind];
	bool queues = kind->queues;
	bool unprobed = conditions->own_content_locks && !strcmp(row->key.name, "BufferContent");

	*figures = (struct lock_figures){
		.p50_ns = lock_quantile(row, 0.5),
		.p99_ns = lock_quantile(row, 0.99),
		.max_ns = waits->count ? (double)waits->max_ns : NAN,
		.spins = queues || waits->impossible ? NAN : (double)waits->spins,
		.sleeps = waits->impossible ? NAN : (double)waits->sleeps,
		.runqueue_ns =
			queues || conditions->has_wait_events ? (double)waits->runqueue_ns : NAN,
		.backend_share = snapshot->backend_ns
					 ? (double)waits->wait_ns / (double)snapshot->backend_ns
					 : NAN,
		.tail_share = lock_tail_share(row),
	};
	cost_figures(conditions, (double)waits->cpu_ns, waits->counters, &figures->cost);
	/* What a wait cost on a CPU is unknown if it is seen only while it is off one. */
	if (queues && conditions->waits == WAITS_SLEEPS) {
		figures->cost.ns = NAN;
		for (int i = 0; i < COUNTER_COUNT; i++)
			figures->cost.counters[i] = NAN;
	}
	call_figures(snapshot, &row->acquires,
		     kind->has_acquires && !unprobed && conditions->has_acquires &&
			     (row->key.address || row->key.folded),
		     &figures->acquires);
	hold_figures(snapshot, row, figures);
	for (size_t i = 0; i < row->holder_count; i++)
		figures->holder_ns[row->holders[i].state] += row->holders[i].wait_ns;
}

void table_figures(const struct snapshot *snapshot, const struct table_row *row,
		   struct call_figures *figures)
{
	call_figures(snapshot, &row->lookups, true, figures);
}

double group_caused_ns(const struct snapshot *snapshot, const struct group *group)
{
	return group->held_ns || !snapshot->overhead.detail_off_ns ? (double)group->held_ns : NAN;
}

double group_acquires(const struct snapshot *snapshot, const struct group *group)
{
	struct call_figures figures;

	call_figures(snapshot, &(struct calls){ .count = group->acquires },
		     snapshot->conditions.has_acquires, &figures);
	return figures.count;
}

static bool count_was_multiplexed(const struct count *count)
{
	/* The kernel does not read the two times at once, so they can differ slightly anyway. */
	return count->running < 0.999 * count->enabled;
}

bool counter_was_multiplexed(const struct snapshot *snapshot, enum counter counter)
{
	const struct sampled profile = profile_total(snapshot);
	const struct table_row *table;
	const struct lock_row *lock;

	if (count_was_multiplexed(&profile.usage.counters[counter]))
		return true;
	for_each_row(lock, snapshot->locks)
		if (count_was_multiplexed(&lock->waits.counters[counter]) ||
		    count_was_multiplexed(&lock->acquires.usage.counters[counter]))
			return true;
	for_each_row(table, snapshot->tables)
		if (count_was_multiplexed(&table->lookups.usage.counters[counter]))
			return true;
	return false;
}
