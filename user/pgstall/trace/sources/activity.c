// SPDX-License-Identifier: MIT
/*
 * What each backend is doing at each poll, and how the server's counters have grown. It reads the
 * server's memory, and needs no probe and no login.
 */
#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/server/activity.h"
#include "pgstall/trace/source.h"

/* A connection that has been silent this long is not part of the load. */
#define IDLE_NS NS_PER_S

/* Counters only grow, so a backend that must wait for its turn loses nothing. */
#define USAGE_READS_PER_POLL 128

/* Counters are read a little after the age of their backend. */
#define USAGE_DELAY_NS NS_PER_S
#define MOST_WAL_BYTES_PER_NS 100

struct sampled_backend {
	uint32_t pid;
	uint64_t alive_ns;
	uint64_t usage_ns; /* its age when `usage` was read */
	uint64_t ran_ns;   /* when it was last seen to have run; 0: not since we came */
	struct backend_slot slot;
	struct backend_state state;
	struct backend_usage usage;
	bool has_state, has_usage, usage_is_due;
};

struct activity_sampler {
	struct activity_reader reader;
	struct sampled_backend *backends; /* by pid */
	size_t count;
	size_t next_usage; /* whose turn it is to have its counters read */
	struct statement_state statements;
	bool has_statements;
	uint64_t sampled_ns; /* since 1970 */
	uint64_t impossible; /* readings that could not be true, since the last poll */
};

static int activity_start(struct trace *trace, void *state, struct error *error)
{
	struct activity_sampler *sampler = state;

	sampler->sampled_ns = clock_ns(CLOCK_REALTIME);
	activity_reader_open(&sampler->reader, trace->server);
	sampler->has_statements = activity_read_statements(&sampler->reader, &sampler->statements);
	return 0;
}

static void activity_stop(struct trace *trace, void *state)
{
	struct activity_sampler *sampler = state;

	free(sampler->backends);
}

static enum sleep_reason sleep_reason_of(const struct sampled_backend *backend, uint64_t now)
{
	switch (backend->state.wait) {
	case WAIT_CLASS_LWLOCK:
		return ASLEEP_LWLOCK;
	case WAIT_CLASS_LOCK:
		return ASLEEP_HEAVYWEIGHT;
	case WAIT_CLASS_IO:
		return ASLEEP_IO;
	case WAIT_CLASS_CLIENT:
		return backend->ran_ns && now - backend->ran_ns < IDLE_NS ? ASLEEP_CLIENT
									  : ASLEEP_IDLE;
	case WAIT_CLASS_ACTIVITY:
		return ASLEEP_IDLE;
	case WAIT_CLASS_EXTENSION:
	case WAIT_CLASS_TIMEOUT:
		/* The main loop of a background worker. */
		return backend->state.in_transaction ? ASLEEP_OTHER : ASLEEP_IDLE;
	default:
		return ASLEEP_OTHER;
	}
}

static void sample_backend(const struct activity_reader *reader, struct sampled_backend *backend,
			   const struct process *process, uint64_t now, struct activity *activity)
{
	const struct backend_state *state = &backend->state;
	uint64_t *tallies = activity->tallies;
	bool ran = process->recent_cpu_ns;
	enum sleep_reason reason;

	tallies[TALLY_BACKENDS]++;
	if (ran) {
		backend->ran_ns = now;
		backend->usage_is_due = true;
	}
	/* Only a backend itself sets its wait event, so an idle connection costs nothing. */
	if (ran || !backend->has_state)
		backend->has_state = activity_read_state(reader, (pid_t)backend->pid,
							 &backend->slot, &backend->state);
	if (!backend->has_state)
		return;

	tallies[TALLY_SUBXACT_OVERFLOW] += state->subxact_overflow;
	if (state->in_transaction && state->wait == WAIT_CLASS_CLIENT) {
		tallies[TALLY_IDLE_IN_TRANSACTION]++;
	} else if (state->in_transaction) {
		tallies[TALLY_IN_STATEMENT]++;
		tallies[TALLY_FAST_PATH_FULL] += state->fast_path_full;
	}

	/* An event stays set on a CPU and on a run queue, and the probes time their own waits. */
	if (!process->now.asleep || process->now.wait_ns)
		return;
	reason = sleep_reason_of(backend, now);
	if (reason != ASLEEP_LWLOCK || !ran)
		activity->sleeps[reason]++;
}

/* Merges the process list into the sampled backends. Both are in the order of their pids. */
static void sample_backends(struct activity_sampler *sampler,
			    const struct process_list *process_list, struct activity *activity)
{
	struct sampled_backend *backends = xcalloc(process_list->count + 1, sizeof(*backends));
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	bool first = !sampler->backends;
	size_t old_count = first ? 0 : sampler->count;
	size_t count = 0, old = 0;

	for (size_t i = 0; i < process_list->count; i++) {
		const struct process_entry *entry = &process_list->processes[i].now;
		struct sampled_backend *backend = &backends[count];

		if (entry->auxiliary)
			continue;
		while (old < old_count && sampler->backends[old].pid < entry->pid)
			old++;
		if (old < old_count && sampler->backends[old].pid == entry->pid &&
		    sampler->backends[old].alive_ns <= entry->alive_ns)
			*backend = sampler->backends[old];
		else /* The counters of one that began after we did are known to start from 0. */
			*backend = (struct sampled_backend){ .pid = entry->pid,
							     .has_usage = !first,
							     .usage_is_due = true };
		backend->alive_ns = entry->alive_ns;
		sample_backend(&sampler->reader, backend, &process_list->processes[i], now,
			       activity);
		count++;
	}
	free(sampler->backends);
	sampler->backends = backends;
	sampler->count = count;
}

static uint64_t growth(uint64_t before, uint64_t after)
{
	return after > before ? after - before : 0;
}

/* A backend's counters come from its memory, so they are believed only if it had time for them. */
static bool usage_is_possible(const struct backend_usage *before, const struct backend_usage *now,
			      uint64_t ns)
{
	return growth(before->buffer_hits, now->buffer_hits) <= ns &&
	       growth(before->buffer_reads, now->buffer_reads) <= ns &&
	       growth(before->wal_records, now->wal_records) <= ns &&
	       growth(before->wal_full_pages, now->wal_full_pages) <= ns &&
	       growth(before->wal_bytes, now->wal_bytes) / MOST_WAL_BYTES_PER_NS <= ns;
}

static void sample_usage(struct activity_sampler *sampler, struct sampled_backend *backend,
			 uint64_t *tallies)
{
	uint64_t ns = backend->alive_ns - backend->usage_ns + USAGE_DELAY_NS;
	const struct backend_usage *before = &backend->usage;
	struct backend_usage now;

	backend->usage_is_due = false;
	if (!activity_read_usage(&sampler->reader, (pid_t)backend->pid, &now))
		return;
	if (backend->has_usage && !usage_is_possible(before, &now, ns)) {
		sampler->impossible++;
	} else if (backend->has_usage) {
		tallies[TALLY_BUFFER_HITS] += growth(before->buffer_hits, now.buffer_hits);
		tallies[TALLY_BUFFER_READS] += growth(before->buffer_reads, now.buffer_reads);
		tallies[TALLY_WAL_RECORDS] += growth(before->wal_records, now.wal_records);
		tallies[TALLY_WAL_FULL_PAGES] += growth(before->wal_full_pages, now.wal_full_pages);
		tallies[TALLY_WAL_BYTES] += growth(before->wal_bytes, now.wal_bytes);
	}
	backend->usage = now;
	backend->usage_ns = backend->alive_ns;
	backend->has_usage = true;
}

static void sample_usages(struct activity_sampler *sampler, uint64_t *tallies)
{
	size_t reads = 0;

	for (size_t i = 0; i < sampler->count && reads < USAGE_READS_PER_POLL; i++) {
		struct sampled_backend *backend =
			&sampler->backends[sampler->next_usage++ % sampler->count];

		if (backend->usage_is_due) {
			sample_usage(sampler, backend, tallies);
			reads++;
		}
	}
}

/* How much of a phase lies between two instants. A time of 0 is still to come. */
static uint64_t overlap_ns(uint64_t begin, uint64_t end, uint64_t from, uint64_t to)
{
	return begin ? growth(MAX(begin, from), end ? MIN(end, to) : to) : 0;
}

/* The times are private to the checkpointer, and in any other process they are 0. */
static void sample_checkpoint(struct activity_sampler *sampler,
			      const struct process_list *process_list, struct activity *activity)
{
	uint64_t from = sampler->sampled_ns, to = clock_ns(CLOCK_REALTIME);
	struct checkpoint_times times;

	sampler->sampled_ns = to;
	for (size_t i = 0; i < process_list->count; i++) {
		const struct process_entry *entry = &process_list->processes[i].now;

		if (!entry->auxiliary ||
		    !activity_read_checkpoint(&sampler->reader, (pid_t)entry->pid, &times))
			continue;
		activity->gauges[GAUGE_CHECKPOINT_NS] = times.write_ns;
		activity->tallies[TALLY_CHECKPOINT_WRITE_NS] +=
			overlap_ns(times.write_ns, times.sync_ns, from, to);
		activity->tallies[TALLY_CHECKPOINT_SYNC_NS] +=
			overlap_ns(times.sync_ns, times.done_ns, from, to);
		return;
	}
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

static void sample_statements(struct activity_sampler *sampler, struct activity *activity)
{
	struct statement_state now;

	if (!activity_read_statements(&sampler->reader, &now))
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
	const struct process_list *process_list = &trace->process_list;
	struct activity *activity = &snapshot->activity;
	struct activity_sampler *sampler = state;

	activity->tallies[TALLY_POLLS]++;
	sample_backends(sampler, process_list, activity);
	sample_usages(sampler, activity->tallies);
	sample_checkpoint(sampler, process_list, activity);
	sample_statements(sampler, activity);
	activity_read_settings(&sampler->reader, activity->gauges);
	snapshot->lost[LOST_IMPOSSIBLE_VALUES] += sampler->impossible;
	sampler->impossible = 0;
}

const struct source activity_source = {
	.name = "activity",
	.size = sizeof(struct activity_sampler),
	.start = activity_start,
	.sample = activity_sample,
	.stop = activity_stop,
};
