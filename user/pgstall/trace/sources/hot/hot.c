// SPDX-License-Identifier: MIT
/*
 * Calls of LWLockAcquire and hash_search_with_hash_value, from uprobes that are attached for short
 * windows or, with --hot exact, all the time. The profile has the time that the calls take, so a
 * window probes only their entries, at a third of the cost, unless it is to count an event in them.
 */
#include <math.h>

#include "bpf/shared/hot.h"
#include "kernel/features.h"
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
	bool timed = probes->bpf->rodata->hot_settings.timed;
	struct hot_function probed = *function;

	if (!timed)
		probed.return_count = 0;
	else if (!problem && !probes->return_probes && !function->return_count)
		problem = "its returns were not all found, and return probes are not safe here";
	if (problem)
		conditions_lack(conditions, what, problem);
	else
		probes_add_hot(probes, &probes->server, id, &probed);
	return !problem;
}

/* Draining a map visits all of its buckets, so windows get no more than they need. */
static void programs_plan(struct trace *trace, bool sampling)
{
	struct trace_bpf *bpf = trace->probes.bpf;
	struct hot_settings *settings = &bpf->rodata->hot_settings;

	settings->timed = !sampling || trace->counters.fds[COUNTER_EVENT];
	settings->rows = sampling ? WINDOW_ROWS : HOT_ROWS;
	bpf_map__set_max_entries(bpf->maps.hot_calls,
				 (sampling ? WINDOW_BACKENDS : EPOCHS) *
					 (settings->rows + IDENTITY_ROWS + FOLDED_ROWS));
	bpf_program__set_autoload(bpf->progs.hot_return, settings->timed);
	trace->probes.return_probes = settings->timed && kernel_has(KERNEL_SAFE_RETURN_PROBES);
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
	programs_plan(trace, hot->sampling);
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
	return hot_thread_prepare(&hot->thread, &trace->probes, trace->server,
				  trace->conditions.hot, error);
}

static void hot_collect(struct trace *trace, void *state, const struct epoch *epoch)
{
	struct hot *hot = state;

	if (hot->sampling) {
		sampler_collect(&hot->sampler, epoch->snapshot);
	} else if (trace->probes.control->hot_rows[epoch->number]) {
		calls_collect(trace, epoch->number, epoch->snapshot);
	}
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

	/* Not sooner, because no thread can start while attaching has a CPU reserved. */
	if (hot_thread_start(&hot->thread, error))
		return -1;
	if (hot->sampling)
		sampler_advance(&hot->sampler);
	return 0;
}

/* A probe at the entry cannot tell whether the call will sleep, but every sleep is counted. */
static void blocked_calls_infer(struct snapshot *snapshot)
{
	struct lock_row *row;

	for_each_row(row, snapshot->locks)
		row->acquires.blocked =
			fmin(row->acquires.count,
			     (double)(row->waits.count - row->waits.modes[MODE_UNTIL_FREE]));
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
	if (!trace->probes.bpf->rodata->hot_settings.timed)
		blocked_calls_infer(snapshot);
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
