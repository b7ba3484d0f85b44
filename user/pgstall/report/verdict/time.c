// SPDX-License-Identifier: MIT
/* Splits the backends' time into parts that add up. */
#include "pgstall/report/verdict/time.h"

#include "pgstall/model/figures.h"
#include "pgstall/report/verdict/events.h"
#include "pgstall/report/verdict/measures.h"

const char *const time_part_names[PART_COUNT] = {
	[PART_CPU] = "cpu",	[PART_RUNQUEUE] = "runqueue",
	[PART_LOCKS] = "locks", [PART_HEAVYWEIGHT] = "heavyweight_locks",
	[PART_IO] = "io",	[PART_CLIENT] = "client",
	[PART_IDLE] = "idle",	[PART_OTHER] = "other",
};

static const enum time_part part_of_sleep[ASLEEP_COUNT] = {
	[ASLEEP_LWLOCK] = PART_LOCKS, [ASLEEP_HEAVYWEIGHT] = PART_HEAVYWEIGHT,
	[ASLEEP_IO] = PART_IO,	      [ASLEEP_CLIENT] = PART_CLIENT,
	[ASLEEP_IDLE] = PART_IDLE,    [ASLEEP_OTHER] = PART_OTHER,
};

double lock_share_within(const struct snapshot *snapshot, const struct lock_row *row)
{
	double length = (double)snapshot->length_ns, within = 0, all = 0;

	if (row->waits.max_ns <= snapshot->length_ns)
		return 1;
	for (unsigned int i = 0; row->buckets && i < HISTOGRAM_BUCKETS; i++) {
		double ns = lock_bucket_ns(row, i);

		within += fmin(ns, length * (double)row->buckets[i]);
		all += ns;
	}
	return fmin(ratio(within, (double)row->waits.wait_ns), ratio(within, all));
}

static double asleep_ns(const struct waits *waits)
{
	return fmax((double)waits->wait_ns - (double)waits->cpu_ns - (double)waits->runqueue_ns, 0);
}

/* Takes up to `wanted` from a pool, and returns how much that was. */
static double take(double *pool, double wanted)
{
	double taken = fmin(*pool, fmax(wanted, 0));

	*pool -= taken;
	return taken;
}

/*
 * The scheduler divides a backend's time into running, runnable and asleep, and a lock wait has
 * some of each. This moves spinning from the CPU's part to the locks' part. A waiter that has been
 * woken waits for a CPU, not for the lock, so that time stays with the run queue. Returns the time
 * asleep that no lock accounts for.
 */
static double split_exact(const struct snapshot *snapshot, double *part_ns)
{
	double asleep = (double)snapshot->backend_ns, spinning = 0, off_cpu = 0;
	const struct lock_row *row;

	part_ns[PART_CPU] = take(&asleep, (double)snapshot->activity.cpu_ns);
	part_ns[PART_RUNQUEUE] = take(&asleep, (double)snapshot->activity.runqueue_ns);
	for_each_row(row, snapshot->locks) {
		const struct waits *waits = &row->waits;
		double within = lock_share_within(snapshot, row);

		spinning += within * (double)waits->cpu_ns;
		off_cpu += within * asleep_ns(waits);
	}
	for (size_t i = 0; i < snapshot->open_wait_count; i++)
		off_cpu += (double)MIN(snapshot->open_waits[i].wait_ns, snapshot->length_ns);

	part_ns[PART_LOCKS] = take(&asleep, off_cpu);
	part_ns[PART_LOCKS] += take(&part_ns[PART_RUNQUEUE], off_cpu - part_ns[PART_LOCKS]);
	part_ns[PART_LOCKS] += take(&part_ns[PART_CPU], spinning);
	return asleep;
}

/* Divides the time asleep by what polls found sleepers waiting for. */
static void split_sampled(const struct activity *activity, double asleep, double *part_ns)
{
	double samples = 0;

	for (int i = 0; i < ASLEEP_COUNT; i++)
		samples += (double)activity->sleeps[i];
	for (int i = PART_HEAVYWEIGHT; i < PART_COUNT; i++)
		part_ns[i] = samples > 0 ? 0 : NAN;
	for (int i = 0; i < ASLEEP_COUNT && samples > 0; i++)
		part_ns[part_of_sleep[i]] += asleep * (double)activity->sleeps[i] / samples;
}

double event_own_ns(const struct snapshot *snapshot, const struct wait_event_row *row)
{
	double ns = event_backend_ns(row);
	const struct lock_row *lock;

	/* Before 16 the sleeps of a spinlock's waiter have no event. */
	if (major_of(snapshot) >= 16 || strcmp(row->key.type, WAIT_EVENT_NONE) != 0)
		return ns;
	for_each_row(lock, snapshot->locks)
		if (!lock_kinds[lock->key.kind].queues)
			ns -= lock_share_within(snapshot, lock) * asleep_ns(&lock->waits);
	for (size_t i = 0; i < snapshot->open_wait_count; i++)
		if (!lock_kinds[snapshot->open_waits[i].key.kind].queues)
			ns -= (double)MIN(snapshot->open_waits[i].wait_ns, snapshot->length_ns);
	return fmax(ns, 0);
}

/* Divides the time asleep by wait event. What no event of a working backend takes is not work. */
static void split_timed(const struct snapshot *snapshot, double asleep, double *part_ns)
{
	double client = (double)snapshot->activity.sleeps[ASLEEP_CLIENT];
	double idle = (double)snapshot->activity.sleeps[ASLEEP_IDLE];
	double timed[PART_COUNT] = { 0 };
	const struct wait_event_row *row;

	for_each_row(row, snapshot->wait_events)
		timed[event_part(row)] += event_own_ns(snapshot, row);
	part_ns[PART_HEAVYWEIGHT] = take(&asleep, timed[PART_HEAVYWEIGHT]);
	part_ns[PART_IO] = take(&asleep, timed[PART_IO]);
	part_ns[PART_OTHER] = take(&asleep, timed[PART_OTHER]);
	/* The events know more than the rows only on a build whose locks cannot be probed. */
	part_ns[PART_LOCKS] += take(&asleep, timed[PART_LOCKS] - part_ns[PART_LOCKS]);
	part_ns[PART_IDLE] = take(&asleep, asleep * ratio(idle, idle + client));
	part_ns[PART_CLIENT] = asleep;
}

void verdict_split_time(const struct snapshot *snapshot, struct verdict *verdict)
{
	double *part_ns = verdict->part_ns, asleep = split_exact(snapshot, part_ns);

	verdict->sleeps_are_timed = snapshot->conditions.has_wait_events;
	if (verdict->sleeps_are_timed)
		split_timed(snapshot, asleep, part_ns);
	else
		split_sampled(&snapshot->activity, asleep, part_ns);
	verdict->backend_ns = verdict->working_ns = (double)snapshot->backend_ns;
	if (!isnan(part_ns[PART_CLIENT]))
		verdict->working_ns =
			fmax(verdict->working_ns - part_ns[PART_CLIENT] - part_ns[PART_IDLE], 0);
}
