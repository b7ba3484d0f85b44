// SPDX-License-Identifier: MIT
/* Chooses and packs the lines of a page: its steps, and sums of them that save it time. */
#include "pgstall/report/html/excerpt.h"

#include "base/util.h"
#include "pgstall/model/histogram.h"
#include "pgstall/model/json_build.h"
#include "pgstall/model/recording/codec.h"
#include "pgstall/report/html/fold.h"
#include "pgstall/report/html/pack.h"
#include "pgstall/report/html/steps.h"

/* A recording within both is held whole. That is a quarter of an hour of a busy server. */
#define WHOLE_BYTES (32 << 20)
#define WHOLE_INTERVALS 10000

/* This gives a day a step for each minute. */
#define MOST_STEPS 1500

/* Intervals that stay apart about the ends of episodes: in all, and on each side of an end. */
#define FINE_INTERVALS 800
#define MOST_FINE_MARGIN 30
#define FINE_ROOM 2

/* Each sum is of this many lines of the level below, so a range needs few lines of any level. */
#define FAN_OUT 6
#define LEVELS 5

#define HEAT_ROWS (1 + (HISTOGRAM_BUCKETS - 1) / HISTOGRAM_STEPS)

/* JavaScript's numbers are exact up to this. */
#define SAFE_INTEGER (1LL << 53)

struct excerpt {
	struct timeline *timeline;
	const struct episodes *episodes;
	uint64_t origin_ns, margin_ns;
	enum grouping by;
	bool is_whole;
	uint64_t position; /* how many intervals have been visited in this pass */
	uint64_t span;	   /* of the roll-ups that this pass is for */
	struct level {
		struct interval sum;
		size_t count;
	} levels[LEVELS];
	json_t *lines;
	struct pack steps;
};

/* Returns what should stand for a value in a line, as a new reference, or NULL to leave it. */
static json_t *integers_protect(json_t *value)
{
	json_int_t integer = json_integer_value(value);
	json_t *member, *safe;
	const char *key;
	size_t index;

	if (integer > SAFE_INTEGER || integer < -SAFE_INTEGER)
		return json_checked(json_pack("{so}", "int64", json_sprintf("%lld", integer)));
	json_object_foreach(value, key, member)
		if ((safe = integers_protect(member)))
			json_object_iter_set_new(value, json_object_key_to_iter(key), safe);
	json_array_foreach(value, index, member)
		if ((safe = integers_protect(member)))
			json_array_set_new(value, index, safe);
	return NULL;
}

/* The interval ends at the current position. */
static void line_put(struct excerpt *excerpt, const struct interval *interval)
{
	uint64_t first = excerpt->position - interval->span;
	json_t *line = interval_encode(interval, first);

	integers_protect(line);
	array_put(excerpt->lines, json_pack("[IIo]", (json_int_t)first, (json_int_t)interval->span,
					    pack_json(line)));
	json_decref(line);
}

/* Waits for light locks, by the power of two of their length. */
static void heat_write(FILE *out, const struct lock_row *locks)
{
	double heat[HEAT_ROWS] = { 0 };
	const struct lock_row *row;
	size_t rows = HEAT_ROWS;

	for_each_row(row, locks)
		for (size_t i = 0; row->buckets && i < HISTOGRAM_BUCKETS; i++)
			heat[(i + HISTOGRAM_STEPS - 1) / HISTOGRAM_STEPS] +=
				(double)row->buckets[i];
	while (rows && heat[rows - 1] == 0)
		rows--;
	fputc('[', out);
	for (size_t i = 0; i < rows; i++)
		pack_number(out, heat[i], i + 1 < rows ? "," : "");
	fputc(']', out);
}

static void step_describe(struct excerpt *excerpt, const struct interval *step, uint64_t end_ns)
{
	struct wait_mix locks = mix_of_light_locks(&step->snapshot, &excerpt->timeline->names);
	FILE *out = excerpt->steps.out;

	fprintf(out, "%c[%llu,%llu,%.6f,%.6f,", excerpt->position ? ',' : '[',
		(unsigned long long)excerpt->position, (unsigned long long)step->span,
		seconds_from(excerpt->origin_ns, step->snapshot.start_ns),
		seconds_from(excerpt->origin_ns, MAX(end_ns, step->snapshot.start_ns)));
	mix_write(out, &locks);
	fputc(',', out);
	heat_write(out, step->snapshot.locks);
	fputc(']', out);
}

/* Puts a sum of folded lines on the page, and adds it to the next level's sum. */
static void folded_put(struct excerpt *excerpt, struct interval *interval, struct level *above)
{
	interval_fold(interval, excerpt->by, interval->span == 1 ? FINE_ROOM : 1);
	line_put(excerpt, interval);
	if (above < excerpt->levels + LEVELS)
		interval_add(&above->sum, interval);
	interval_clear(interval);
	if (above < excerpt->levels + LEVELS && ++above->count % FAN_OUT == 0)
		folded_put(excerpt, &above->sum, above + 1);
}

static void step_put(const struct interval *step, uint64_t end_ns, void *context)
{
	struct excerpt *excerpt = context;
	struct interval copy = { 0 };

	step_describe(excerpt, step, end_ns);
	excerpt->position += step->span;
	if (excerpt->is_whole) {
		line_put(excerpt, step);
		return;
	}
	interval_add(&copy, step);
	folded_put(excerpt, &copy, excerpt->levels);
}

static void rollup_put(const struct interval *interval, void *context)
{
	struct excerpt *excerpt = context;

	excerpt->position += interval->span;
	if (interval->span == excerpt->span)
		line_put(excerpt, interval);
}

/* With the recording's own roll-ups, the page sums the very lines that a report does. */
static int rollups_put(struct excerpt *excerpt, struct recording *recording, uint64_t intervals,
		       struct error *error)
{
	for (size_t i = 0; i < ROLLUP_LEVELS && rollup_spans[i] <= intervals; i++) {
		excerpt->position = 0;
		excerpt->span = rollup_spans[i];
		if (recording_read(recording, excerpt->span, rollup_put, excerpt, error))
			return -1;
	}
	return 0;
}

static bool is_near(const struct excerpt *excerpt, uint64_t start_ns, uint64_t end_ns, uint64_t ns)
{
	return start_ns < ns + excerpt->margin_ns && ns < end_ns + excerpt->margin_ns;
}

static bool is_far_from_episodes(uint64_t start_ns, uint64_t end_ns, void *context)
{
	const struct excerpt *excerpt = context;

	for (size_t i = 0; i < excerpt->episodes->count; i++) {
		const struct episode *episode = &excerpt->episodes->worst[i];

		if (is_near(excerpt, start_ns, end_ns, episode->start_ns) ||
		    is_near(excerpt, start_ns, end_ns, episode->end_ns))
			return false;
	}
	return true;
}

json_t *excerpt_make(struct recording *recording, const struct interval *sum,
		     struct timeline *timeline, const struct episodes *episodes,
		     struct error *error)
{
	uint64_t margin = MIN(FINE_INTERVALS / (4 * MAX(episodes->count, 1)), MOST_FINE_MARGIN);
	struct excerpt excerpt = {
		.timeline = timeline,
		.episodes = episodes,
		.origin_ns = recording->start_ns,
		.margin_ns = sum->snapshot.length_ns / sum->span * margin,
		.by = sum->snapshot.conditions.by,
		.is_whole = recording->range_bytes <= WHOLE_BYTES && sum->span <= WHOLE_INTERVALS,
		.lines = json_array(),
	};
	const struct stepping stepping = { .intervals = sum->span,
					   .most = excerpt.is_whole ? WHOLE_INTERVALS : MOST_STEPS,
					   .may_sum = is_far_from_episodes,
					   .visit = step_put,
					   .context = &excerpt };
	json_t *object;
	int result;

	pack_open(&excerpt.steps);
	result = steps_read(recording, &stepping, error);
	if (!result && excerpt.is_whole)
		result = rollups_put(&excerpt, recording, sum->span, error);
	for (size_t i = 0; i < LEVELS; i++)
		interval_clear(&excerpt.levels[i].sum);
	fputc(']', excerpt.steps.out);
	object = json_checked(json_pack("{sb sI so so}", "whole", excerpt.is_whole, "first_edge_ns",
					(json_int_t)histogram_edge(0), "steps",
					pack_close(&excerpt.steps), "lines", excerpt.lines));
	if (!result)
		return object;
	json_decref(object);
	return NULL;
}
