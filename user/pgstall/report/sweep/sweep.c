// SPDX-License-Identifier: MIT
/* Medians, top locks, collapses and the knee. */
#include "pgstall/report/sweep/sweep.h"

#include <math.h>
#include <stddef.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/report/verdict/cpu.h"
#include "pgstall/report/write_verdict.h"

/*
 * A run has collapsed below these shares of the throughput of its peers, or of the best point with
 * fewer clients. Noise alone makes runs differ by 20%.
 */
#define COLLAPSE_AMONG_PEERS 0.7
#define COLLAPSE_FROM_PEAK 0.5

/* A lock is named only if it accounts for this much of the time that each transaction gained. */
#define LEAST_EXPLAINED 0.1

/* Where light locks limit the server, those are named that have this share of the longest wait. */
#define LEAST_BESIDE_LONGEST 0.25

/* No point beyond the knee has this many times its throughput. */
#define KNEE_GAIN 1.25

static int lock_index(struct sweep *sweep, const struct lock_key *key)
{
	struct lock_key folded, class;

	lock_key_fold(&folded, key);
	lock_key_init(&class, folded.kind, folded.name);
	for (size_t i = 0; i < sweep->lock_count; i++)
		if (!memcmp(&sweep->locks[i], &class, sizeof(class)))
			return (int)i;
	if (sweep->lock_count == SWEEP_LOCKS)
		return -1;
	sweep->locks[sweep->lock_count] = class;
	return (int)sweep->lock_count++;
}

void sweep_add_run(struct sweep *sweep, struct point *point, const struct snapshot *snapshot,
		   const struct throughput *throughput)
{
	struct run *run = ARRAY_APPEND(point->runs, point->run_count);
	double transactions = throughput->transactions;
	const struct lock_row *row;
	struct verdict verdict;

	verdict_reach(snapshot, &verdict);
	run->blames_light_locks = verdict.bottleneck == BOTTLENECK_LOCKS;
	run->verdict = json_of_verdict(snapshot);
	memcpy(sweep->version, snapshot->conditions.version, sizeof(sweep->version));
	sweep->cpus = cpus_allowed(snapshot);
	run->tps = throughput->tps;
	run->transactions = transactions;
	run->pgbench_cpus = throughput->pgbench_cpus;
	run->cpu_ns = (double)snapshot->activity.cpu_ns / transactions;
	for (int i = 0; i < LOST_COUNT; i++)
		run->lost += snapshot->lost[i];
	for_each_row(row, snapshot->locks) {
		int lock = row->waits.count ? lock_index(sweep, &row->key) : -1;

		if (lock >= 0)
			run->wait_ns[lock] += (double)row->waits.wait_ns / transactions;
		else
			run->lost += row->waits.count;
	}
}

void sweep_free(struct sweep *sweep)
{
	for (struct point *point = sweep->points; point < sweep->points + sweep->point_count;
	     point++) {
		for (size_t run = 0; run < point->run_count; run++)
			json_decref(point->runs[run].verdict);
		free(point->runs);
	}
}

static int ascending(const void *first, const void *second)
{
	return -DESCENDING(*(const double *)first, *(const double *)second);
}

/* The median, over every run but `except`, of the double at `offset` in struct run. */
static double runs_median(const struct point *point, size_t offset, const struct run *except)
{
	double values[SWEEP_RUNS];
	size_t count = 0;

	for (size_t i = 0; i < MIN(point->run_count, SWEEP_RUNS); i++)
		if (&point->runs[i] != except)
			memcpy(&values[count++], (const char *)&point->runs[i] + offset,
			       sizeof(double));
	if (!count)
		return NAN;
	qsort(values, count, sizeof(*values), ascending);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static size_t wait_offset(size_t lock)
{
	return offsetof(struct run, wait_ns) + lock * sizeof(double);
}

double point_tps(const struct point *point)
{
	return runs_median(point, offsetof(struct run, tps), NULL);
}

double point_cpu_ns(const struct point *point)
{
	return runs_median(point, offsetof(struct run, cpu_ns), NULL);
}

double point_wait_ns(const struct point *point, size_t lock)
{
	return runs_median(point, wait_offset(lock), NULL);
}

const struct run *point_typical_run(const struct point *point)
{
	const struct run *typical = NULL;
	double median = point_tps(point);

	for (size_t i = 0; i < point->run_count; i++)
		if (point->runs[i].tps >= median && (!typical || point->runs[i].tps < typical->tps))
			typical = &point->runs[i];
	return typical;
}

bool point_is_limited_by(const struct point *point, size_t lock)
{
	const struct run *run = point_typical_run(point);
	double longest = 0;

	if (!run || !run->blames_light_locks)
		return false;
	for (size_t i = 0; i < SWEEP_LOCKS; i++)
		longest = fmax(longest, run->wait_ns[i]);
	return longest > 0 && run->wait_ns[lock] >= LEAST_BESIDE_LONGEST * longest;
}

size_t sweep_top_locks(const struct sweep *sweep, size_t locks[SWEEP_TOP_LOCKS])
{
	double shares[SWEEP_LOCKS] = { 0 };
	size_t count = 0;

	for (const struct point *point = sweep->points; point < sweep->points + sweep->point_count;
	     point++)
		for (size_t lock = 0; lock < sweep->lock_count; lock++)
			shares[lock] =
				fmax(shares[lock], point_wait_ns(point, lock) * point_tps(point) /
							   point->clients);
	while (count < SWEEP_TOP_LOCKS) {
		size_t best = 0;

		for (size_t lock = 1; lock < sweep->lock_count; lock++)
			if (shares[lock] > shares[best])
				best = lock;
		if (shares[best] <= 0)
			break;
		shares[best] = 0;
		locks[count++] = best;
	}
	return count;
}

static void collapse_explain(const struct sweep *sweep, const struct point *point,
			     const struct run *run, struct collapse *collapse)
{
	/* Each client runs one transaction at a time, so one takes clients / tps. */
	double most = LEAST_EXPLAINED * NS_PER_S * point->clients *
		      (1 / run->tps - 1 / collapse->expected_tps);

	collapse->lock = -1;
	/* Waits for light locks also swell when something else is the cause, such as full CPUs. */
	if (!run->blames_light_locks)
		return;
	for (size_t lock = 0; lock < sweep->lock_count; lock++) {
		double usual = runs_median(collapse->reference, wait_offset(lock), run);

		if (run->wait_ns[lock] - usual <= most)
			continue;
		most = run->wait_ns[lock] - usual;
		collapse->lock = (int)lock;
		collapse->wait_ns = run->wait_ns[lock];
		collapse->usual_wait_ns = usual;
	}
}

bool run_collapsed(const struct sweep *sweep, const struct point *point, const struct run *run,
		   struct collapse *collapse)
{
	*collapse = (struct collapse){ .reference = point,
				       .expected_tps =
					       runs_median(point, offsetof(struct run, tps), run) };
	if (!(run->tps < COLLAPSE_AMONG_PEERS * collapse->expected_tps)) {
		collapse->expected_tps = 0;
		for (const struct point *fewer = sweep->points; fewer < point; fewer++) {
			if (point_tps(fewer) > collapse->expected_tps) {
				collapse->expected_tps = point_tps(fewer);
				collapse->reference = fewer;
			}
		}
		if (run->tps >= COLLAPSE_FROM_PEAK * collapse->expected_tps)
			return false;
	}
	collapse_explain(sweep, point, run, collapse);
	return true;
}

/* Counts that lie close together cannot differ by much, so they must gain less than a root. */
static bool gains_over(const struct point *more, const struct point *fewer)
{
	double gain = fmin(KNEE_GAIN, sqrt((double)more->clients / fewer->clients));

	return point_tps(more) >= gain * point_tps(fewer);
}

const struct point *sweep_knee(const struct sweep *sweep)
{
	const struct point *end = sweep->points + sweep->point_count;

	/* An interrupted sweep has not reached its last counts. */
	while (end > sweep->points && !end[-1].run_count)
		end--;
	for (const struct point *point = sweep->points; point + 1 < end; point++) {
		const struct point *more = point + 1;

		while (more < end && !gains_over(more, point))
			more++;
		if (more == end)
			return point;
	}
	return NULL;
}
