// SPDX-License-Identifier: MIT
/* Gathers intervals into points: their vitals, active sessions, and waits for the chief locks. */
#include "pgstall/report/html/timeline.h"

#include <math.h>

#include "base/util.h"
#include "pgstall/model/groups.h"
#include "pgstall/model/json_build.h"
#include "pgstall/model/recording/coverage.h"

/* This gives a chart about one point for each pixel of its width. */
#define MOST_POINTS 1800
#define NAMED_SERIES 5
#define HEAT_ROWS (1 + (HISTOGRAM_BUCKETS - 1) / HISTOGRAM_STEPS)

struct point {
	uint64_t span, start_ns, end_ns, length_ns;
	uint64_t write_ns, sync_ns;
	bool restarted; /* in a gap just before it */
	struct vitals vitals;
	double waited_ns[NAMED_SERIES + 1]; /* the last is for all the other locks */
	uint64_t sampled_ns, active_ns[NAMED_SERIES + 1];
	uint64_t heat[HEAT_ROWS]; /* waits, by the power of two of their length */
};

struct timeline {
	struct lock_key named[NAMED_SERIES];
	size_t named_count;
	struct active_wait *waits; /* the first `wait_count` have a series of their own */
	size_t wait_count;
	uint64_t span; /* of a point */
	struct point point;
	double open_ns[NAMED_SERIES + 1];
	json_t *points;
};

static json_t *json_of_ratio(double part, uint64_t whole)
{
	return whole ? json_real(part / (double)whole) : json_null();
}

json_t *json_of_vitals(const struct vitals *vitals)
{
	return json_pack("{so so so so so so}", "commits",
			 json_of_ratio((double)vitals->transactions * NS_PER_S, vitals->counted_ns),
			 "stalled", json_of_ratio((double)vitals->stalled_ns, vitals->counted_ns),
			 "autovacuum",
			 json_of_ratio((double)vitals->autovacuum_ns, vitals->counted_ns), "cpu",
			 json_of_ratio((double)vitals->cpu_busy_ns, vitals->cpu_ns), "iowait",
			 json_of_ratio((double)vitals->cpu_iowait_ns, vitals->cpu_ns), "dirty",
			 json_of_ratio((double)vitals->dirty_bytes, vitals->dirty_readings > 0));
}

static json_t *json_of_active(const struct timeline *timeline)
{
	const struct point *point = &timeline->point;
	json_t *active = json_array();

	for (size_t i = 0; i <= timeline->wait_count; i++)
		array_put(active, json_of_ratio((double)point->active_ns[i], point->sampled_ns));
	return active;
}

static void point_end(struct timeline *timeline)
{
	const struct point *point = &timeline->point;
	json_t *object = json_of_vitals(&point->vitals), *waiting = json_array(),
	       *heat = json_array();
	size_t rows = HEAT_ROWS;

	for (size_t i = 0; i <= timeline->named_count; i++)
		array_put(waiting, json_of_ratio(fmax(point->waited_ns[i], 0), point->length_ns));
	while (rows && !point->heat[rows - 1])
		rows--;
	for (size_t i = 0; i < rows; i++)
		array_put(heat, json_integer((json_int_t)point->heat[i]));
	object_put(object, "start", json_integer((json_int_t)(point->start_ns / NS_PER_MS)));
	object_put(object, "end", json_integer((json_int_t)(point->end_ns / NS_PER_MS)));
	object_put(object, "write", json_of_ratio((double)point->write_ns, point->length_ns));
	object_put(object, "sync", json_of_ratio((double)point->sync_ns, point->length_ns));
	if (point->restarted)
		object_put(object, "restarted", json_true());
	object_put(object, "waiting", waiting);
	if (timeline->wait_count)
		object_put(object, "active", json_of_active(timeline));
	object_put(object, "heat", heat);
	array_put(timeline->points, object);
	timeline->point = (struct point){ 0 };
}

static size_t series_of(const struct timeline *timeline, const struct lock_key *key)
{
	struct lock_key folded;
	size_t i = 0;

	lock_key_fold(&folded, key);
	while (i < timeline->named_count && (timeline->named[i].kind != key->kind ||
					     strcmp(timeline->named[i].name, folded.name) != 0))
		i++;
	return i;
}

/*
 * A row counts a wait's whole time in the interval in which it ends, but the chart should show that
 * time as it passed. So add the time of open waits now, and take it off again in the next interval.
 */
static void locks_add(struct timeline *timeline, const struct lock_row *locks)
{
	struct point *point = &timeline->point;
	const struct lock_row *row;

	for (size_t i = 0; i <= NAMED_SERIES; i++) {
		point->waited_ns[i] -= timeline->open_ns[i];
		timeline->open_ns[i] = 0;
	}
	for_each_row(row, locks) {
		size_t series = series_of(timeline, &row->key);

		point->waited_ns[series] += (double)(row->waits.wait_ns + row->waits.open_ns);
		timeline->open_ns[series] += (double)row->waits.open_ns;
		for (size_t i = 0; row->buckets && i < HISTOGRAM_BUCKETS; i++)
			point->heat[(i + HISTOGRAM_STEPS - 1) / HISTOGRAM_STEPS] += row->buckets[i];
	}
}

static void sessions_add(struct timeline *timeline, const struct snapshot *snapshot)
{
	timeline->point.sampled_ns += snapshot->activity.tallies[TALLY_SAMPLED_NS];
	for_each_row_of(each, &session_rows, snapshot) {
		const struct active_row *row = each;
		size_t i = 0;

		while (i < timeline->wait_count &&
		       memcmp(&timeline->waits[i].wait, &row->key.wait, sizeof(row->key.wait)) != 0)
			i++;
		timeline->point.active_ns[i] += row->active_ns;
	}
}

static bool point_is_followed_by(const struct point *point, const struct snapshot *snapshot)
{
	return !snapshot->gaps.count && snapshot->start_ns >= point->start_ns &&
	       snapshot->start_ns <= point->end_ns + RECORDING_GAP_NS;
}

static void point_add(const struct interval *interval, void *context)
{
	const struct snapshot *snapshot = &interval->snapshot;
	struct timeline *timeline = context;
	struct point *point = &timeline->point;

	if (point->span && !point_is_followed_by(point, snapshot) &&
	    json_array_size(timeline->points) < 2 * MOST_POINTS)
		point_end(timeline);
	/* The waits that were open ended with the trace, and will never be counted whole. */
	if (snapshot->gaps.count)
		memset(timeline->open_ns, 0, sizeof(timeline->open_ns));
	point->restarted |= snapshot->gaps.restarts;
	if (!point->span)
		point->start_ns = snapshot->start_ns;
	point->span += interval->span;
	point->end_ns = snapshot->start_ns + snapshot->length_ns;
	point->length_ns += snapshot->length_ns;
	point->write_ns += snapshot->activity.tallies[TALLY_CHECKPOINT_WRITE_NS];
	point->sync_ns += snapshot->activity.tallies[TALLY_CHECKPOINT_SYNC_NS];
	vitals_add(&point->vitals, &interval->vitals);
	locks_add(timeline, snapshot->locks);
	sessions_add(timeline, snapshot);
	if (point->span >= timeline->span)
		point_end(timeline);
}

/*
 * How many intervals a point covers: a roll-up's span if possible, so that it is read from one
 * line.
 */
static uint64_t point_span(uint64_t total)
{
	uint64_t least = (total - 1) / MOST_POINTS + 1, span = 1;

	for (size_t i = 0; i < ROLLUP_LEVELS && span < least; i++)
		span = rollup_spans[i];
	return (least + span - 1) / span * span;
}

static json_t *series_choose(struct timeline *timeline, const struct snapshot *sum)
{
	json_t *names = json_array();
	const struct lock_row *row;
	struct snapshot classes;

	snapshot_regroup(sum, BY_CLASS, &classes);
	for_each_row(row, classes.locks) {
		if (timeline->named_count == NAMED_SERIES || !lock_was_waited_for(row))
			break;
		timeline->named[timeline->named_count++] = row->key;
		array_put(names, lock_kinds[row->key.kind].queues
					 ? json_string(row->key.name)
					 : json_sprintf("%s (%s)", row->key.name,
							lock_kinds[row->key.kind].name));
	}
	snapshot_clear(&classes);
	array_put(names, json_string("other locks"));
	return names;
}

/* The names are none if no session was seen to be active. */
static json_t *waits_choose(struct timeline *timeline, const struct snapshot *sum)
{
	json_t *names = json_array();

	timeline->waits = active_waits(sum, &timeline->wait_count);
	timeline->wait_count = MIN(timeline->wait_count, NAMED_SERIES);
	for (size_t i = 0; i < timeline->wait_count; i++)
		array_put(names, json_string(wait_label(&timeline->waits[i].wait).text));
	if (timeline->wait_count)
		array_put(names, json_string("other waits"));
	return names;
}

json_t *timeline_make(struct recording *recording, const struct interval *sum, struct error *error)
{
	struct timeline timeline = { .span = point_span(sum->span), .points = json_array() };
	json_t *object =
		json_pack("{so so so sI}", "series", series_choose(&timeline, &sum->snapshot),
			  "waits", waits_choose(&timeline, &sum->snapshot), "points",
			  timeline.points, "first_edge_ns", (json_int_t)histogram_edge(0));

	if (recording_read(recording, timeline.span, point_add, &timeline, error)) {
		json_decref(object);
		object = NULL;
	} else if (timeline.point.span) {
		point_end(&timeline);
	}
	free(timeline.waits);
	return object;
}
