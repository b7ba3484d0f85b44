// SPDX-License-Identifier: MIT
/*
 * What each backend is doing at each poll, and how the server's counters have grown. It reads the
 * server's memory, and needs no probe and no login.
 */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/server/cgroup.h"
#include "pgstall/server/checkpoints.h"
#include "pgstall/server/procfs.h"
#include "pgstall/server/settings.h"
#include "pgstall/server/transactions.h"
#include "pgstall/trace/source.h"
#include "pgstall/trace/sources/activity/active_rows.h"
#include "pgstall/trace/sources/activity/states.h"

/*
 * Counters only grow, so a backend that must wait for its turn loses nothing. A poll reads those of
 * one backend for so much of the server's CPU time, or of this many if that is more.
 */
#define CPU_NS_PER_USAGE_READ (8 * NS_PER_MS)
#define LEAST_USAGE_READS 64

/* The server's running totals. Those that wrap have 32 bits. */
struct totals {
	uint64_t ns, cpu_ns, forks;
	uint64_t postmaster_cpu_ns, postmaster_runqueue_ns;
	struct xid_counts xids;
	uint32_t parallel_launches;
	bool has_xids, has_launches;
};

struct activity_sampler {
	struct backends backends;
	struct active_rows rows;
	struct checkpoint_watch checkpoints;
	struct settings_reader settings;
	struct totals totals;
	int postmaster_times; /* its schedstat */
	bool started;

	uint64_t no_commit_since_ns, no_commit_counted_ns; /* of the current stretch, or 0 */
	uint64_t forks_owed; /* parallel workers that have been asked for, but not forked yet */

	struct transaction_counter transactions;
	uint64_t transactions_ns; /* when they were last counted */

	struct statement_state statements;
	bool has_statements;

	struct cpu_hierarchy hierarchy;
	struct cpu_quota quota;
	uint64_t quota_ns; /* when that was read */
};

static uint64_t growth(uint64_t before, uint64_t after)
{
	return after > before ? after - before : 0;
}

/* A count that seems to have gone back has been reset by a crash. */
static uint32_t wrapping_growth(uint32_t before, uint32_t after)
{
	return after - before <= INT32_MAX ? after - before : 0;
}

static struct totals totals_read(const struct trace *trace, const struct activity_sampler *sampler)
{
	const struct activity_reader *reader = &sampler->backends.reader;
	struct totals totals = { .ns = clock_ns(CLOCK_MONOTONIC),
				 .cpu_ns = trace->process_list.cpu_ns,
				 .forks = trace->process_list.forks };
	char text[128] = "", *rest;

	totals.has_xids = activity_read_xids(reader, &totals.xids);
	totals.has_launches = activity_read_parallel_launches(reader, &totals.parallel_launches);
	if (pread(sampler->postmaster_times, text, sizeof(text) - 1, 0) > 0) {
		totals.postmaster_cpu_ns = strtoull(text, &rest, 10);
		totals.postmaster_runqueue_ns = strtoull(rest, NULL, 10);
	}
	return totals;
}

static void quota_count(const struct trace *trace, struct activity_sampler *sampler,
			struct activity *activity)
{
	const struct cpu_quota before = sampler->quota, *now = &sampler->quota;
	uint64_t before_ns = sampler->quota_ns, *tallies = activity->tallies;
	char cgroups[64];

	snprintf(cgroups, sizeof(cgroups), "/proc/%d/cgroup", trace->cluster->pid);
	sampler->quota_ns = clock_ns(CLOCK_MONOTONIC);
	if (!cpu_quota_read(&sampler->hierarchy, cgroups, &sampler->quota))
		return;
	activity->gauges[GAUGE_CPU_QUOTA] = now->millicpus;
	if (now->cgroup != before.cgroup)
		return;
	tallies[TALLY_THROTTLE_NS] += sampler->quota_ns - before_ns;
	tallies[TALLY_QUOTA_PERIODS] += growth(before.periods, now->periods);
	tallies[TALLY_THROTTLED_PERIODS] +=
		growth(before.throttled_periods, now->throttled_periods);
	tallies[TALLY_THROTTLED_NS] += growth(before.throttled_ns, now->throttled_ns);
}

static void transactions_tally(const struct trace *trace, struct activity_sampler *sampler,
			       uint64_t *tallies)
{
	const struct backends *backends = &sampler->backends;
	struct backend_count *counts = xcalloc(backends->count + 1, sizeof(*counts));
	uint64_t before_ns = sampler->transactions_ns, begun;
	size_t count = 0;

	for (size_t i = 0; i < backends->count; i++) {
		const struct backend *backend = backends->all[i];

		if (backend->usage.next_transaction)
			counts[count++] = (struct backend_count){
				(int32_t)(backend->inner_pid ?: backend->pid),
				backend->usage.next_transaction
			};
	}
	sampler->transactions_ns = sampler->totals.ns;
	if (transactions_count(&sampler->transactions, trace->server, counts, count, &begun)) {
		tallies[TALLY_TRANSACTIONS_NS] += sampler->transactions_ns - before_ns;
		tallies[TALLY_TRANSACTIONS] += begun;
	}
	free(counts);
}

static bool activity_probe(struct trace *trace, void *state)
{
	/* The check that failed has said what is unavailable. */
	trace->conditions.has_sessions = server_reads_statuses(trace->server);
	return true;
}

static int activity_start(struct trace *trace, void *state, struct error *error)
{
	struct activity_sampler *sampler = state;
	struct activity unused = { 0 };

	sampler->started = true;
	sampler->rows = (struct active_rows){ .server = trace->server,
					      .with_text = trace->options.query_text };
	sampler->postmaster_times = procfs_open(trace->cluster->pid, "schedstat", O_RDONLY);
	settings_reader_open(&sampler->settings, trace->server);
	cpu_hierarchy_find(&sampler->hierarchy, "/proc/self/mountinfo");
	backends_open(&sampler->backends, trace->server, &trace->process_list);
	checkpoint_watch_open(&sampler->checkpoints, trace->server);
	checkpoint_watch_read(&sampler->checkpoints, sampler->backends.checkpointer, &unused);
	quota_count(trace, sampler, &unused);
	sampler->has_statements =
		activity_read_statements(&sampler->backends.reader, &sampler->statements);
	sampler->totals = totals_read(trace, sampler);
	transactions_tally(trace, sampler, unused.tallies);
	return 0;
}

static void activity_stop(struct trace *trace, void *state)
{
	struct activity_sampler *sampler = state;

	if (sampler->started && sampler->postmaster_times >= 0)
		close(sampler->postmaster_times);
	transactions_close(&sampler->transactions);
	active_rows_close(&sampler->rows);
	backends_close(&sampler->backends);
}

/* A stretch runs from the first poll that saw it to the last, so it is a little short. */
static void commits_count(struct activity_sampler *sampler, const struct totals *now,
			  bool commit_is_awaited, struct activity *activity)
{
	const struct totals *before = &sampler->totals;
	bool known = before->has_xids && now->has_xids;
	uint32_t commits = known ? wrapping_growth(before->xids.ended, now->xids.ended) : 0;
	uint64_t stretch_ns;

	activity->tallies[TALLY_COMMITS_NS] += known ? now->ns - before->ns : 0;
	activity->tallies[TALLY_COMMITS] += commits;
	if (!known || commits || !commit_is_awaited || !sampler->no_commit_since_ns) {
		sampler->no_commit_since_ns = known && commit_is_awaited ? now->ns : 0;
		sampler->no_commit_counted_ns = 0;
		return;
	}
	stretch_ns = now->ns - sampler->no_commit_since_ns;
	if (stretch_ns < NO_COMMIT_NS)
		return;
	activity->tallies[TALLY_NO_COMMIT_NS] += stretch_ns - sampler->no_commit_counted_ns;
	activity->longest_no_commit_ns = MAX(activity->longest_no_commit_ns, stretch_ns);
	sampler->no_commit_counted_ns = stretch_ns;
}

/* Counts the postmaster's new children, and says how many of each kind came or went. */
static void forks_count(struct activity_sampler *sampler, const struct totals *now,
			uint64_t *tallies, uint64_t turnover[PROCESS_KIND_COUNT])
{
	const struct totals *before = &sampler->totals;
	uint64_t forks = growth(before->forks, now->forks), workers;

	for (int kind = 0; kind < PROCESS_KIND_COUNT; kind++)
		turnover[kind] = sampler->backends.ended[kind];
	if (!before->has_launches || !now->has_launches)
		return;
	sampler->forks_owed += wrapping_growth(before->parallel_launches, now->parallel_launches);
	workers = MIN(forks, sampler->forks_owed);
	/* A worker that has not been forked a poll later was called off before it started. */
	sampler->forks_owed =
		MIN(sampler->forks_owed - workers,
		    wrapping_growth(before->parallel_launches, now->parallel_launches));
	tallies[TALLY_FORKS_NS] += now->ns - before->ns;
	tallies[TALLY_PARALLEL_WORKERS] += workers;
	tallies[TALLY_CONNECTIONS] += forks - workers;
	turnover[PROCESS_PARALLEL_WORKER] += workers;
	turnover[PROCESS_CLIENT_BACKEND] += forks - workers;
}

/* What processes used between the last poll that saw them and their end goes by `turnover`. */
static void cpu_count(const struct activity_sampler *sampler, const struct totals *now,
		      const uint64_t turnover[PROCESS_KIND_COUNT], struct activity *activity)
{
	const struct totals *before = &sampler->totals;
	uint64_t unseen_ns = growth(before->cpu_ns, now->cpu_ns), processes = 0;

	for (int kind = 0; kind < PROCESS_KIND_COUNT; kind++) {
		activity->cpu_by_kind[kind] += sampler->backends.cpu_ns[kind];
		unseen_ns -= MIN(unseen_ns, sampler->backends.cpu_ns[kind]);
		processes += turnover[kind];
	}
	for (int kind = 0; processes && kind < PROCESS_KIND_COUNT; kind++)
		activity->cpu_by_kind[kind] +=
			(uint64_t)((double)unseen_ns * (double)turnover[kind] / (double)processes);
	activity->cpu_by_kind[PROCESS_POSTMASTER] +=
		growth(before->postmaster_cpu_ns, now->postmaster_cpu_ns);
	activity->tallies[TALLY_POSTMASTER_RUNQUEUE_NS] +=
		growth(before->postmaster_runqueue_ns, now->postmaster_runqueue_ns);
	activity->tallies[TALLY_PARALLEL_RUNQUEUE_NS] += sampler->backends.parallel_runqueue_ns;
}

static uint64_t evictions_between(const struct statement_state *before,
				  const struct statement_state *now)
{
	if (now->counts_evictions)
		return growth(before->evictions, now->evictions);
	/* At least one. An eviction takes a twentieth of the entries, or ten; a reset takes all. */
	return now->median_usage != before->median_usage ||
	       (now->entries < before->entries && now->entries >= before->entries / 10 * 9);
}

static void statements_count(struct activity_sampler *sampler, struct activity *activity)
{
	struct statement_state now;

	if (!activity_read_statements(&sampler->backends.reader, &now))
		return;
	activity->gauges[GAUGE_STATEMENTS] = now.entries;
	activity->tallies[TALLY_STATEMENT_POLLS]++;
	if (sampler->has_statements)
		activity->tallies[TALLY_STATEMENT_EVICTIONS] +=
			evictions_between(&sampler->statements, &now);
	sampler->statements = now;
	sampler->has_statements = true;
}

static void activity_sample(struct trace *trace, void *state, struct snapshot *snapshot)
{
	struct activity *activity = &snapshot->activity;
	struct activity_sampler *sampler = state;
	struct backends *backends = &sampler->backends;
	uint64_t turnover[PROCESS_KIND_COUNT], *tallies = activity->tallies, reads;
	bool commit_is_awaited, stocked;
	struct totals now;

	backends_poll(backends, &trace->process_list);
	now = totals_read(trace, sampler);
	tallies[TALLY_POLLS]++;
	commit_is_awaited = states_count(backends, now.has_xids ? now.xids.next : 0, activity);
	commits_count(sampler, &now, commit_is_awaited, activity);
	forks_count(sampler, &now, tallies, turnover);
	if (trace->conditions.has_sessions) {
		tallies[TALLY_SAMPLED_NS] += now.ns - sampler->totals.ns;
		active_rows_add(&sampler->rows, backends, now.ns - sampler->totals.ns, snapshot);
		cpu_count(sampler, &now, turnover, activity);
	}
	reads = growth(sampler->totals.cpu_ns, now.cpu_ns) / CPU_NS_PER_USAGE_READ;
	snapshot->lost[LOST_IMPOSSIBLE_VALUES] +=
		backends_count_usage(backends, MAX(reads, LEAST_USAGE_READS), tallies);
	sampler->totals = now;

	checkpoint_watch_read(&sampler->checkpoints, backends->checkpointer, activity);
	statements_count(sampler, activity);
	if (activity_read_free_list(&backends->reader, &stocked)) {
		tallies[TALLY_FREE_LIST_POLLS]++;
		tallies[TALLY_FREE_LIST_STOCKED] += stocked;
	}
}

/* What seldom changes, or only adds up, is read once for each snapshot. */
static void activity_finish(struct trace *trace, void *state, bool last, struct snapshot *snapshot)
{
	struct activity *activity = &snapshot->activity;
	struct activity_sampler *sampler = state;

	if (last)
		snapshot->lost[LOST_IMPOSSIBLE_VALUES] +=
			backends_count_usage(&sampler->backends, SIZE_MAX, activity->tallies);
	transactions_tally(trace, sampler, activity->tallies);
	active_rows_finish(&sampler->rows, snapshot);
	activity_read_settings(&sampler->backends.reader, activity->gauges);
	settings_read(&sampler->settings, activity->settings);
	quota_count(trace, sampler, activity);
}

const struct source activity_source = {
	.name = "activity",
	.size = sizeof(struct activity_sampler),
	.probe = activity_probe,
	.start = activity_start,
	.sample = activity_sample,
	.finish = activity_finish,
	.stop = activity_stop,
};
