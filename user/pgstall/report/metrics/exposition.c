// SPDX-License-Identifier: MIT
/* Writes the totals in Prometheus' text format. */
#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "base/util.h"
#include "pgstall/report/metrics/metrics.h"

#define ESTIMATE " An estimate while pgstall_calls_estimated is 1."

/* A name that ends in _total is a counter's, and any other a gauge's. */
struct family {
	enum measure measure;
	const char *name, *help;
};

static const struct family lock_families[] = {
	{ MEASURE_SPINS, "pgstall_lock_spins_total", "Turns of the spin loop." },
	{ MEASURE_SLEEPS, "pgstall_lock_sleeps_total", "Times that a waiter went to sleep." },
	{ MEASURE_OFF_CPU, "pgstall_lock_sleep_seconds_total", "Wait time spent off a CPU." },
	{ MEASURE_RUNQUEUE, "pgstall_lock_runqueue_seconds_total", "Wait time after a wake-up." },
	{ MEASURE_UNEXAMINED, "pgstall_lock_unexamined_seconds_total",
	  "Wait time for which the overhead guard let no holder be sought." },
	{ MEASURE_CYCLES, "pgstall_lock_cycles_total", "Cycles burnt waiting." },
	{ MEASURE_STALLED, "pgstall_lock_stalled_cycles_total", "Cycles stalled waiting." },
	{ MEASURE_EVENTS, "pgstall_lock_events_total", "The count of --event while waiting." },
	{ MEASURE_CALLS, "pgstall_lock_acquires_total", "Calls of LWLockAcquire." ESTIMATE },
	{ MEASURE_CALL_TIME, "pgstall_lock_acquire_seconds_total", "Their CPU time." ESTIMATE },
	{ MEASURE_FAULTS, "pgstall_lock_page_faults_total", "Page faults with the spinlock held." },
	{ MEASURE_OPEN, "pgstall_lock_waiters", "Backends that are waiting now." },
	{ MEASURE_LONGEST, "pgstall_lock_longest_wait_seconds",
	  "The age of the oldest wait that has not ended." },
	{ MEASURE_HELD, "pgstall_lock_held_seconds_total",
	  "An estimate of the time held, summed over holders." },
};

static const struct family event_families[] = {
	{ MEASURE_BACKGROUND, "pgstall_wait_event_background_seconds_total",
	  "Wait time outside client backends and their workers." },
	{ MEASURE_OPEN, "pgstall_wait_event_waiters", "Processes that are waiting now." },
	{ MEASURE_LONGEST, "pgstall_wait_event_longest_seconds",
	  "The longest wait that is open, or that ended in the last second." },
	{ MEASURE_ACTIVE, "pgstall_active_seconds_total",
	  "An estimate of active sessions' time, by wait event or CPU." },
};

static const struct family table_families[] = {
	{ MEASURE_CALLS, "pgstall_hash_lookups_total", "Hash table lookups." ESTIMATE },
	{ MEASURE_CALL_TIME, "pgstall_hash_lookup_seconds_total", "Their CPU time." ESTIMATE },
	{ MEASURE_CYCLES, "pgstall_hash_cycles_total", "Their cycles." ESTIMATE },
	{ MEASURE_STALLED, "pgstall_hash_stalled_cycles_total", "Their stalled cycles." ESTIMATE },
	{ MEASURE_EVENTS, "pgstall_hash_events_total", "Their count of --event." ESTIMATE },
};

static void write_header(FILE *out, const char *name, const char *help)
{
	fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
		strcmp(strrchr(name, '_'), "_total") ? "gauge" : "counter");
}

static void write_single(FILE *out, const char *name, const char *help, double value)
{
	write_header(out, name, help);
	fprintf(out, "%s %.15g\n", name, value);
}

/* The text is clean already, so it has no line ends. */
static void write_label(FILE *out, const char *label, const char *text)
{
	fprintf(out, "%s=\"", label);
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			fputc('\\', out);
		fputc(*text, out);
	}
	fputc('"', out);
}

/* Leaves the braces open, for more labels. */
static void write_lock(FILE *out, const char *name, const struct series *series)
{
	fprintf(out, "%s{kind=\"%s\",", name, lock_kinds[series->key.variety].name);
	write_label(out, "name", series->key.name);
}

static void write_table(FILE *out, const char *name, const struct series *series)
{
	fprintf(out, "%s{scope=\"%s\",", name, series->key.variety ? "shared" : "local");
	write_label(out, "name", series->key.name);
}

static void write_event(FILE *out, const char *name, const struct series *series)
{
	fprintf(out, "%s{", name);
	write_label(out, "type", series->key.type);
	fputc(',', out);
	write_label(out, "name", series->key.name);
}

typedef void start_fn(FILE *out, const char *name, const struct series *series);

static void write_families(FILE *out, const struct family *families, size_t count,
			   const struct series *all, start_fn *write_start)
{
	const struct series *series;

	for (const struct family *family = families; family < families + count; family++) {
		write_header(out, family->name, family->help);
		for_each_row(series, all) {
			if (isnan(series->measures[family->measure]))
				continue;
			write_start(out, family->name, series);
			fprintf(out, "} %.15g\n", series->measures[family->measure]);
		}
	}
}

static double seconds(uint64_t ns)
{
	return (double)ns / NS_PER_S;
}

static void write_histograms(FILE *out, const char *name, const char *help,
			     const struct series *all, start_fn *write_start)
{
	char bucket[64], sum[64], count[64];
	const struct series *series;

	snprintf(bucket, sizeof(bucket), "%s_bucket", name);
	snprintf(sum, sizeof(sum), "%s_sum", name);
	snprintf(count, sizeof(count), "%s_count", name);
	fprintf(out, "# HELP %s %s\n# TYPE %s histogram\n", name, help, name);
	for_each_row(series, all) {
		uint64_t so_far = 0;

		if (!series->waits && !series->wait_ns)
			continue;
		for (int i = 0; i < METRICS_BUCKETS; i++) {
			so_far += series->buckets[i];
			write_start(out, bucket, series);
			fprintf(out, ",le=\"%.11g\"} %" PRIu64 "\n",
				seconds(1ULL << (METRICS_FIRST_POWER + i)), so_far);
		}
		write_start(out, bucket, series);
		fprintf(out, ",le=\"+Inf\"} %" PRIu64 "\n", series->waits);
		write_start(out, sum, series);
		fprintf(out, "} %.15g\n", seconds(series->wait_ns));
		write_start(out, count, series);
		fprintf(out, "} %" PRIu64 "\n", series->waits);
	}
}

static void write_holders(FILE *out, const struct metrics *metrics)
{
	const char *name = "pgstall_lock_holder_seconds_total";
	const struct series *series;

	if (metrics->conditions.basic_tracer)
		return;
	write_header(out, name, "Wait time by what the holder was doing.");
	for_each_row(series, metrics->locks) {
		for (int state = 0; series->waits && state < HOLDER_STATE_COUNT; state++) {
			write_lock(out, name, series);
			fprintf(out, ",state=\"%s\"} %.15g\n", holder_state_names[state],
				seconds(series->holder_ns[state]));
		}
	}
}

static void write_own_memory(FILE *out)
{
	FILE *file = fopen("/proc/self/statm", "re");
	char line[128];

	if (!file)
		return;
	if (fgets(line, sizeof(line), file) && strchr(line, ' '))
		write_single(out, "process_resident_memory_bytes",
			     "The tracer's memory, without its maps.",
			     strtod(strchr(line, ' '), NULL) * getpagesize());
	fclose(file);
}

static void write_overhead(FILE *out, const struct metrics *metrics)
{
	const struct overhead *overhead = &metrics->overhead;

	write_header(out, "pgstall_overhead_seconds_total",
		     "The CPU time that tracing cost. All parts but tracer are estimates.");
	for (int i = 0; i < COST_COUNT; i++)
		fprintf(out, "pgstall_overhead_seconds_total{part=\"%s\"} %.15g\n", cost_names[i],
			seconds(overhead->costs[i]));
	write_single(out, "pgstall_overhead_base_seconds_total",
		     "What the budget is a share of: the server's CPU time, or one CPU's if more.",
		     seconds(overhead->base_ns));
	write_single(out, "pgstall_probe_seconds_total",
		     "An estimate of the server's time in the probes on waits.",
		     seconds(overhead->costs[COST_WAIT_PROBES]));
	if (!metrics->attached || !metrics->traced_ns)
		return;
	write_single(
		out, "pgstall_guard_level",
		"What the overhead guard has dropped: 0 nothing, 1 hot functions, 2 page faults too.",
		overhead->level);
	if (metrics->conditions.max_overhead > 0)
		write_single(out, "pgstall_overhead_budget_ratio", "The value of --max-overhead.",
			     metrics->conditions.max_overhead);
}

static void write_tracer(FILE *out, const struct metrics *metrics)
{
	write_single(out, "pgstall_attached", "Whether a server is being traced.",
		     metrics->attached);
	write_single(out, "pgstall_attaches_total", "Times that it attached to a server.",
		     (double)metrics->attaches);
	write_single(out, "pgstall_crash_restarts_total",
		     "Times that the server restarted after a backend crashed.",
		     (double)metrics->crash_restarts);
	write_single(out, "pgstall_server_restarts_total", "Times that the postmaster restarted.",
		     (double)metrics->gaps.restarts);
	write_single(out, "pgstall_gap_seconds_total", "Time untraced between two attaches.",
		     seconds(metrics->gaps.ns));
	write_single(out, "pgstall_traced_seconds_total", "Time attached.",
		     seconds(metrics->traced_ns));
	if (metrics->attached && metrics->traced_ns) {
		write_header(out, "pgstall_server_info", "The server that is being traced.");
		fputs("pgstall_server_info{", out);
		write_label(out, "version", metrics->conditions.version);
		fputs("} 1\n", out);
		write_single(out, "pgstall_calls_estimated",
			     "Whether hot functions are only sampled.",
			     metrics->conditions.hot == HOT_SAMPLED);
	}
	write_header(out, "pgstall_lost_events_total", "Events that the tracer dropped.");
	for (int i = 0; i < LOST_COUNT; i++)
		fprintf(out, "pgstall_lost_events_total{reason=\"%s\"} %" PRIu64 "\n",
			loss_names[i], metrics->lost[i]);
	write_overhead(out, metrics);
	write_single(out, "process_cpu_seconds_total", "The tracer's own CPU time.",
		     seconds(clock_ns(CLOCK_PROCESS_CPUTIME_ID)));
	write_own_memory(out);
}

static void write_sessions(FILE *out, const struct metrics *metrics)
{
	const struct activity *activity = &metrics->activity;

	if (!activity->tallies[TALLY_SAMPLED_NS])
		return;
	write_single(out, "pgstall_blocked_seconds_total",
		     "An estimate of sessions' time waiting for heavyweight locks.",
		     seconds(activity->tallies[TALLY_BLOCKED_NS]));
	if (!metrics->is_current)
		return;
	write_single(out, "pgstall_connected_sessions", "Client backends.",
		     (double)activity->headcounts[HEADCOUNT_CONNECTIONS]);
	write_single(out, "pgstall_active_sessions", "Sessions that are at work or waiting now.",
		     (double)activity->headcounts[HEADCOUNT_ACTIVE]);
	write_single(out, "pgstall_blocked_sessions",
		     "Sessions that are waiting for a heavyweight lock now.",
		     (double)activity->headcounts[HEADCOUNT_BLOCKED]);
	if (metrics->conditions.has_lock_roots)
		write_single(
			out, "pgstall_blocker_age_seconds",
			"The age of the oldest transaction that blocks others, but for advisory locks.",
			seconds(metrics->blocker_age_ns));
}

static void write_commits_and_checkpoints(FILE *out, const uint64_t tallies[TALLY_COUNT])
{
	const char *name = "pgstall_checkpoint_seconds_total";

	if (tallies[TALLY_TRANSACTIONS_NS])
		write_single(out, "pgstall_transactions_total",
			     "Transactions begun, read-only ones too.",
			     (double)tallies[TALLY_TRANSACTIONS]);
	if (tallies[TALLY_COMMITS_NS]) {
		write_single(out, "pgstall_commits_total",
			     "Transactions that wrote and have ended, rollbacks included.",
			     (double)tallies[TALLY_COMMITS]);
		write_single(out, "pgstall_no_commit_seconds_total",
			     "Stretches of a second or more in which writers ended no transaction.",
			     seconds(tallies[TALLY_NO_COMMIT_NS]));
	}
	if (tallies[TALLY_SAMPLED_NS])
		write_single(out, "pgstall_checkpoints_total",
			     "Checkpoints and restartpoints begun.",
			     (double)tallies[TALLY_CHECKPOINTS]);
	if (!tallies[TALLY_POLLS])
		return;
	write_header(out, name, "Time in each phase of checkpoints.");
	fprintf(out, "%s{phase=\"write\"} %.15g\n", name,
		seconds(tallies[TALLY_CHECKPOINT_WRITE_NS]));
	fprintf(out, "%s{phase=\"sync\"} %.15g\n", name,
		seconds(tallies[TALLY_CHECKPOINT_SYNC_NS]));
}

void metrics_write(FILE *out, const struct metrics *metrics)
{
	write_tracer(out, metrics);
	write_single(out, "pgstall_backend_seconds_total", "The backends' lifetimes, added up.",
		     seconds(metrics->backend_ns));
	write_single(out, "pgstall_backend_cpu_seconds_total", "Their time on a CPU.",
		     seconds(metrics->activity.cpu_ns));
	write_single(out, "pgstall_backend_runqueue_seconds_total", "Their time waiting for a CPU.",
		     seconds(metrics->activity.runqueue_ns));
	write_sessions(out, metrics);
	write_commits_and_checkpoints(out, metrics->activity.tallies);
	write_histograms(
		out, "pgstall_wait_event_seconds",
		"Sleeps by wait event. The sum includes open waits, as far as they have come.",
		metrics->events, write_event);
	write_families(out, event_families, ARRAY_SIZE(event_families), metrics->events,
		       write_event);
	write_histograms(out, "pgstall_lock_wait_seconds",
			 "Contended spinlock acquisitions and LWLock sleeps.", metrics->locks,
			 write_lock);
	write_holders(out, metrics);
	write_families(out, lock_families, ARRAY_SIZE(lock_families), metrics->locks, write_lock);
	write_families(out, table_families, ARRAY_SIZE(table_families), metrics->tables,
		       write_table);
}
