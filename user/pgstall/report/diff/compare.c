// SPDX-License-Identifier: MIT
/* Cuts each run into batches, and compares rates by Welch's t-test. */
#include "pgstall/report/diff/compare.h"

#include <ctype.h>
#include <math.h>

#include "base/alloc.h"
#include "base/util.h"

/* A hundredth of one backend, in waiting each second. Below it, a lock can triple unnoticed. */
#define LEAST_ADDED_NS (10.0 * NS_PER_MS)

/* Roll-ups this much shorter than a batch leave the batches nearly equal. */
#define PARTS_PER_BATCH 5

/* Student's t for 99%, two-sided, from 1 degree of freedom up. */
static const double t_values[2 * BATCHES - 2] = { 63.657, 9.925, 5.841, 4.604, 4.032, 3.707,
						  3.499,  3.355, 3.250, 3.169, 3.106, 3.055,
						  3.012,  2.977, 2.947, 2.921, 2.898, 2.878 };

struct gathering {
	struct comparison *comparison;
	int side;
	uint64_t span, seen;
};

/*
 * Matches locks by name and function alone, because addresses, offsets, partitions, files and lines
 * all move from one build to the next.
 */
static struct compared_lock *lock_for(struct comparison *comparison, const struct lock_key *key)
{
	struct lock_key folded, shown, match;
	struct compared_lock *lock;

	lock_key_fold(&folded, key);
	lock_key_init(&shown, key->kind, folded.name);
	memcpy(shown.function, key->function, sizeof(shown.function));
	match = shown;
	/* 17 respelled some wait events, as ProcarrayGroupUpdate. */
	for (char *letter = match.name; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	HASH_FIND(hh, comparison->locks, &match, sizeof(match), lock);
	if (lock)
		return lock;
	lock_key_init_others(&folded, key->kind);
	if (HASH_COUNT(comparison->locks) >= SNAPSHOT_NAMED_ROWS &&
	    memcmp(key, &folded, sizeof(*key)) != 0)
		return lock_for(comparison, &folded);
	lock = xcalloc(1, sizeof(*lock));
	lock->match = match;
	lock->key = shown;
	HASH_ADD(hh, comparison->locks, match, sizeof(match), lock);
	return lock;
}

static void span_count(const struct interval *interval, void *context)
{
	((struct gathering *)context)->span += interval->span;
}

static void batch_add(const struct interval *interval, void *context)
{
	struct gathering *gathering = context;
	struct comparison *comparison = gathering->comparison;
	int side = gathering->side;
	struct run *run = &comparison->runs[side];
	size_t batch =
		MIN(gathering->seen * run->batch_count / gathering->span, run->batch_count - 1);
	const struct lock_row *row;

	gathering->seen += interval->span;
	memcpy(run->version, interval->snapshot.conditions.version, sizeof(run->version));
	run->seconds[batch] += (double)interval->snapshot.length_ns / NS_PER_S;
	run->counted_seconds[batch] += (double)interval->vitals.counted_ns / NS_PER_S;
	run->commits[batch] += (double)interval->vitals.transactions;
	for_each_row(row, interval->snapshot.locks) {
		/* Only waits still open at the end are added; the others count when they end. */
		uint64_t ns = row->waits.wait_ns +
			      (gathering->seen == gathering->span ? row->waits.open_ns : 0);
		struct compared_lock *sums[] = { &comparison->all, NULL };

		if (!ns && !row->waits.count)
			continue;
		sums[1] = lock_for(comparison, &row->key);
		for (size_t i = 0; i < ARRAY_SIZE(sums); i++) {
			sums[i]->wait_ns[side][batch] += (double)ns;
			sums[i]->waits[side][batch] += (double)row->waits.count;
		}
	}
}

double batches_sum(const double values[BATCHES])
{
	double sum = 0;

	for (int i = 0; i < BATCHES; i++)
		sum += values[i];
	return sum;
}

/* The ratio of two sums, and its variance, from how far each batch is from that ratio. */
static double ratio_of(const double *amounts, const double *units, size_t count, double *variance)
{
	double total = batches_sum(units), ratio = total > 0 ? batches_sum(amounts) / total : NAN,
	       squares = 0;

	for (size_t i = 0; i < count; i++)
		squares += pow(amounts[i] - ratio * units[i], 2);
	*variance = count < FEWEST_BATCHES
			    ? NAN
			    : squares * (double)count / (double)(count - 1) / (total * total);
	return ratio;
}

static struct change change_of(const struct run runs[SIDES], const double *amounts_before,
			       const double *amounts_after, const double *units_before,
			       const double *units_after)
{
	size_t before = runs[BEFORE].batch_count, after = runs[AFTER].batch_count;
	struct change change = { .noise = NAN };
	double a, b, freedom, difference;

	change.rate[BEFORE] = ratio_of(amounts_before, units_before, before, &a);
	change.rate[AFTER] = ratio_of(amounts_after, units_after, after, &b);
	if (!isfinite(a + b))
		return change;
	freedom = (a + b) * (a + b) / (a * a / (double)(before - 1) + b * b / (double)(after - 1));
	freedom = fmin(fmax(freedom, 1), 2 * BATCHES - 2);
	change.noise = t_values[(size_t)freedom - 1] * sqrt(a + b);
	difference = change.rate[AFTER] - change.rate[BEFORE];
	if (fabs(difference) <= change.noise)
		change.outcome = OUTCOME_NOISE;
	else
		change.outcome = difference > 0 ? OUTCOME_MORE : OUTCOME_LESS;
	return change;
}

static void lock_judge(const struct comparison *comparison, struct compared_lock *lock)
{
	const struct run *runs = comparison->runs, *a = &runs[BEFORE], *b = &runs[AFTER];
	double(*ns)[BATCHES] = lock->wait_ns, (*waits)[BATCHES] = lock->waits;

	lock->ns_per_second = change_of(runs, ns[BEFORE], ns[AFTER], a->seconds, b->seconds);
	lock->ns_per_commit = change_of(runs, ns[BEFORE], ns[AFTER], a->commits, b->commits);
	lock->waits_per_second =
		change_of(runs, waits[BEFORE], waits[AFTER], a->seconds, b->seconds);
	lock->waits_per_commit =
		change_of(runs, waits[BEFORE], waits[AFTER], a->commits, b->commits);
	lock->judged = comparison->per_commit ? &lock->ns_per_commit : &lock->ns_per_second;
	lock->added_ns = lock->judged->rate[AFTER] - lock->judged->rate[BEFORE];
	if (comparison->per_commit)
		lock->added_ns *= comparison->commits_per_second.rate[AFTER];
}

static int lock_rank(const struct compared_lock *a, const struct compared_lock *b)
{
	return DESCENDING(fabs(a->added_ns), fabs(b->added_ns));
}

int comparison_make(struct comparison *comparison, struct recording recordings[SIDES],
		    struct error *error)
{
	const struct run *a = &comparison->runs[BEFORE], *b = &comparison->runs[AFTER];
	struct compared_lock *lock;

	*comparison = (struct comparison){ 0 };
	for (int side = 0; side < SIDES; side++) {
		struct gathering gathering = { .comparison = comparison, .side = side };

		if (recording_read(&recordings[side], UINT64_MAX, span_count, &gathering, error))
			return -1;
		comparison->runs[side].path = recordings[side].files->path;
		comparison->runs[side].batch_count = MIN(gathering.span, BATCHES);
		if (recording_read(&recordings[side],
				   MAX(gathering.span / BATCHES / PARTS_PER_BATCH, 1), batch_add,
				   &gathering, error))
			return -1;
	}
	comparison->commits_per_second = change_of(comparison->runs, a->commits, b->commits,
						   a->counted_seconds, b->counted_seconds);
	comparison->per_commit = batches_sum(a->commits) > 0 && batches_sum(b->commits) > 0;
	lock_judge(comparison, &comparison->all);
	for_each_row(lock, comparison->locks)
		lock_judge(comparison, lock);
	HASH_SORT(comparison->locks, lock_rank);
	return stalls_gather(&comparison->stalls, recordings, error);
}

void comparison_free(struct comparison *comparison)
{
	rows_free(comparison->locks, free);
}

bool lock_regressed(const struct compared_lock *lock, double share)
{
	const struct change *change = lock->judged;

	return lock->added_ns >= LEAST_ADDED_NS &&
	       change->rate[AFTER] - change->noise > change->rate[BEFORE] * (1 + share);
}
