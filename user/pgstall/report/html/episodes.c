// SPDX-License-Identifier: MIT
/* Judges each second against the median of the calm ones before it, and joins the bad ones. */
#include "pgstall/report/html/episodes.h"

#include "base/alloc.h"
#include "pgstall/model/labels.h"
#include "pgstall/report/verdict/measures.h"

/* docs/page.md explains each. */
#define CALM_TICKS 120
#define FEWEST_CALM_TICKS 10
#define SURGE_FACTOR 2
#define SURGE_SESSIONS 2
#define SURGE_SESSION_SECONDS 30
#define COLLAPSE_SHARE 0.5
#define FEWEST_COMMITS 20
#define SESSIONS_KEPT_SHARE 0.75
#define SHORTEST_S 2.5
#define BRIDGED_S 2.5
#define OWN_CALM_S 60
#define NEW_NORMAL_S 600
#define MORE_WORK_FACTOR 1.5
#define WAIT_OVER_CPU_SHARE 0.25

/* Sessions are sampled only a few times a second, so shorter intervals are judged together. */
#define SHORTEST_TICK_S 0.9

struct tick {
	const struct point *first, *last;
	double seconds;
	struct load load;
	bool stalled;
};

enum grade {
	GRADE_CALM,
	GRADE_SURGE,	/* of active sessions */
	GRADE_COLLAPSE, /* of commits */
};

struct search {
	const struct timeline *timeline;
	struct tick *ticks;
	size_t tick_count;
	const struct tick *recent[CALM_TICKS]; /* a ring of the latest calm ticks */
	size_t calm_count;
	struct load calm;
	struct episodes episodes;
};

static double point_seconds(const struct point *point)
{
	return seconds_from(point->start_ns, point->end_ns);
}

static struct load load_over(const struct point *first, const struct point *last)
{
	struct load sum = { 0 }, seconds = { 0 };

	for (const struct point *point = first; point <= last; point++) {
		if (!isnan(point->commits)) {
			sum.commits += point->commits * point_seconds(point);
			seconds.commits += point_seconds(point);
		}
		if (!isnan(point->active.total)) {
			sum.sessions += point->active.total * point_seconds(point);
			seconds.sessions += point_seconds(point);
		}
	}
	return (struct load){ seconds.commits > 0 ? sum.commits / seconds.commits : NAN,
			      seconds.sessions > 0 ? sum.sessions / seconds.sessions : NAN };
}

static void ticks_make(struct search *search)
{
	const struct point *points = search->timeline->points;
	struct tick *tick = NULL;

	for (const struct point *point = points; point < points + search->timeline->count;
	     point++) {
		if (!tick || tick->seconds >= SHORTEST_TICK_S || point->follows_gap) {
			tick = ARRAY_APPEND(search->ticks, search->tick_count);
			tick->first = point;
		}
		tick->last = point;
		tick->seconds += point_seconds(point);
		/* A lone long UPDATE commits nothing either, but is in nobody's way. */
		tick->stalled |= point->stalled >= MOST && point->blocked >= QUEUE_BACKENDS;
	}
	for (size_t i = 0; i < search->tick_count; i++)
		search->ticks[i].load = load_over(search->ticks[i].first, search->ticks[i].last);
}

static int by_value(const void *first, const void *second)
{
	return DESCENDING(*(const double *)first, *(const double *)second);
}

/* Of the values that are known. It reorders them. */
static double median(double *values, size_t count)
{
	size_t known = 0;

	for (size_t i = 0; i < count; i++)
		if (!isnan(values[i]))
			values[known++] = values[i];
	qsort(values, known, sizeof(*values), by_value);
	return known ? values[known / 2] : NAN;
}

static struct load load_median(const struct tick *const *ticks, size_t count)
{
	double commits[CALM_TICKS], sessions[CALM_TICKS];

	for (size_t i = 0; i < count; i++) {
		commits[i] = ticks[i]->load.commits;
		sessions[i] = ticks[i]->load.sessions;
	}
	return (struct load){ median(commits, count), median(sessions, count) };
}

/* Until there is a calm to look back on, what follows stands in for it. */
static void calm_restart(struct search *search, size_t from, size_t to)
{
	const struct tick *ahead[CALM_TICKS];
	size_t count = 0;

	for (size_t i = from; i < to && count < CALM_TICKS; i++)
		if (!search->ticks[i].stalled)
			ahead[count++] = &search->ticks[i];
	search->calm = load_median(ahead, count);
	search->calm_count = 0;
}

static void calm_add(struct search *search, const struct tick *tick)
{
	search->recent[search->calm_count++ % CALM_TICKS] = tick;
	if (search->calm_count % FEWEST_CALM_TICKS == 0)
		search->calm = load_median(search->recent, MIN(search->calm_count, CALM_TICKS));
}

/* Commits also fall when the clients leave, but then so do the active sessions. */
static bool is_collapse(struct load load, double seconds, struct load calm)
{
	return calm.commits * seconds >= FEWEST_COMMITS &&
	       load.commits <= COLLAPSE_SHARE * calm.commits &&
	       load.sessions >= fmax(SESSIONS_KEPT_SHARE * calm.sessions, QUEUE_BACKENDS);
}

static enum grade grade_of(const struct tick *tick, struct load calm)
{
	if (tick->stalled || is_collapse(tick->load, tick->seconds, calm))
		return GRADE_COLLAPSE;
	return tick->load.sessions >= SURGE_FACTOR * calm.sessions + SURGE_SESSIONS ? GRADE_SURGE
										    : GRADE_CALM;
}

/* Adds each wait's average sessions over some ticks, times `sign`, to the sum for its name. */
static void waits_add(double *sums, const struct tick *const *ticks, size_t count, double sign)
{
	double seconds = 0;

	for (size_t i = 0; i < count; i++)
		seconds += ticks[i]->seconds;
	for (size_t i = 0; i < count; i++)
		for (const struct point *point = ticks[i]->first; point <= ticks[i]->last; point++)
			for (size_t wait = 0; wait < MIX_WAITS; wait++)
				sums[point->active.waits[wait].name] +=
					sign * point->active.waits[wait].sessions *
					ratio(point_seconds(point), seconds);
}

/* A crowd at any lock also queues for the CPUs, so a wait that grew less says more than they do. */
static uint32_t wait_that_grew(const struct search *search, const struct tick *first, size_t count)
{
	const struct snapshot *names = &search->timeline->names;
	double *growth = xcalloc(names->labels.text_count + 1, sizeof(*growth));
	const struct tick **ticks = xcalloc(count, sizeof(void *));
	uint32_t most = 0;

	for (size_t i = 0; i < count; i++)
		ticks[i] = first + i;
	waits_add(growth, ticks, count, 1);
	waits_add(growth, search->recent, MIN(search->calm_count, CALM_TICKS), -1);
	for (uint32_t name = 1; name <= names->labels.text_count; name++) {
		if (!strcmp(snapshot_text(names, name), WAIT_CPU))
			growth[name] *= WAIT_OVER_CPU_SHARE;
		if (growth[name] > growth[most])
			most = name;
	}
	free(ticks);
	free(growth);
	return most;
}

static double seconds_between(const struct tick *first, const struct tick *last)
{
	return seconds_from(first->first->start_ns, last->last->end_ns);
}

/* Ticks of one grade, or worse, with only short breaks between them. */
struct run {
	const struct tick *first, *last;
	enum grade grade;
	double bad_seconds;
	bool has_stall;
};

static bool run_counts(const struct run *run)
{
	return run->has_stall ||
	       (run->bad_seconds >= SHORTEST_S &&
		run->bad_seconds >= MOST * seconds_between(run->first, run->last));
}

/* A surge ends where a collapse that counts begins, so that it cannot hide that. */
static struct run run_from(const struct search *search, const struct tick *first, enum grade grade)
{
	struct run run = { first, first, grade, 0, false };

	for (const struct tick *tick = first; tick < search->ticks + search->tick_count &&
					      (tick == first || !tick->first->follows_gap);
	     tick++) {
		enum grade its = grade_of(tick, search->calm);
		struct run worse;

		if (its < grade) {
			if (seconds_between(run.last + 1, tick) > BRIDGED_S)
				break;
			continue;
		}
		if (its > grade) {
			worse = run_from(search, tick, its);
			if (run_counts(&worse))
				return tick == first ? worse : run;
		}
		run.last = tick;
		run.bad_seconds += tick->seconds;
		run.has_stall |= tick->stalled;
	}
	return run;
}

/* Whether a surge is only more work: it has more commits, and nothing says that they suffer. */
static bool is_more_work(struct load load, double seconds, struct load calm, double cpus)
{
	if (!(load.commits > MORE_WORK_FACTOR * calm.commits))
		return false;
	if (seconds > NEW_NORMAL_S)
		return true;
	/* An idle server does not show how long a commit should take. */
	if (calm.sessions < QUEUE_BACKENDS && (load.sessions <= cpus || seconds > OWN_CALM_S))
		return true;
	return load.sessions / load.commits <= SURGE_FACTOR * calm.sessions / calm.commits;
}

/* Lists a run if it is an episode. Returns false if it is a new calm, to be searched in turn. */
static bool run_judge(struct search *search, const struct run *run)
{
	struct load load = load_over(run->first->first, run->last->last), calm = search->calm;
	double seconds = seconds_between(run->first, run->last), usual = fmax(calm.sessions, 0);
	bool is_long = seconds > NEW_NORMAL_S, is_surge = run->grade == GRADE_SURGE;
	double weight = seconds * fmax(load.sessions - (is_surge ? usual : 0), 0);

	if (is_surge && is_more_work(load, seconds, calm, search->timeline->cpus))
		return seconds <= OWN_CALM_S;
	if (run_counts(run) && (!is_surge || weight >= SURGE_SESSION_SECONDS))
		*ARRAY_APPEND(search->episodes.worst, search->episodes.found) = (struct episode){
			.start_ns = run->first->first->start_ns,
			.end_ns = run->last->last->end_ns,
			.during = load,
			.calm = calm,
			.wait = wait_that_grew(search, run->first, run->last - run->first + 1),
			.is_collapse = !is_surge,
			.weight = weight,
		};
	return !(is_surge && is_long);
}

static int by_weight(const void *first, const void *second)
{
	const struct episode *a = first, *b = second;

	return b->is_collapse - a->is_collapse ?: DESCENDING(a->weight, b->weight) ?: DESCENDING(b->start_ns, a->start_ns);
}

static int by_start(const void *first, const void *second)
{
	const struct episode *a = first, *b = second;

	return DESCENDING(b->start_ns, a->start_ns);
}

struct episodes episodes_find(const struct timeline *timeline)
{
	struct search search = { .timeline = timeline };
	struct episodes *episodes = &search.episodes;

	ticks_make(&search);
	calm_restart(&search, 0, search.tick_count);
	for (size_t i = 0; i < search.tick_count; i++) {
		struct run run;

		if (grade_of(&search.ticks[i], search.calm) == GRADE_CALM) {
			calm_add(&search, &search.ticks[i]);
			continue;
		}
		run = run_from(&search, &search.ticks[i], GRADE_SURGE);
		if (run_judge(&search, &run))
			i = run.last - search.ticks;
		else
			calm_restart(&search, i, run.last + 1 - search.ticks);
	}
	free(search.ticks);
	episodes->count = MIN(episodes->found, MOST_EPISODES);
	if (episodes->count) {
		qsort(episodes->worst, episodes->found, sizeof(*episodes->worst), by_weight);
		qsort(episodes->worst, episodes->count, sizeof(*episodes->worst), by_start);
	}
	return *episodes;
}
