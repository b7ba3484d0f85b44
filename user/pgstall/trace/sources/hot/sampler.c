// SPDX-License-Identifier: MIT
/*
 * Backends are drawn in proportion to their CPU time. Each gives a rate of calls for each second of
 * unprobed CPU time, which then stands for the server's CPU time since the window before.
 */
#include "pgstall/trace/sources/hot/sampler.h"

#include <math.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/trace/sources/hot/calls.h"

/* What sampling may cost, as a share of the server's CPU time, or of one CPU if that is more. */
#define BUDGET 0.001

/* What it may spend ahead, so that a short trace has a few windows too. */
#define MOST_CREDIT_NS (5.0 * NS_PER_MS)

/* Windows are as long as makes the probes cost each backend this much. */
#define PROBE_COST_NS (0.5 * NS_PER_MS)
#define SHORTEST_TARGET_NS NS_PER_MS
#define LONGEST_TARGET_NS (50 * NS_PER_MS)
#define GROWTH 4 /* from one window to the next, at most */

/* A backend that ran less than this in its window has shown nothing. */
#define LEAST_CPU_NS (100 * NS_PER_US)

/* Windows that cannot be scaled are those with the most calls, so few may be left out. */
#define MOST_UNSCALABLE 0.2

void sampler_init(struct sampler *sampler, struct hot_thread *hot, struct trace *trace)
{
	*sampler = (struct sampler){ .hot = hot,
				     .trace = trace,
				     .credit_ns = MOST_CREDIT_NS,
				     .target_cpu_ns = SHORTEST_TARGET_NS,
				     .least_target_ns = SHORTEST_TARGET_NS,
				     .last_ns = clock_ns(CLOCK_MONOTONIC),
				     .last_cpu_ns = trace->process_list.cpu_ns };
}

static bool sample_ran(const struct sample *sample)
{
	return sample->measured && sample->during.cpu_ns >= LEAST_CPU_NS;
}

/* Long transactions need long windows. Returns whether longer ones are still to be tried. */
static bool windows_lengthen(struct sampler *sampler, const struct sample *sample)
{
	if (sampler->hot->window.target_cpu_ns >= LONGEST_TARGET_NS ||
	    (!sample->before.transactions && !sample->before.buffers))
		return false;
	sampler->least_target_ns =
		MIN(GROWTH * sampler->hot->window.target_cpu_ns, LONGEST_TARGET_NS);
	return true;
}

static void window_collect(struct sampler *sampler, struct window *window,
			   struct snapshot *snapshot)
{
	double carried_ns = 0, probe_total = 0, cpu_total = 0, period_ns = sampler->unsampled_ns;
	uint64_t own_start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct window_calls calls = window_calls_take(sampler->trace);
	double scales[WINDOW_BACKENDS] = { 0 };
	size_t ran = 0;

	for (size_t i = 0; i < window->count; i++)
		ran += sample_ran(&window->samples[i]) ? window->samples[i].draws : 0;
	for (size_t i = 0; i < window->count; i++) {
		const struct sample *sample = &window->samples[i];
		double probe_ns = calls.probe_ns[i];
		double unprobed_ns = 0, weight = ran ? period_ns * sample->draws / (double)ran : 0;

		probe_total += probe_ns;
		if (sample_ran(sample)) {
			unprobed_ns =
				estimate_unprobed_ns(&sample->before, &sample->during, probe_ns);
			if (unprobed_ns > 0)
				sampler->sampled_ns += weight;
			else if (windows_lengthen(sampler, sample))
				carried_ns += weight;
			else
				sampler->unscalable_ns += weight;
			snapshot->lost[LOST_HOT_WINDOWS] += unprobed_ns <= 0;
			snapshot->hot_windows += unprobed_ns > 0;
			cpu_total += (double)sample->during.cpu_ns;
			sampler->unsampled_ns = carried_ns;
		}
		scales[i] = unprobed_ns > 0 ? weight / unprobed_ns : 0;
	}
	window_calls_add(&calls, scales, sampler->trace, snapshot);
	sampler->credit_ns -= probe_total + (double)window->own_cpu_ns +
			      (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - own_start);
	if (cpu_total > 0)
		sampler->target_cpu_ns = (uint64_t)fmin(
			fmax(PROBE_COST_NS * cpu_total / (probe_total + 1),
			     (double)sampler->least_target_ns),
			(double)MIN(LONGEST_TARGET_NS, GROWTH * sampler->target_cpu_ns));
	/* Long transactions may not last. */
	sampler->least_target_ns =
		MAX(sampler->least_target_ns - sampler->least_target_ns / 16, SHORTEST_TARGET_NS);
}

void sampler_collect(struct sampler *sampler, struct snapshot *snapshot)
{
	const struct process_list *process_list = &sampler->trace->process_list;
	uint64_t now = clock_ns(CLOCK_MONOTONIC),
		 cpu_ns = process_list->cpu_ns - sampler->last_cpu_ns;

	sampler->busy_cpus = (double)cpu_ns / (double)(now - sampler->last_ns + 1);
	sampler->credit_ns += BUDGET * (double)MAX(cpu_ns, now - sampler->last_ns);
	sampler->credit_ns =
		fmin(sampler->credit_ns, MOST_CREDIT_NS * fmax(1, sampler->busy_cpus / 2));
	/* The first window after a pause sees a load that has fallen, and cannot stand for it. */
	if (sampler->paused)
		sampler->paused_ns += (double)cpu_ns;
	else
		sampler->unsampled_ns += (double)cpu_ns;
	sampler->last_ns = now;
	sampler->last_cpu_ns = process_list->cpu_ns;
	if (sampler->hot->state == WINDOW_DONE) {
		window_collect(sampler, &sampler->hot->window, snapshot);
		sampler->hot->state = WINDOW_NONE;
	}
}

void sampler_advance(struct sampler *sampler)
{
	const struct process_list *process_list = &sampler->trace->process_list;
	struct window *window = &sampler->hot->window;
	size_t draws = (size_t)fmin(ceil(sampler->busy_cpus / 2), WINDOW_BACKENDS);
	uint64_t *weights;

	if (sampler->hot->state != WINDOW_NONE || sampler->credit_ns <= 0 || sampler->paused)
		return;
	weights = xcalloc(process_list->count, sizeof(*weights));
	for (size_t i = 0; i < process_list->count; i++)
		if (process_list->processes[i].recent_cpu_ns >= LEAST_CPU_NS)
			weights[i] = process_list->processes[i].recent_cpu_ns;
	*window = (struct window){ .target_cpu_ns = sampler->target_cpu_ns };
	while (draws--) {
		size_t drawn = estimate_draw(weights, process_list->count, sampler->turn++),
		       slot = 0;

		if (drawn == process_list->count)
			break;
		while (slot < window->count &&
		       window->samples[slot].pid != (pid_t)process_list->processes[drawn].now.pid)
			slot++;
		window->samples[slot].pid = (pid_t)process_list->processes[drawn].now.pid;
		window->samples[slot].draws++;
		window->count += slot == window->count;
	}
	free(weights);
	if (window->count)
		hot_thread_open_window(sampler->hot);
}

void sampler_finish(struct sampler *sampler, struct snapshot *snapshot)
{
	double all_ns = sampler->sampled_ns + sampler->unscalable_ns + sampler->unsampled_ns +
			sampler->paused_ns;
	const char *reason = NULL;

	if (sampler->unscalable_ns >
	    MOST_UNSCALABLE * (sampler->sampled_ns + sampler->unscalable_ns))
		reason =
			"backends spent too much of each window in the probes to scale from; use --hot exact";
	else if (sampler->sampled_ns <= 0)
		reason = "no sampling window saw enough work; trace for longer, or use --hot exact";
	/* A pause has its own note in the report. */
	if (reason && !snapshot->overhead.hot_off_ns)
		conditions_lack(&snapshot->conditions, "LWLock acquisitions and hash lookups",
				reason);
	if (reason)
		snapshot->hot_windows = 0;
	snapshot_scale_calls(snapshot, reason ? 0 : all_ns / sampler->sampled_ns);
	sampler->sampled_ns = sampler->unscalable_ns = sampler->unsampled_ns = sampler->paused_ns =
		0;
}
