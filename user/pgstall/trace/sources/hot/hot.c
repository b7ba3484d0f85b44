// SPDX-License-Identifier: MIT
/*
 * Calls of LWLockAcquire and hash_search_with_hash_value, from uprobes that are attached for short
 * windows or, with --hot exact, all the time.
 */
#include "pgstall/trace/sources/hot/calls.h"
#include "pgstall/trace/sources/hot/sampler.h"

struct hot {
	struct hot_thread thread;
	struct sampler sampler;
	bool sampling;
};

static bool plan_hot(struct probes *probes, enum hot_function_id id, const char *what,
		     const struct hot_function *function, const char *problem,
		     struct conditions *conditions)
{
	if (!problem && !probes->return_probes && !function->return_count)
		problem = "its returns were not all found, and return probes are not safe here";
	if (problem)
		conditions_lack(conditions, what, problem);
	else
		probes_add_hot(probes, &probes->server, id, function);
	return !problem;
}

static bool hot_probe(struct trace *trace, void *state)
{
	struct conditions *conditions = &trace->conditions;
	struct probes *probes = &trace->probes;
	const struct probe_plan *plan = &probes->plan;
	struct hot *hot = state;

	if (conditions->hot == HOT_OFF)
		return false;
	hot->sampling = conditions->hot == HOT_SAMPLED;
	probes->bpf->rodata->settings.table_name_offset = probes->facts->table_name_offset;
	probes->bpf->rodata->settings.table_shared_offset = probes->facts->table_shared_offset;
	conditions->has_acquires = plan_hot(probes, HOT_ACQUIRE, "LWLock acquisitions",
					    &plan->acquire, plan->acquire_problem, conditions);
	conditions->own_content_locks = probes->facts->own_content_locks;
	/* A failed check of the layout has said why already. */
	conditions->has_lookups =
		probes->facts->table_name_offset &&
		plan_hot(probes, HOT_HASH_SEARCH, "hash lookups", &plan->hash_search,
			 plan->hash_search_problem, conditions);
	return probes->server.hot_entries.count;
}

static int hot_start(struct trace *trace, void *state, struct error *error)
{
	struct hot *hot = state;

	sampler_init(&hot->sampler, &hot->thread, trace);
	return hot_thread_start(&hot->thread, &trace->probes, trace->server, trace->conditions.hot,
				error);
}

static void hot_collect(struct trace *trace, void *state, const struct epoch *epoch)
{
	struct hot *hot = state;

	if (trace->probes.control->hot_rows[epoch->number])
		calls_collect(trace, epoch->number, 1, epoch->snapshot);
	if (hot->sampling)
		sampler_collect(&hot->sampler, epoch->snapshot);
	epoch->snapshot->lost[LOST_HOT_WINDOWS] += atomic_exchange(&hot->thread.failures, 0);
}

/* These programs only count their runs, since timing them would add to the calls' times. */
static void hot_cost(const struct trace *trace, void *state,
		     const struct meter_growth growth[METER_COUNT], struct overhead *overhead)
{
	for (int id = 0; id < HOT_FUNCTIONS; id++)
		overhead->costs[COST_HOT_PROBES] += (uint64_t)((double)growth[METER_HOT + id].runs *
							       trace->calibration.hot[id].whole_ns);
}

static void hot_set_paused(struct hot *hot, bool paused)
{
	hot->sampler.paused = paused;
	hot_thread_pause(&hot->thread, paused);
}

static void hot_pause(struct trace *trace, void *state)
{
	hot_set_paused(state, true);
}

static int hot_resume(struct trace *trace, void *state, struct error *error)
{
	hot_set_paused(state, false);
	return 0;
}

static int hot_advance(struct trace *trace, void *state, struct error *error)
{
	struct hot *hot = state;

	if (hot->sampling)
		sampler_advance(&hot->sampler);
	return 0;
}

static void hot_finish(struct trace *trace, void *state, bool last, struct snapshot *snapshot)
{
	struct hot *hot = state;

	/* Stopping the thread ends a window that is still open, whose rows can then be taken. */
	if (last)
		hot_thread_stop(&hot->thread);
	if (last && hot->sampling)
		sampler_collect(&hot->sampler, snapshot);
	if (hot->sampling)
		sampler_finish(&hot->sampler, snapshot);
	snapshot->lost[LOST_HOT_WINDOWS] += calls_have_gaps(snapshot);
}

static void hot_stop(struct trace *trace, void *state)
{
	struct hot *hot = state;

	hot_thread_stop(&hot->thread);
}

const struct source hot_source = {
	.name = "hot",
	.size = sizeof(struct hot),
	.dropped_at = GUARD_NO_HOT,
	.probe = hot_probe,
	.start = hot_start,
	.collect = hot_collect,
	.cost = hot_cost,
	.pause = hot_pause,
	.resume = hot_resume,
	.advance = hot_advance,
	.finish = hot_finish,
	.stop = hot_stop,
};
