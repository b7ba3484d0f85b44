// SPDX-License-Identifier: MIT
/* The core of the tracer: it attaches, polls and cuts snapshots, and knows no source by name. */
#include "pgstall/trace/tracer.h"

#include <malloc.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/arch/cpu.h"
#include "base/util.h"
#include "pgstall/model/groups.h"
#include "pgstall/trace/cross_check.h"
#include "pgstall/trace/drain.h"
#include "pgstall/trace/running.h"
#include "pgstall/trace/waits.h"

/* Often enough to name a short-lived backend's locks and to keep the maps from filling. */
#define POLL_NS (250 * NS_PER_MS)
#define POLLS_PER_REFRESH 4

/*
 * A poll visits every process, and dropping detail does nothing about that. So under a budget,
 * polls are up to this many times rarer for a server with more processes for each busy CPU.
 */
#define PROCESSES_PER_CPU 250.0
#define MOST_POLL_STRETCH 4.0

/* The first listing shows who is busy, which the first sampling window needs to know. */
#define FIRST_POLL_NS (50 * NS_PER_MS)

struct tracer {
	struct trace trace;
	struct running sources;
	struct cost_meter meter;
	struct guard guard;
	enum guard_event guard_event;

	struct snapshot snapshot;
	uint64_t began_ns;	   /* when that snapshot did */
	struct process_list began; /* only its totals are valid */
	uint64_t due_ns, polls;
	uint64_t lost[LOST_COUNT], crash_restarts; /* as far as snapshots have been told */
};

static void conditions_begin(struct trace *trace)
{
	struct conditions *conditions = &trace->conditions;
	const struct tracer_options *options = &trace->options;

	conditions->hot = options->hot;
	conditions->waits = options->exact_waits ? WAITS_EXACT : WAITS_SLEEPS;
	conditions->max_overhead = options->max_overhead;
	conditions->by = options->by == BY_CLASS ? BY_LOCK : options->by;
	cluster_describe(trace->cluster, conditions);
	for (int check = 0; check < CHECK_COUNT; check++) {
		const struct check_result *result = server_check(trace->server, check);
		char reason[sizeof(conditions->unavailable->reason)];

		snprintf(reason, sizeof(reason), "%s: %s", result->what, result->problem);
		if (result->problem[0])
			conditions_lack(conditions, result->unavailable, reason);
	}
}

struct loading {
	struct trace *trace;
	struct error *error;
	int result;
};

static void *loading_run(void *argument)
{
	struct loading *loading = argument;

	loading->result =
		probes_load(&loading->trace->probes, &loading->trace->counters, loading->error);
	return NULL;
}

/*
 * The verifier and the analysis of critical sections are most of an attach, so they overlap. Under
 * a reservation there is no second thread, which would have to queue for a CPU anyway.
 */
static int programs_load(struct trace *trace, struct error *error)
{
	struct loading loading = { .trace = trace, .error = error };
	pthread_t thread;
	bool threaded = !pthread_create(&thread, NULL, loading_run, &loading);

	code_map_open(&trace->code, &trace->probes, trace->server, &trace->conditions);
	if (threaded)
		pthread_join(thread, NULL);
	else
		loading_run(&loading);
	return loading.result ? -1 : code_map_publish(&trace->code, error);
}

static int tracer_attach(struct tracer *tracer, struct error *error)
{
	struct trace *trace = &tracer->trace;
	struct probes *probes = &trace->probes;

	trace->server = server_open(trace->cluster, error);
	if (!trace->server)
		return -1;
	conditions_begin(trace);
	if (counters_open(&trace->counters, trace->options.events, &trace->conditions, error) ||
	    probes_open(probes, trace->cluster, trace->server, error) ||
	    running_probe(&tracer->sources, trace, error) ||
	    calibration_plan(&trace->calibration, probes, error))
		return -1;
	process_list_plan(&trace->process_list, probes);
	identities_plan(&trace->identities, probes, trace->server, trace->options.identities,
			&trace->conditions);
	if (programs_load(trace, error) || probes_attach(probes, error) ||
	    calibration_run(&trace->calibration, probes, error) ||
	    process_list_open(&trace->process_list, probes, trace->server, error))
		return -1;
	code_map_follow(&trace->code, &trace->process_list);
	probes->control->floor_ns = trace->conditions.floor_ns = trace->calibration.floor_ns;
	return running_start(&tracer->sources, error);
}

static void snapshot_begin(struct tracer *tracer, uint64_t began_ns)
{
	tracer->snapshot = (struct snapshot){
		.conditions = tracer->trace.conditions,
		.overhead.level = tracer->guard.level,
		.start_ns = clock_ns(CLOCK_REALTIME) - (clock_ns(CLOCK_MONOTONIC) - began_ns),
	};
	tracer->began_ns = began_ns;
	tracer->began = tracer->trace.process_list;
}

struct clock_pair {
	uint64_t tsc, ns;
};

/* Both clocks at once: the tightest of a few tries, in case one is interrupted. */
static struct clock_pair clock_pair_read(void)
{
	struct clock_pair best = { 0 };
	uint64_t best_gap = UINT64_MAX;

	for (int i = 0; i < 5; i++) {
		uint64_t before = cpu_ticks(), ns = clock_ns(CLOCK_MONOTONIC),
			 gap = cpu_ticks() - before;

		if (gap < best_gap)
			best = (struct clock_pair){ .tsc = before + gap / 2, .ns = ns };
		best_gap = MIN(best_gap, gap);
	}
	return best;
}

struct tracer *tracer_open(const struct cluster *cluster, const struct tracer_options *options,
			   struct error *error)
{
	struct tracer *tracer = xcalloc(1, sizeof(*tracer));
	struct clock_pair first = clock_pair_read(), last;
	struct trace *trace = &tracer->trace;

	trace->cluster = cluster;
	trace->options = *options;
	if (tracer_attach(tracer, error)) {
		tracer_close(tracer);
		return NULL;
	}
	last = clock_pair_read();
	if (CPU_TICKS_ARE_CYCLES)
		trace->conditions.tsc_per_ns =
			(double)(last.tsc - first.tsc) / (double)(last.ns - first.ns);
	guard_init(&tracer->guard, options->max_overhead,
		   running_drops_at(&tracer->sources, GUARD_NO_HOT));
	tracer->guard.has_nothing_to_drop = trace->conditions.basic_tracer;
	/* This also finds those who sleep already. The scheduler shows every later sleep. */
	trace->probes.control->armed_wanted = true;
	if (process_list_cut(&trace->process_list, &trace->probes, error)) {
		tracer_close(tracer);
		return NULL;
	}
	snapshot_begin(tracer, trace->probes.control->cut_ns);
	tracer->due_ns = tracer->began_ns + FIRST_POLL_NS;
	/* Analysis and loading used far more memory than tracing does. */
	malloc_trim(0);
	meter_reset(&tracer->meter, &trace->probes, &trace->process_list);
	return tracer;
}

uint64_t tracer_due_ns(const struct tracer *tracer)
{
	return tracer->due_ns;
}

static uint64_t poll_period_ns(const struct tracer *tracer, const struct guard_sample *sample)
{
	double cpus = (double)sample->base_ns / (double)MAX(sample->elapsed_ns, 1);
	double stretch =
		(double)tracer->trace.process_list.count / (PROCESSES_PER_CPU * fmax(cpus, 1));

	if (tracer->guard.budget <= 0)
		return POLL_NS;
	return (uint64_t)(POLL_NS * fmin(fmax(stretch, 1), MOST_POLL_STRETCH));
}

/* Adds what the last `elapsed_ns` cost to the snapshot, and returns that in the guard's terms. */
static struct guard_sample tracer_account(struct tracer *tracer, uint64_t elapsed_ns)
{
	const struct guard *guard = &tracer->guard;
	struct meter_growth growth[METER_COUNT];
	struct trace *trace = &tracer->trace;
	struct overhead step = meter_read(&tracer->meter, &trace->probes, &trace->calibration,
					  &trace->process_list, elapsed_ns, growth);
	struct guard_sample sample;

	running_cost(&tracer->sources, growth, &step);
	sample = meter_sum(&tracer->meter, growth, elapsed_ns, &step);
	step.level = guard->level;
	step.hot_off_ns = guard->has_hot && guard->level >= GUARD_NO_HOT ? elapsed_ns : 0;
	step.faults_off_ns = guard->level >= GUARD_NO_DETAIL ? elapsed_ns : 0;
	overhead_add(&tracer->snapshot.overhead, &step);
	return sample;
}

/* Lets the guard act on the cost of a poll, and gets ready for the next. */
static int tracer_advance(struct tracer *tracer, const struct guard_sample *sample,
			  struct error *error)
{
	tracer->due_ns =
		tracer->began_ns + tracer->snapshot.length_ns + poll_period_ns(tracer, sample);
	tracer->guard_event = guard_step(&tracer->guard, sample);
	tracer->snapshot.overhead.level = tracer->guard.level;
	if (running_set_level(&tracer->sources, tracer->guard.level, error))
		return -1;
	return running_advance(&tracer->sources, error);
}

/* Takes everything of an epoch that has ended. */
static void tracer_collect(struct tracer *tracer, uint64_t number)
{
	struct probes *probes = &tracer->trace.probes;
	struct epoch epoch = { .number = number, .snapshot = &tracer->snapshot };

	waits_collect(&tracer->trace, &epoch);
	running_collect(&tracer->sources, &epoch);
	waits_release(&epoch);
	for (int i = 0; i < LOST_COUNT; i++) {
		uint64_t total =
			__atomic_load_n(&probes->bpf->bss->totals.lost[i], __ATOMIC_RELAXED);

		tracer->snapshot.lost[i] += total - tracer->lost[i];
		tracer->lost[i] = total;
	}
	tracer->snapshot.lost[LOST_MAP_READS] += map_failures_take();
}

static int tracer_list_processes(struct tracer *tracer, struct error *error)
{
	struct process_list *now = &tracer->trace.process_list;
	struct snapshot *snapshot = &tracer->snapshot;

	if (process_list_cut(now, &tracer->trace.probes, error))
		return -1;
	process_list_classify(now, &tracer->trace.probes, tracer->trace.server);
	snapshot->length_ns = tracer->trace.probes.control->cut_ns - tracer->began_ns;
	snapshot->backend_ns = now->backend_ns - tracer->began.backend_ns;
	snapshot->activity.cpu_ns = now->backend_cpu_ns - tracer->began.backend_cpu_ns;
	snapshot->activity.runqueue_ns =
		now->backend_runqueue_ns - tracer->began.backend_runqueue_ns;
	return 0;
}

/* Brings the snapshot up to now. */
static int tracer_gather(struct tracer *tracer, bool last, struct error *error)
{
	struct server *server = tracer->trace.server;
	struct snapshot *snapshot = &tracer->snapshot;
	struct probes *probes = &tracer->trace.probes;
	uint64_t epoch = probes->control->epoch, earlier_ns = snapshot->length_ns;
	struct guard_sample sample;

	probes->control->armed_wanted = !last;
	if (tracer_list_processes(tracer, error))
		return -1;
	running_sample(&tracer->sources, snapshot);
	probes_synchronize(probes);
	tracer_collect(tracer, epoch);
	/* A probe that was running as we disarmed may have added to the new epoch. */
	if (last)
		tracer_collect(tracer, probes->control->epoch);
	snapshot_trim(snapshot);
	if (tracer->polls++ % POLLS_PER_REFRESH == 0 || last)
		server_refresh(server);
	snapshot->crash_restarts += server_crash_restarts(server) - tracer->crash_restarts;
	tracer->crash_restarts = server_crash_restarts(server);
	sample = tracer_account(tracer, snapshot->length_ns - MIN(earlier_ns, snapshot->length_ns));
	return last ? 0 : tracer_advance(tracer, &sample, error);
}

int tracer_poll(struct tracer *tracer, struct error *error)
{
	return tracer_gather(tracer, false, error);
}

const struct snapshot *tracer_peek(const struct tracer *tracer)
{
	return &tracer->snapshot;
}

int tracer_snapshot(struct tracer *tracer, bool last, struct snapshot *snapshot,
		    struct error *error)
{
	struct pollfd exit_watch = { .fd = tracer->trace.cluster->pidfd, .events = POLLIN };

	if (tracer_gather(tracer, last, error))
		return -1;
	*snapshot = tracer->snapshot;
	snapshot_begin(tracer, tracer->began_ns + snapshot->length_ns);
	waits_add_open(&tracer->trace, snapshot);
	running_finish(&tracer->sources, last, snapshot);
	snapshot->server_exited = poll(&exit_watch, 1, 0) > 0;
	snapshot_finish(snapshot);
	if (tracer->trace.options.by == BY_CLASS) {
		struct snapshot by_lock = *snapshot;

		snapshot_regroup(&by_lock, BY_CLASS, snapshot);
		snapshot_clear(&by_lock);
	}
	return 0;
}

bool tracer_stuck_wait(struct tracer *tracer, struct open_wait *wait)
{
	return waits_find_stuck(&tracer->trace, wait);
}

enum guard_event tracer_guard_event(struct tracer *tracer, const struct guard **guard)
{
	enum guard_event event = tracer->guard_event;

	tracer->guard_event = GUARD_QUIET;
	*guard = &tracer->guard;
	return event;
}

int tracer_cross_check(struct tracer *tracer, struct cross_check *result, struct error *error)
{
	return cross_check_run(&tracer->trace.process_list, &tracer->trace.probes,
			       tracer->trace.server, result, error);
}

const char *tracer_exact_waits_problem(const struct tracer *tracer)
{
	return tracer->trace.probes.plan.sleep_problem;
}

const struct server *tracer_server(const struct tracer *tracer)
{
	return tracer->trace.server;
}

bool tracer_coverage(const struct tracer *tracer, size_t index, struct section_coverage *coverage)
{
	return code_map_coverage(&tracer->trace.code, index, coverage);
}

void tracer_close(struct tracer *tracer)
{
	running_stop(&tracer->sources);
	snapshot_clear(&tracer->snapshot);
	process_list_close(&tracer->trace.process_list);
	identities_close(&tracer->trace.identities);
	code_map_close(&tracer->trace.code);
	probes_close(&tracer->trace.probes);
	calibration_close(&tracer->trace.calibration);
	counters_close(&tracer->trace.counters);
	if (tracer->trace.server)
		server_close(tracer->trace.server);
	free(tracer);
}
