// SPDX-License-Identifier: MIT
/* Puts the tracer's parts together, in the order that attaching and reading require. */
#include "pgstall/trace/tracer.h"

#include <malloc.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/arch/cpu.h"
#include "base/util.h"
#include "pgstall/model/groups.h"
#include "pgstall/trace/activity.h"
#include "pgstall/trace/cross_check.h"
#include "pgstall/trace/meter.h"
#include "pgstall/trace/sampler.h"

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

/* PostgreSQL gives up after 1,000 sleeps, which takes a minute or two. */
#define STUCK_NS (10 * NS_PER_S)
#define STUCK_SLEEPS 500

struct tracer {
	const struct cluster *cluster;
	struct server *server;
	struct conditions conditions;
	struct counters counters;
	struct probes probes;
	struct calibration calibration;
	struct code_map code;
	struct identities identities;
	struct activity_sampler activity;
	struct process_list process_list;
	struct collector collector;
	struct hot_thread hot;
	struct sampler sampler;
	struct cost_meter meter;
	struct guard guard;
	enum guard_event guard_event;
	bool sampling, by_class;

	struct snapshot snapshot;
	uint64_t began_ns;	   /* when that snapshot did */
	struct process_list began; /* only its totals are valid */
	uint64_t due_ns, polls, crash_restarts;
};

static void note_server(struct tracer *tracer)
{
	struct conditions *conditions = &tracer->conditions;

	cluster_describe(tracer->cluster, conditions);
	for (int check = 0; check < CHECK_COUNT; check++) {
		const struct check_result *result = server_check(tracer->server, check);
		char reason[sizeof(conditions->unavailable->reason)];

		snprintf(reason, sizeof(reason), "%s: %s", result->what, result->problem);
		if (result->problem[0])
			conditions_lack(conditions, result->unavailable, reason);
	}
}

struct loading {
	struct tracer *tracer;
	struct error *error;
	int result;
};

static void *loading_run(void *argument)
{
	struct loading *loading = argument;

	loading->result =
		probes_load(&loading->tracer->probes, &loading->tracer->counters, loading->error);
	return NULL;
}

/* The verifier and the analysis of critical sections are most of an attach, so they overlap. */
static int tracer_load(struct tracer *tracer, struct error *error)
{
	struct loading loading = { .tracer = tracer, .error = error };
	pthread_t thread;
	bool threaded = !pthread_create(&thread, NULL, loading_run, &loading);

	code_map_open(&tracer->code, &tracer->probes, tracer->server, &tracer->conditions);
	if (threaded)
		pthread_join(thread, NULL);
	else
		loading_run(&loading);
	return loading.result ? -1 : code_map_publish(&tracer->code, error);
}

static int tracer_attach(struct tracer *tracer, const struct tracer_options *options,
			 struct error *error)
{
	struct probes *probes = &tracer->probes;

	if (counters_open(&tracer->counters, options->events, &tracer->conditions, error) ||
	    probes_open(probes, tracer->cluster, tracer->server, &tracer->conditions, error) ||
	    calibration_plan(&tracer->calibration, probes, error))
		return -1;
	identities_plan(&tracer->identities, probes, tracer->server, options->identities,
			&tracer->conditions);
	if (tracer_load(tracer, error) || probes_attach(probes, error) ||
	    calibration_run(&tracer->calibration, probes, error) ||
	    process_list_open(&tracer->process_list, probes, tracer->server, error))
		return -1;
	code_map_follow(&tracer->code, &tracer->process_list);
	probes->control->floor_ns = tracer->conditions.floor_ns = tracer->calibration.floor_ns;
	if (probes->server.hot_entries.count &&
	    hot_start(&tracer->hot, probes, tracer->server, options->hot, error))
		return -1;
	return process_list_read(&tracer->process_list, probes, error)
		       ? -1
		       : process_list_adopt(&tracer->process_list, error);
}

static void snapshot_begin(struct tracer *tracer, uint64_t began_ns)
{
	tracer->snapshot = (struct snapshot){
		.conditions = tracer->conditions,
		.overhead.level = tracer->guard.level,
		.start_ns = clock_ns(CLOCK_REALTIME) - (clock_ns(CLOCK_MONOTONIC) - began_ns),
	};
	tracer->began_ns = began_ns;
	tracer->began = tracer->process_list;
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

	tracer->cluster = cluster;
	tracer->conditions.hot = options->hot;
	tracer->conditions.waits = options->exact_waits ? WAITS_EXACT : WAITS_SLEEPS;
	tracer->conditions.max_overhead = options->max_overhead;
	tracer->conditions.by = options->by == BY_CLASS ? BY_LOCK : options->by;
	tracer->by_class = options->by == BY_CLASS;
	tracer->server = server_open(cluster, error);
	if (tracer->server)
		note_server(tracer);
	if (!tracer->server || tracer_attach(tracer, options, error)) {
		tracer_close(tracer);
		return NULL;
	}
	last = clock_pair_read();
	__atomic_store_n(&tracer->probes.control->armed, true, __ATOMIC_SEQ_CST);

	tracer->conditions.tsc_per_ns =
		(double)(last.tsc - first.tsc) / (double)(last.ns - first.ns);
	tracer->collector = (struct collector){ .probes = &tracer->probes,
						.server = tracer->server,
						.calibration = &tracer->calibration,
						.code = &tracer->code,
						.identities = &tracer->identities };
	tracer->sampling = tracer->hot.started && options->hot == HOT_SAMPLED;
	sampler_init(&tracer->sampler, &tracer->hot, &tracer->collector, &tracer->process_list);
	activity_open(&tracer->activity, tracer->server);
	guard_init(&tracer->guard, options->max_overhead, tracer->hot.started);
	snapshot_begin(tracer, last.ns);
	/* Those who sleep already are found now, since the scheduler shows every later sleep. */
	if (process_list_find_sleepers(&tracer->process_list, error)) {
		tracer_close(tracer);
		return NULL;
	}
	tracer->due_ns = last.ns + FIRST_POLL_NS;
	/* Analysis and loading used far more memory than tracing does. */
	malloc_trim(0);
	meter_reset(&tracer->meter, &tracer->probes, &tracer->process_list);
	return tracer;
}

uint64_t tracer_due_ns(const struct tracer *tracer)
{
	return tracer->due_ns;
}

static void detail_drop(struct tracer *tracer)
{
	__atomic_store_n(&tracer->probes.control->detail_since, NO_DETAIL, __ATOMIC_SEQ_CST);
	__atomic_store_n(&tracer->probes.control->holders_ignored, true, __ATOMIC_SEQ_CST);
	probes_detach_detail(&tracer->probes);
}

/* No wait is examined until those who left their CPUs with a lock meanwhile have been found. */
static int detail_restore(struct tracer *tracer, struct error *error)
{
	if (probes_attach_detail(&tracer->probes, error))
		return -1;
	__atomic_store_n(&tracer->probes.control->holders_ignored, false, __ATOMIC_SEQ_CST);
	if (process_list_adopt(&tracer->process_list, error))
		return -1;
	__atomic_store_n(&tracer->probes.control->detail_since, clock_ns(CLOCK_MONOTONIC),
			 __ATOMIC_SEQ_CST);
	return 0;
}

static uint64_t poll_period_ns(const struct tracer *tracer, const struct guard_sample *sample)
{
	double cpus = (double)sample->base_ns / (double)MAX(sample->elapsed_ns, 1);
	double stretch = (double)tracer->process_list.count / (PROCESSES_PER_CPU * fmax(cpus, 1));

	if (tracer->guard.budget <= 0)
		return POLL_NS;
	return (uint64_t)(POLL_NS * fmin(fmax(stretch, 1), MOST_POLL_STRETCH));
}

/* Adds what the last `elapsed_ns` cost to the snapshot and, unless `last`, acts on it. */
static int tracer_account(struct tracer *tracer, uint64_t elapsed_ns, bool last,
			  struct error *error)
{
	struct overhead *overhead = &tracer->snapshot.overhead;
	struct guard *guard = &tracer->guard;
	bool had_detail = guard->level < GUARD_NO_DETAIL;
	struct guard_sample sample =
		meter_read(&tracer->meter, &tracer->probes, &tracer->calibration,
			   &tracer->process_list, elapsed_ns, overhead);

	overhead->hot_off_ns += guard->has_hot && guard->level >= GUARD_NO_HOT ? elapsed_ns : 0;
	overhead->detail_off_ns += had_detail ? 0 : elapsed_ns;
	if (last)
		return 0;
	tracer->due_ns =
		tracer->began_ns + tracer->snapshot.length_ns + poll_period_ns(tracer, &sample);
	tracer->guard_event = guard_step(guard, &sample);
	overhead->level = guard->level;
	tracer->sampler.paused = guard->level >= GUARD_NO_HOT;
	hot_pause(&tracer->hot, guard->level >= GUARD_NO_HOT);
	if (had_detail && guard->level == GUARD_NO_DETAIL)
		detail_drop(tracer);
	return !had_detail && guard->level < GUARD_NO_DETAIL ? detail_restore(tracer, error) : 0;
}

/* Brings the snapshot up to now. */
static int tracer_gather(struct tracer *tracer, bool last, struct error *error)
{
	struct snapshot *snapshot = &tracer->snapshot;
	uint64_t now = 0, earlier_ns = snapshot->length_ns;

	if (last) {
		__atomic_store_n(&tracer->probes.control->armed, false, __ATOMIC_SEQ_CST);
		now = clock_ns(CLOCK_MONOTONIC);
	} else if (code_map_follow(&tracer->code, &tracer->process_list) &&
		   process_list_adopt(&tracer->process_list, error)) {
		return -1;
	}
	if (process_list_read(&tracer->process_list, &tracer->probes, error))
		return -1;
	process_list_classify(&tracer->process_list, &tracer->probes, tracer->server);
	activity_sample(&tracer->activity, &tracer->process_list, &snapshot->activity);
	snapshot->lost[LOST_IMPOSSIBLE_VALUES] += tracer->activity.impossible;
	tracer->activity.impossible = 0;
	snapshot->backend_ns = tracer->process_list.backend_ns - tracer->began.backend_ns;
	snapshot->activity.cpu_ns =
		tracer->process_list.backend_cpu_ns - tracer->began.backend_cpu_ns;
	snapshot->activity.runqueue_ns =
		tracer->process_list.backend_runqueue_ns - tracer->began.backend_runqueue_ns;
	snapshot->length_ns = collect_epoch(&tracer->collector, snapshot) - tracer->began_ns;
	if (last) {
		snapshot->length_ns = now - tracer->began_ns;
		/* A probe that was running as we disarmed may have added to the new epoch. */
		collect_epoch(&tracer->collector, snapshot);
	}
	if (tracer->sampling)
		sampler_collect(&tracer->sampler, &tracer->process_list, snapshot);
	snapshot->lost[LOST_HOT_WINDOWS] += atomic_exchange(&tracer->hot.failures, 0);
	snapshot_trim(snapshot);
	if (tracer->polls++ % POLLS_PER_REFRESH == 0 || last)
		server_refresh(tracer->server);
	snapshot->crash_restarts += server_crash_restarts(tracer->server) - tracer->crash_restarts;
	tracer->crash_restarts = server_crash_restarts(tracer->server);
	if (tracer_account(tracer, snapshot->length_ns - MIN(earlier_ns, snapshot->length_ns), last,
			   error))
		return -1;
	if (tracer->sampling && !last)
		sampler_advance(&tracer->sampler, &tracer->process_list);
	return 0;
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
	struct pollfd exit_watch = { .fd = tracer->cluster->pidfd, .events = POLLIN };

	if (tracer_gather(tracer, last, error))
		return -1;
	if (last) {
		hot_stop(&tracer->hot);
		if (tracer->sampling)
			sampler_collect(&tracer->sampler, &tracer->process_list, &tracer->snapshot);
	}
	*snapshot = tracer->snapshot;
	snapshot_begin(tracer, tracer->began_ns + snapshot->length_ns);
	collect_open_waits(&tracer->collector, &tracer->process_list, snapshot);
	if (tracer->sampling)
		sampler_finish(&tracer->sampler, snapshot);
	snapshot->lost[LOST_HOT_WINDOWS] += calls_have_gaps(snapshot);
	snapshot->server_exited = poll(&exit_watch, 1, 0) > 0;
	snapshot_finish(snapshot);
	if (tracer->by_class) {
		struct snapshot by_lock = *snapshot;

		snapshot_regroup(&by_lock, BY_CLASS, snapshot);
		snapshot_clear(&by_lock);
	}
	return 0;
}

bool tracer_stuck_wait(struct tracer *tracer, struct open_wait *wait)
{
	const struct process_entry *worst = NULL;

	for (size_t i = 0; i < tracer->process_list.count; i++) {
		const struct process_entry *entry = &tracer->process_list.processes[i].now;

		if (entry->wait_ns && entry->wait.kind <= WAIT_SPIN_LOOP &&
		    (entry->wait_ns >= STUCK_NS ||
		     (entry->sleeps >= STUCK_SLEEPS && entry->wait_ns >= NS_PER_S)) &&
		    (!worst || entry->wait_ns > worst->wait_ns))
			worst = entry;
	}
	if (!worst)
		return false;
	collect_open_wait(&tracer->collector, worst, wait);
	return true;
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
	return cross_check_run(&tracer->process_list, &tracer->probes, tracer->server, result,
			       error);
}

const char *tracer_exact_waits_problem(const struct tracer *tracer)
{
	return tracer->probes.plan.sleep_problem;
}

const struct server *tracer_server(const struct tracer *tracer)
{
	return tracer->server;
}

bool tracer_coverage(const struct tracer *tracer, size_t index, struct section_coverage *coverage)
{
	return code_map_coverage(&tracer->code, index, coverage);
}

void tracer_close(struct tracer *tracer)
{
	hot_stop(&tracer->hot);
	snapshot_clear(&tracer->snapshot);
	process_list_close(&tracer->process_list);
	activity_close(&tracer->activity);
	identities_close(&tracer->identities);
	code_map_close(&tracer->code);
	probes_close(&tracer->probes);
	calibration_close(&tracer->calibration);
	counters_close(&tracer->counters);
	if (tracer->server)
		server_close(tracer->server);
	free(tracer);
}
