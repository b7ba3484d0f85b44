// SPDX-License-Identifier: MIT
/* Makes a point of each step of a recording, from its vitals and its active sessions. */
#include "pgstall/report/html/timeline.h"

#include "base/alloc.h"
#include "pgstall/model/recording/coverage.h"
#include "pgstall/report/html/pack.h"
#include "pgstall/report/html/steps.h"
#include "pgstall/report/verdict/measures.h"

/* Without sessions a point needs the whole of its line, which is many times as slow to parse. */
#define MOST_POINTS 100000
#define MOST_POINTS_WITHOUT_SESSIONS 10000

#define LONGEST_POLL_NS (2 * NS_PER_S)

static float share_of(uint64_t part, uint64_t whole)
{
	return whole ? (float)part / (float)whole : NAN;
}

/* An idle server commits nothing either, so a stall needs someone who has work to do. */
static float stalled_share(const struct interval *step, const struct point *point)
{
	const uint64_t *tallies = step->snapshot.activity.tallies;

	if (tallies[TALLY_COMMITS_NS])
		return fminf(share_of(tallies[TALLY_NO_COMMIT_NS], tallies[TALLY_COMMITS_NS]), 1);
	return point->active.total >= QUEUE_BACKENDS
		       ? share_of(step->vitals.stalled_ns, step->vitals.counted_ns)
		       : 0;
}

static void point_add(const struct interval *step, uint64_t end_ns, void *context)
{
	struct timeline *timeline = context;
	struct point *point = ARRAY_APPEND(timeline->points, timeline->count);
	const struct snapshot *snapshot = &step->snapshot;
	const uint64_t *tallies = snapshot->activity.tallies;
	const struct vitals *vitals = &step->vitals;

	*point = (struct point){
		.start_ns = snapshot->start_ns,
		.end_ns = MAX(end_ns, snapshot->start_ns),
		.commits = (float)vitals_rate(vitals),
		.write = share_of(tallies[TALLY_CHECKPOINT_WRITE_NS], snapshot->length_ns),
		.sync = share_of(tallies[TALLY_CHECKPOINT_SYNC_NS], snapshot->length_ns),
		.autovacuum = share_of(vitals->autovacuum_ns, vitals->counted_ns),
		.cpu = share_of(vitals->cpu_busy_ns, vitals->cpu_ns),
		.iowait = share_of(vitals->cpu_iowait_ns, vitals->cpu_ns),
		.dirty_bytes = vitals->dirty_readings ? (float)vitals->dirty_bytes : NAN,
		.blocked = share_of(tallies[TALLY_BLOCKED_NS], tallies[TALLY_SAMPLED_NS]),
		.follows_gap = snapshot->gaps.count,
		.restarted = snapshot->gaps.restarts,
		.crashed = snapshot->crash_restarts,
		.active = (timeline->has_sessions ? mix_of_sessions : mix_of_working_time)(
			snapshot, &timeline->names),
	};
	point->stalled = stalled_share(step, point);
}

static int by_start(const void *first, const void *second)
{
	const struct point *a = first, *b = second;

	return DESCENDING(b->start_ns, a->start_ns);
}

/* An interval can be too short to have a poll of the sessions. The next poll stands for it too. */
static void polls_spread(struct timeline *timeline)
{
	const struct point *polled = NULL;

	for (size_t i = timeline->count; i--;) {
		struct point *point = &timeline->points[i];

		if (!isnan(point->active.total)) {
			polled = point;
		} else if (polled && polled->start_ns <= point->start_ns + LONGEST_POLL_NS) {
			point->active = polled->active;
			point->blocked = polled->blocked;
			point->stalled = polled->stalled;
		}
		if (point->follows_gap)
			polled = NULL;
	}
}

/* A quota can make them fewer than the server may run on. */
static double cpus_of(const uint64_t *gauges)
{
	double cpus = gauges[GAUGE_CPUS] ? (double)gauges[GAUGE_CPUS] : NAN;

	return gauges[GAUGE_CPU_QUOTA] ? fmin(cpus, (double)gauges[GAUGE_CPU_QUOTA] / 1000) : cpus;
}

int timeline_read(struct timeline *timeline, struct recording *recording,
		  const struct interval *sum, struct error *error)
{
	bool has_sessions = sum->snapshot.conditions.has_sessions;
	const struct stepping stepping = {
		.intervals = sum->span,
		.most = has_sessions ? MOST_POINTS : MOST_POINTS_WITHOUT_SESSIONS,
		.skim = has_sessions,
		.visit = point_add,
		.context = timeline,
	};

	*timeline = (struct timeline){ .has_sessions = has_sessions,
				       .cpus = cpus_of(sum->snapshot.activity.gauges) };
	if (steps_read(recording, &stepping, error))
		return -1;
	qsort(timeline->points, timeline->count, sizeof(*timeline->points), by_start);
	/* No line tells of the gap between two files. */
	for (struct point *point = timeline->points + 1; point < timeline->points + timeline->count;
	     point++)
		point->follows_gap |= point->start_ns > point[-1].end_ns + RECORDING_GAP_NS;
	polls_spread(timeline);
	return 0;
}

void timeline_clear(struct timeline *timeline)
{
	free(timeline->points);
	snapshot_clear(&timeline->names);
}

/* In whole percent, which pack better, but never 0 for something that happened. */
static void percent_write(FILE *out, float share)
{
	pack_number(out, share > 0 ? fmaxf(roundf(100 * share), 1) : share, ",");
}

json_t *json_of_points(const struct timeline *timeline, uint64_t origin_ns)
{
	struct pack pack;
	FILE *out = pack_open(&pack);
	double last_ms = 0;

	for (size_t i = 0; i < timeline->count; i++) {
		const struct point *point = &timeline->points[i];
		double start_ms = round(1000 * seconds_from(origin_ns, point->start_ns));
		double end_ms = round(1000 * seconds_from(origin_ns, point->end_ns));

		fprintf(out, "%c[%.0f,%.0f,%d,", i ? ',' : '[', start_ms - last_ms,
			end_ms - start_ms,
			point->follows_gap | point->restarted << 1 | point->crashed << 2);
		last_ms = end_ms;
		pack_number(out, point->commits, ",");
		percent_write(out, point->stalled);
		percent_write(out, point->write);
		percent_write(out, point->sync);
		percent_write(out, point->autovacuum);
		percent_write(out, point->cpu);
		percent_write(out, point->iowait);
		pack_number(out, roundf(point->dirty_bytes / MEGABYTE), ",");
		mix_write(out, &point->active);
		fputc(']', out);
	}
	fputc(']', out);
	return pack_close(&pack);
}
