// SPDX-License-Identifier: MIT
/*
 * Time and cycles on a CPU, from samples: by function, by the lock that was held, and in the calls
 * of the hot functions.
 */
#include <errno.h>
#include <stdio.h>

#include "base/util.h"
#include "pgstall/server/symbols/lock_names.h"
#include "pgstall/trace/drain.h"
#include "pgstall/trace/sources/profile/hot_calls.h"
#include "pgstall/trace/sources/profile/pace.h"
#include "pgstall/trace/sources/profile/stacks.h"
#include "pgstall/trace/sources/profile/streams.h"

#define WHAT "the profile and hold times"

struct profile {
	struct trace *trace;
	struct pace pace;
	struct streams streams;
	struct places *places;
	struct hot_calls hot;
	uint64_t started_ns;

	struct snapshot *snapshot;    /* which the records that are being read go into */
	double all_ns, in_windows_ns; /* of that snapshot's samples */
	double cost_ns;		      /* since the last poll */
};

static struct sampled sampled_of(const struct sample_record *record)
{
	double period = (double)record->period;
	double share = (double)MIN(MAX(record->running_share, 1), WHOLE_SHARE) / WHOLE_SHARE;
	struct sampled sampled = { 0 };

	if (record->stream == STREAM_CLOCK)
		return (struct sampled){ .samples = 1, .usage.ns = period };
	sampled.usage.counters[record->stream % COUNTER_COUNT] =
		(struct count){ .value = period, .enabled = period / share, .running = period };
	return sampled;
}

static void hold_take(struct profile *profile, const struct sample_record *record)
{
	const struct sample_hold *hold = &record->hold;
	struct sampled sampled = sampled_of(record);
	struct held_function function = { .cpu_ns = (uint64_t)sampled.usage.ns };
	struct trace *trace = profile->trace;
	pid_t pid = (pid_t)record->pid;
	struct profile_key code;
	struct lock_row *row;
	struct lock_key key;

	if (record->kind == RECORD_SPINLOCK)
		name_address(trace->server, LOCK_SPINLOCK, hold->address, pid, &key);
	else
		name_lwlock(trace->server, LOCK_LWLOCK, hold->address, hold->tranche, pid, &key);
	key.page = page_of(&hold->page);
	key.waiter = identities_name(&trace->identities, &record->identity, profile->snapshot);
	row = snapshot_lock(profile->snapshot, &key);
	sampled_add(&row->held_on_cpu, &sampled, 1);
	places_name(profile->places, pid, record->ip, &code);
	memcpy(function.name, code.function, sizeof(function.name));
	lock_add_function(row, function);
}

static void code_take(struct profile *profile, const struct sample_record *record)
{
	const struct trace_settings *settings = &profile->trace->probes.bpf->rodata->settings;
	struct snapshot *snapshot = profile->snapshot;
	struct sampled sampled = sampled_of(record);
	struct profile_row *row;
	struct profile_key key;
	struct calls *calls;

	places_name(profile->places, (pid_t)record->pid, record->ip, &key);
	row = row_get(&profile_rows, snapshot, &key);
	sampled_add(&row->own, &sampled, 1);
	profile->cost_ns += pace_sample_ns(&profile->pace) + record->run_ns;
	profile->all_ns += sampled.usage.ns;
	if (record->in_window)
		profile->in_windows_ns += sampled.usage.ns;
	if (record->size < offsetof(struct sample_record, stack.callers))
		return;
	calls = record->in_window
			? NULL
			: hot_calls_find(&profile->hot, profile->places, record, snapshot);
	if (calls)
		sampled_add(&calls->sampled, &sampled, 1);
	if (settings->stacks && sampled.samples)
		stack_row_find(profile->places, record, settings->frame_pointers, snapshot)
			->cpu_ns += record->period;
}

static void record_take(void *profile, const struct sample_record *record)
{
	if (record->kind == RECORD_CODE)
		code_take(profile, record);
	else
		hold_take(profile, record);
}

static bool profile_probe(struct trace *trace, void *state)
{
	struct trace_bpf *bpf = trace->probes.bpf;
	struct profile *profile = state;

	if (trace->options.sample_hz < 0) {
		bpf_program__set_autoload(bpf->progs.profile_sample, false);
		bpf_program__set_autoload(bpf->progs.kernel_name_find, false);
		return false;
	}
	profile->trace = trace;
	bpf->rodata->profile_settings.callers = trace->conditions.by == BY_CALLER;
	hot_calls_plan(&profile->hot, trace);
	return true;
}

static void unsampled_counters_note(const struct profile *profile, struct conditions *conditions)
{
	for (int i = 0; i < COUNTER_COUNT; i++) {
		char what[2 * NAME_SIZE];

		snprintf(what, sizeof(what), "%s in the profile", conditions->counters[i].name);
		if (conditions->counters[i].name[0] && !profile->streams.list[i].links)
			conditions_lack(conditions, what,
					"the event can be counted but not sampled");
	}
}

static int profile_start(struct trace *trace, void *state, struct error *error)
{
	struct identities *identities = &trace->identities;
	struct profile *profile = state;
	char reason[sizeof(trace->conditions.unavailable->reason)];
	int result;

	profile->pace = (struct pace){ .fixed_hz = trace->options.sample_hz,
				       .kernel_hz = kernel_rate_limit(),
				       .interrupt_ns = interrupt_measure(),
				       .streams = 1,
				       .cpus = trace->counters.cpus };
	for (int i = 0; i < COUNTER_COUNT; i++)
		profile->pace.streams += trace->counters.fds[i] != NULL;
	profile->streams = (struct streams){ .bpf = trace->probes.bpf,
					     .period_ns = pace_period_ns(&profile->pace, 0),
					     .excess = pace_excess(&profile->pace),
					     .visit = record_take,
					     .context = profile };
	result = streams_open(&profile->streams, &trace->counters);
	if (result) {
		streams_close(&profile->streams);
		snprintf(reason, sizeof(reason), "cannot sample by the clock: %s%s",
			 strerror(-result),
			 result == -EPERM ? "; raise ulimit -l or kernel.perf_event_mlock_kb" : "");
		conditions_lack(&trace->conditions, WHAT, reason);
		return 0;
	}
	if (!identities->symbols)
		identities->symbols = symbols_open(trace->cluster, trace->server);
	symbols_load_executable(identities->symbols);
	profile->places = places_open(trace->probes.bpf, identities->symbols);
	profile->started_ns = clock_ns(CLOCK_MONOTONIC);
	trace->conditions.has_profile = true;
	unsampled_counters_note(profile, &trace->conditions);
	return 0;
}

static void profile_sample(struct trace *trace, void *state, struct snapshot *snapshot)
{
	struct profile *profile = state;

	profile->snapshot = snapshot;
	profile->cost_ns = 0;
	streams_read(&profile->streams);
	/* How many samples the CPU has missed since it returned is not known. */
	snapshot->lost[LOST_SAMPLES] += streams_revive(&profile->streams);
}

static void profile_cost(const struct trace *trace, void *state,
			 const struct meter_growth growth[METER_COUNT], struct overhead *overhead)
{
	const struct profile *profile = state;

	overhead->costs[COST_SAMPLES] += (uint64_t)profile->cost_ns;
}

static int profile_advance(struct trace *trace, void *state, struct error *error)
{
	struct profile *profile = state;
	uint64_t elapsed_ns = clock_ns(CLOCK_MONOTONIC) - profile->started_ns;

	streams_set_period(&profile->streams, pace_period_ns(&profile->pace, elapsed_ns));
	return 0;
}

static void calls_stretch(struct calls *calls, double scale)
{
	struct sampled outside = calls->sampled;

	calls->sampled = (struct sampled){ 0 };
	sampled_add(&calls->sampled, &outside, scale);
}

/* The calls outside the sampling windows stand for those inside, which the probes have slowed. */
static void profile_finish(struct trace *trace, void *state, bool last, struct snapshot *snapshot)
{
	struct profile *profile = state;
	double outside_ns = profile->all_ns - profile->in_windows_ns;
	struct table_row *table;
	struct lock_row *lock;

	if (outside_ns > 0) {
		for_each_row(lock, snapshot->locks)
			calls_stretch(&lock->acquires, profile->all_ns / outside_ns);
		for_each_row(table, snapshot->tables)
			calls_stretch(&table->lookups, profile->all_ns / outside_ns);
	}
	profile->all_ns = profile->in_windows_ns = 0;
}

static void profile_stop(struct trace *trace, void *state)
{
	struct profile *profile = state;

	streams_close(&profile->streams);
	places_close(profile->places);
	hot_calls_close(&profile->hot);
}

const struct source profile_source = {
	.name = "profile",
	.size = sizeof(struct profile),
	.probe = profile_probe,
	.start = profile_start,
	.sample = profile_sample,
	.cost = profile_cost,
	.advance = profile_advance,
	.finish = profile_finish,
	.stop = profile_stop,
};
