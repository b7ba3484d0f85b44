// SPDX-License-Identifier: MIT
/* Adds snapshots into series with a bounded set of labels. */
#include "pgstall/report/metrics/metrics.h"

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/model/figures.h"

static struct series *series_get(struct series **all, const char *type, const char *name,
				 uint32_t variety)
{
	struct series_key key = { .variety = variety };
	struct series *series;

	snprintf(key.type, sizeof(key.type), "%s", type);
	snprintf(key.name, sizeof(key.name), "%s", name);
	HASH_FIND(hh, *all, &key, sizeof(key), series);
	if (series)
		return series;
	if (HASH_COUNT(*all) >= METRICS_SERIES &&
	    (strcmp(name, OTHERS) != 0 || (*type && strcmp(type, OTHERS) != 0)))
		return series_get(all, *type ? OTHERS : "", OTHERS, variety);
	series = xcalloc(1, sizeof(*series));
	series->key = key;
	for (int i = 0; i < MEASURE_COUNT; i++)
		series->measures[i] = NAN;
	HASH_ADD(hh, *all, key, sizeof(key), series);
	return series;
}

static struct series *series_of_lock(struct metrics *metrics, const struct lock_key *key)
{
	struct lock_key class;

	lock_key_fold(&class, key);
	/* A lock in no known structure is named by its address, which would make a poor label. */
	return series_get(&metrics->locks, "",
			  strncmp(class.name, "0x", 2) ? class.name : "(unnamed)", class.kind);
}

static void measure_add(struct series *series, enum measure measure, double amount)
{
	double *total = &series->measures[measure];

	if (!isnan(amount))
		*total = isnan(*total) ? amount : *total + amount;
}

static void longest_add(struct series *series, uint64_t ns)
{
	series->measures[MEASURE_LONGEST] =
		fmax(series->measures[MEASURE_LONGEST], (double)ns / NS_PER_S);
}

static void gauges_set(struct series *all, double value)
{
	struct series *series;

	for_each_row(series, all)
		for (int measure = MEASURE_OPEN; measure < MEASURE_COUNT; measure++)
			series->measures[measure] = value;
}

static void calls_measure(struct series *series, const struct call_figures *calls, double scale)
{
	measure_add(series, MEASURE_CALLS, calls->count * scale);
	measure_add(series, MEASURE_CALL_TIME, calls->cost.ns * scale / NS_PER_S);
}

static void buckets_add(struct series *series, const uint64_t *buckets)
{
	unsigned int coarse = 0;

	for (unsigned int i = 0; buckets && i < HISTOGRAM_BUCKETS; i++) {
		while (histogram_edge(i) > 1ULL << (METRICS_FIRST_POWER + coarse))
			coarse++;
		if (coarse < METRICS_BUCKETS)
			series->buckets[coarse] += buckets[i];
	}
}

static void lock_add(struct metrics *metrics, const struct snapshot *snapshot,
		     const struct lock_row *row, double call_scale)
{
	struct series *series = series_of_lock(metrics, &row->key);
	const struct waits *waits = &row->waits;
	struct lock_figures figures;

	lock_figures(snapshot, row, &figures);
	series->waits += waits->count;
	series->wait_ns += waits->wait_ns;
	buckets_add(series, row->buckets);
	for (int state = 0; state < HOLDER_STATE_COUNT; state++)
		series->holder_ns[state] += figures.holder_ns[state];
	measure_add(series, MEASURE_SPINS, figures.spins);
	measure_add(series, MEASURE_SLEEPS, figures.sleeps);
	measure_add(series, MEASURE_OFF_CPU, (double)(waits->wait_ns - waits->cpu_ns) / NS_PER_S);
	measure_add(series, MEASURE_RUNQUEUE, figures.runqueue_ns / NS_PER_S);
	if (!snapshot->conditions.basic_tracer)
		measure_add(series, MEASURE_UNEXAMINED, (double)waits->unexamined_ns / NS_PER_S);
	measure_add(series, MEASURE_HELD, figures.held_ns / NS_PER_S);
	measure_add(series, MEASURE_OPEN, (double)waits->open);
	longest_add(series, 0);
	for (int i = 0; i < COUNTER_COUNT; i++)
		measure_add(series, MEASURE_CYCLES + i, figures.cost.counters[i]);
	calls_measure(series, &figures.acquires, call_scale);
}

static void events_add(struct metrics *metrics, const struct snapshot *snapshot)
{
	const struct wait_event_row *row;
	struct series *series;
	size_t count;
	struct active_wait *waits = active_waits(snapshot, &count);

	/* A series that has only been sampled, as that of the CPU, has no such gauges. */
	for_each_row(series, metrics->events)
		if (series->wait_ns)
			series->measures[MEASURE_OPEN] = series->measures[MEASURE_LONGEST] =
				snapshot->conditions.has_wait_events ? 0 : NAN;
	for_each_row(row, snapshot->wait_events) {
		series = series_get(&metrics->events, row->key.type, row->key.name, 0);
		series->waits += row->waits;
		series->wait_ns += row->ns;
		buckets_add(series, row->buckets);
		measure_add(series, MEASURE_BACKGROUND, (double)row->background_ns / NS_PER_S);
		measure_add(series, MEASURE_OPEN, (double)row->open);
		longest_add(series, row->max_ns);
	}
	for (size_t i = 0; i < count; i++)
		measure_add(series_get(&metrics->events, waits[i].wait.type, waits[i].wait.name, 0),
			    MEASURE_ACTIVE, (double)waits[i].ns / NS_PER_S);
	free(waits);
}

static uint64_t blocker_age_ns(const struct snapshot *snapshot)
{
	const struct lock_root_row *row;
	uint64_t age_ns = 0;

	for_each_row(row, snapshot->lock_roots)
		if (row->blocked_now && row->key.cause != CAUSE_ADVISORY)
			age_ns = MAX(age_ns, row->peak.root.transaction_ns);
	return age_ns;
}

/*
 * Returns the factor for this snapshot's calls. A snapshot without a sampling window has no
 * estimate of calls, so the next estimate is scaled up to cover it too.
 */
static double call_scale_take(struct metrics *metrics, const struct snapshot *snapshot)
{
	uint64_t cpu_ns = snapshot->activity.cpu_ns;
	double scale;

	if (snapshot->conditions.hot != HOT_SAMPLED)
		return 1;
	/* A pause by the overhead guard is not covered, because it can last for hours. */
	if (snapshot->overhead.hot_off_ns)
		metrics->unsampled_cpu_ns = 0;
	metrics->unsampled_cpu_ns += cpu_ns;
	if (!snapshot->hot_windows || !cpu_ns)
		return 1;
	scale = (double)metrics->unsampled_cpu_ns / (double)cpu_ns;
	metrics->unsampled_cpu_ns = 0;
	return scale;
}

void metrics_add(struct metrics *metrics, const struct snapshot *snapshot)
{
	double call_scale = call_scale_take(metrics, snapshot);
	const struct section_fault_row *fault;
	const struct table_row *table;
	const struct lock_row *lock;
	struct series *series;

	metrics->conditions = snapshot->conditions;
	metrics->traced_ns += snapshot->length_ns;
	metrics->crash_restarts += snapshot->crash_restarts;
	overhead_add(&metrics->overhead, &snapshot->overhead);
	metrics->backend_ns += snapshot->backend_ns;
	for (int i = 0; i < LOST_COUNT; i++)
		metrics->lost[i] += snapshot->lost[i];
	gaps_add(&metrics->gaps, &snapshot->gaps);
	activity_add(&metrics->activity, &snapshot->activity);
	metrics->is_current = true;
	metrics->blocker_age_ns = blocker_age_ns(snapshot);
	events_add(metrics, snapshot);
	gauges_set(metrics->locks, 0);
	for_each_row(lock, snapshot->locks)
		lock_add(metrics, snapshot, lock, call_scale);
	for (size_t i = 0; i < snapshot->open_wait_count; i++)
		longest_add(series_of_lock(metrics, &snapshot->open_waits[i].key),
			    snapshot->open_waits[i].wait_ns);
	for_each_row(fault, snapshot->faults)
		measure_add(series_of_lock(metrics, &fault->key), MEASURE_FAULTS,
			    (double)fault->faults);
	for_each_row(table, snapshot->tables) {
		struct call_figures figures;

		table_figures(snapshot, table, &figures);
		series = series_get(&metrics->tables, "", table->key.name, table->key.shared);
		calls_measure(series, &figures, call_scale);
		for (int i = 0; i < COUNTER_COUNT; i++)
			measure_add(series, MEASURE_CYCLES + i,
				    figures.cost.counters[i] * call_scale);
	}
}

void metrics_detach(struct metrics *metrics)
{
	metrics->attached = metrics->is_current = false;
	metrics->unsampled_cpu_ns = 0;
	gauges_set(metrics->locks, NAN);
	gauges_set(metrics->events, NAN);
}

void metrics_free(struct metrics *metrics)
{
	rows_free(metrics->locks, free);
	rows_free(metrics->tables, free);
	rows_free(metrics->events, free);
}
