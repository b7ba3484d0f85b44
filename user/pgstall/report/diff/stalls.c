// SPDX-License-Identifier: MIT
/* Finds each run's stalls, and decides whether one run has a stall that the other lacks. */
#include "pgstall/report/diff/stalls.h"

#include <math.h>

#include "base/util.h"
#include "pgstall/model/histogram.h"

/*
 * The worst moments of two healthy runs can differ tenfold, so a ratio alone proves nothing. A
 * stall must also be long enough for a user to notice. An interval of a second can be a little
 * short of one.
 */
static const double least_ns[STALL_MEASURE_COUNT] = {
	[STALL_LONGEST_WAIT] = 1e9,
	[STALL_P99] = 0.5e9,
	[STALL_NO_COMMITS] = 0.9e9,
};

#define LEAST_FACTOR 2
#define LEAST_WAITS_FOR_P99 100

/* On average, this many backends must have had work for a lack of commits to be a stall. */
#define LEAST_BUSY_BACKENDS 0.5

/* The parts in which a run is first read are short enough to say roughly where its stalls are. */
#define PART_SPAN 600

struct lengths {
	uint64_t buckets[HISTOGRAM_BUCKETS], max_ns;
	struct label longest_for;
};

struct gathering {
	struct lengths locks, events;
	uint64_t length_ns, event_ns; /* for how long wait events were timed */
	uint64_t commits_ns, no_commit_ns;

	/* From the vitals: the range that holds every interval without a transaction. */
	uint64_t counted_ns, quiet_from_ns, quiet_to_ns;
	uint64_t stretch_ns, stalled_ns;
};

static void lengths_add(struct lengths *lengths, const uint64_t *buckets, uint64_t max_ns,
			const char *name)
{
	for (unsigned int i = 0; buckets && i < HISTOGRAM_BUCKETS; i++)
		lengths->buckets[i] += buckets[i];
	if (max_ns <= lengths->max_ns)
		return;
	lengths->max_ns = max_ns;
	snprintf(lengths->longest_for.text, sizeof(lengths->longest_for.text), "%s", name);
}

/* Leaves out waits that keep no client waiting, and those whose length the client chooses. */
static bool event_can_stall(const struct wait_event_row *row)
{
	return !wait_event_is_idle(&row->key) && strcmp(row->key.type, "Timeout") != 0 &&
	       strcmp(row->key.type, "Client") != 0 && strcmp(row->key.type, "Extension") != 0 &&
	       row->background_ns <= row->ns / 2;
}

static void lock_add(struct gathering *gathering, const struct lock_key *key,
		     const uint64_t *buckets, uint64_t max_ns)
{
	lengths_add(&gathering->locks, buckets, max_ns, key->name);
	/* The waits that do not queue have no wait event of their own. */
	if (!lock_kinds[key->kind].queues)
		lengths_add(&gathering->events, buckets, max_ns, key->name);
}

static void part_add(const struct interval *interval, void *context)
{
	const struct snapshot *snapshot = &interval->snapshot;
	struct gathering *gathering = context;
	const struct wait_event_row *event;
	const struct lock_row *lock;

	gathering->length_ns += snapshot->length_ns;
	gathering->event_ns += snapshot->conditions.has_wait_events ? snapshot->length_ns : 0;
	gathering->commits_ns += snapshot->activity.tallies[TALLY_COMMITS_NS];
	gathering->no_commit_ns += snapshot->activity.tallies[TALLY_NO_COMMIT_NS];
	gathering->counted_ns += interval->vitals.counted_ns;
	if (interval->vitals.stalled_ns) {
		gathering->quiet_from_ns = gathering->quiet_from_ns ?: snapshot->start_ns;
		gathering->quiet_to_ns = snapshot->start_ns + snapshot->length_ns;
	}
	for_each_row(lock, snapshot->locks)
		lock_add(gathering, &lock->key, lock->buckets, lock->waits.max_ns);
	for (size_t i = 0; i < snapshot->open_wait_count; i++)
		lock_add(gathering, &snapshot->open_waits[i].key, NULL,
			 snapshot->open_waits[i].wait_ns);
	for_each_row(event, snapshot->wait_events)
		if (event_can_stall(event))
			lengths_add(&gathering->events, event->buckets, event->max_ns,
				    wait_event_label(&event->key).text);
}

static bool backends_were_busy(const struct snapshot *snapshot)
{
	const struct activity *activity = &snapshot->activity;
	double ns = (double)activity->cpu_ns + (double)activity->runqueue_ns;
	const struct lock_row *lock;

	for_each_row(lock, snapshot->locks)
		ns += (double)lock->waits.wait_ns + (double)lock->waits.open_ns;
	if (activity->tallies[TALLY_POLLS])
		ns += (double)snapshot->length_ns / (double)activity->tallies[TALLY_POLLS] *
		      (double)(activity->sleeps[ASLEEP_LWLOCK] +
			       activity->sleeps[ASLEEP_HEAVYWEIGHT] + activity->sleeps[ASLEEP_IO]);
	return ns >= LEAST_BUSY_BACKENDS * (double)snapshot->length_ns;
}

static void stretch_end(struct gathering *gathering)
{
	if ((double)gathering->stretch_ns >= least_ns[STALL_NO_COMMITS])
		gathering->stalled_ns += gathering->stretch_ns;
	gathering->stretch_ns = 0;
}

static void interval_judge(const struct interval *interval, void *context)
{
	struct gathering *gathering = context;

	if (interval->vitals.stalled_ns && backends_were_busy(&interval->snapshot))
		gathering->stretch_ns += interval->vitals.stalled_ns;
	else
		stretch_end(gathering);
}

/* A roll-up does not say whether a time without transactions was idle; its intervals do. */
static int quiet_intervals_judge(const struct recording *recording, struct gathering *gathering,
				 struct error *error)
{
	struct recording quiet = *recording;
	int result;

	if (!gathering->quiet_to_ns)
		return 0;
	quiet.from_ns = MAX(quiet.from_ns, gathering->quiet_from_ns);
	quiet.to_ns = MIN(quiet.to_ns, gathering->quiet_to_ns);
	result = recording_read(&quiet, 1, interval_judge, gathering, error);
	stretch_end(gathering);
	return result;
}

static void run_set_lengths(struct run_stalls *run, const struct lengths *lengths)
{
	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++)
		run->waits += (double)lengths->buckets[i];
	run->ns[STALL_LONGEST_WAIT] = (double)lengths->max_ns;
	run->ns[STALL_P99] = histogram_quantile(lengths->buckets, lengths->max_ns, 0.99);
	run->longest_for = lengths->longest_for;
}

int stalls_gather(struct stalls *stalls, struct recording recordings[SIDES], struct error *error)
{
	struct gathering gatherings[SIDES] = { 0 };
	bool commits_polled = true;

	*stalls = (struct stalls){ .of_wait_events = true };
	for (int side = 0; side < SIDES; side++) {
		struct gathering *gathering = &gatherings[side];

		if (recording_read(&recordings[side], PART_SPAN, part_add, gathering, error))
			return -1;
		stalls->of_wait_events &= gathering->event_ns == gathering->length_ns;
		commits_polled &= gathering->commits_ns != 0;
	}
	/* Both runs are measured in the best way that both allow. */
	for (int side = 0; side < SIDES; side++) {
		struct gathering *gathering = &gatherings[side];
		struct run_stalls *run = &stalls->runs[side];

		run->length_ns = (double)gathering->length_ns;
		run_set_lengths(run,
				stalls->of_wait_events ? &gathering->events : &gathering->locks);
		if (commits_polled)
			run->ns[STALL_NO_COMMITS] = (double)gathering->no_commit_ns;
		else if (quiet_intervals_judge(&recordings[side], gathering, error))
			return -1;
		else
			run->ns[STALL_NO_COMMITS] =
				gathering->counted_ns ? (double)gathering->stalled_ns : NAN;
	}
	return 0;
}

bool stall_is_worse(const struct stalls *stalls, enum stall_measure measure, int side, double share)
{
	const struct run_stalls *run = &stalls->runs[side], *other = &stalls->runs[!side];
	double usual_ns = other->ns[measure];

	if (measure == STALL_P99) {
		/*
		 * A percentile also rises when short waits go away. So it is set against the other
		 * run's longest wait, which the mix of waits does not change.
		 */
		usual_ns = other->ns[STALL_LONGEST_WAIT];
		if (run->waits < LEAST_WAITS_FOR_P99)
			return false;
	} else if (measure == STALL_NO_COMMITS) {
		/* A longer run has room for more of the same stalls. */
		usual_ns *= fmax(run->length_ns / other->length_ns, 1);
	}
	return run->ns[measure] >= least_ns[measure] &&
	       run->ns[measure] > usual_ns * LEAST_FACTOR &&
	       run->ns[measure] > usual_ns * (1 + share);
}

bool stall_is_new(const struct stalls *stalls, double share)
{
	for (int measure = 0; measure < STALL_MEASURE_COUNT; measure++)
		if (stall_is_worse(stalls, measure, AFTER, share))
			return true;
	return false;
}
