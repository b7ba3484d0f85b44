// SPDX-License-Identifier: MIT
/* Passes each of the core's calls on to the sources. */
#include "pgstall/trace/running.h"

#include "base/alloc.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is a name being declared. */
#define for_each_source(each, running)                                                             \
	for (struct running_source *each = (running)->list;                                        \
	     (each) < (running)->list + (running)->count; (each)++)
/* NOLINTEND(bugprone-macro-parentheses) */

int running_probe(struct running *running, struct trace *trace, struct error *error)
{
	bool sees_waits = false;

	*running = (struct running){ .trace = trace,
				     .list = xcalloc(source_count, sizeof(*running->list)) };
	for (size_t i = 0; i < source_count; i++) {
		const struct source *source = sources[i];
		void *state = source->size ? xcalloc(1, source->size) : NULL;

		if ((source->needs_full_tracer && trace->conditions.basic_tracer) ||
		    (source->probe && !source->probe(trace, state))) {
			free(state);
			continue;
		}
		running->list[running->count++] =
			(struct running_source){ .source = source, .state = state };
		sees_waits |= source->name_wait != NULL;
	}
	if (sees_waits)
		return 0;
	return error_set(error,
			 "neither the spinlocks of %s (%s) nor its wait events can be read; "
			 "pgstall knows gcc's and clang's builds of PostgreSQL 13 to 19",
			 trace->cluster->exe, trace->probes.plan.spin_problem);
}

int running_start(struct running *running, struct error *error)
{
	for_each_source(each, running)
		if (each->source->start && each->source->start(running->trace, each->state, error))
			return -1;
	return 0;
}

void running_sample(struct running *running, struct snapshot *snapshot)
{
	for_each_source(each, running)
		if (each->source->sample)
			each->source->sample(running->trace, each->state, snapshot);
}

void running_collect(struct running *running, const struct epoch *epoch)
{
	for_each_source(each, running)
		if (each->source->collect)
			each->source->collect(running->trace, each->state, epoch);
}

void running_cost(struct running *running, const struct meter_growth growth[METER_COUNT],
		  struct overhead *overhead)
{
	for_each_source(each, running)
		if (each->source->cost)
			each->source->cost(running->trace, each->state, growth, overhead);
}

int running_advance(struct running *running, struct error *error)
{
	for_each_source(each, running)
		if (each->source->advance &&
		    each->source->advance(running->trace, each->state, error))
			return -1;
	return 0;
}

void running_finish(struct running *running, bool last, struct snapshot *snapshot)
{
	for_each_source(each, running)
		if (each->source->finish)
			each->source->finish(running->trace, each->state, last, snapshot);
}

void running_stop(struct running *running)
{
	while (running->count) {
		struct running_source *each = &running->list[--running->count];

		if (each->source->stop)
			each->source->stop(running->trace, each->state);
		free(each->state);
	}
	free(running->list);
	running->list = NULL;
}

bool running_drops_at(const struct running *running, enum guard_level level)
{
	for_each_source(each, running)
		if (each->source->dropped_at == level)
			return true;
	return false;
}

static bool is_dropped(const struct source *source, enum guard_level level)
{
	return source->dropped_at != GUARD_FULL && level >= source->dropped_at;
}

int running_set_level(struct running *running, enum guard_level level, struct error *error)
{
	for (size_t i = running->count; i--;) {
		struct running_source *each = &running->list[i];

		if (each->paused || !is_dropped(each->source, level))
			continue;
		each->paused = true;
		if (each->source->pause)
			each->source->pause(running->trace, each->state);
	}
	for_each_source(each, running) {
		if (!each->paused || is_dropped(each->source, level))
			continue;
		each->paused = false;
		if (each->source->resume &&
		    each->source->resume(running->trace, each->state, error))
			return -1;
	}
	return 0;
}
