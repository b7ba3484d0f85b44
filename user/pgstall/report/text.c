// SPDX-License-Identifier: MIT
/* The long text report, for a terminal of 100 columns. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/units.h"
#include "base/util.h"
#include "pgstall/model/figures.h"
#include "pgstall/report/output.h"
#include "pgstall/report/overhead.h"
#include "pgstall/report/text_detail.h"
#include "pgstall/report/text_groups.h"
#include "pgstall/report/text_hint.h"
#include "pgstall/report/text_notes.h"
#include "pgstall/report/text_profile.h"
#include "pgstall/report/text_time.h"
#include "pgstall/report/write_verdict.h"

#define LOCK_COLUMNS 34
#define CALL_NAME_COLUMNS 40
#define PID_COLUMNS 8
#define BOTH_PIDS_COLUMNS 24
#define LOCKS_IN_DETAIL 3
#define LEAST_SAMPLES 5 /* for a time per call */
#define MINOR_ROWS 5	/* for the tables after the first, which are context */

#define LOCK_FORMAT " %6s %7s %7s %7s %7s %6s %6s %5s %5s\n"
#define CALL_FORMAT " %7s %7s %8s %8s %7s %7s %7s\n"

static void write_lock(FILE *out, const struct snapshot *snapshot, const struct lock_row *row)
{
	const struct waits *waits = &row->waits;
	const char *bound = waits->lower_bound ? ">" : "";
	struct lock_figures figures;

	lock_figures(snapshot, row, &figures);
	write_fitted(out, lock_label(&row->key).text, LOCK_COLUMNS);
	fprintf(out, LOCK_FORMAT,
		format_marked(waits->hot_overlap ? "*" : "", format_count((double)waits->count))
			.text,
		format_marked(bound, format_ns((double)waits->wait_ns)).text,
		format_wait(snapshot, row, figures.p50_ns).text,
		format_wait(snapshot, row, figures.p99_ns).text,
		format_wait(snapshot, row, figures.max_ns).text,
		format_marked(bound, format_count(figures.spins)).text,
		format_count(figures.sleeps).text, format_share(figures.backend_share).text,
		format_marked("~", format_share(figures.tail_share)).text);
	if (!lock_kinds[row->key.kind].is_implied)
		write_wrapped(out, 2, "%s", lock_place(&row->key).text);
	if (row->key.page.relfilenode)
		write_wrapped(out, 2, "%s", page_label(snapshot, &row->key.page).text);
	if (waits->open)
		write_wrapped(out, 2, "%" PRIu64 " still waiting, for %s in all so far",
			      waits->open, format_ns((double)waits->open_ns).text);
}

static void write_locks(FILE *out, const struct snapshot *snapshot, size_t top)
{
	const struct lock_row *row;
	size_t count = 0;

	for_each_row(row, snapshot->locks) {
		if (!lock_was_waited_for(row))
			continue;
		if (!count)
			fprintf(out, "\n%-*s" LOCK_FORMAT, LOCK_COLUMNS, "LOCK", "WAITS", "TOTAL",
				"P50", "P99", "MAX", "SPINS", "SLEEPS", "TIME%", "TAIL%");
		if (count++ < top)
			write_lock(out, snapshot, row);
	}
	if (!count)
		fputs("\nNo backend waited for a spinlock or an LWLock.\n", out);
	write_omitted(out, count, top);
}

static void write_details(FILE *out, const struct snapshot *snapshot, size_t top)
{
	const struct lock_row *row;
	size_t detailed = 0;

	for_each_row(row, snapshot->locks) {
		if (row->waits.count && detailed++ < MIN(top, LOCKS_IN_DETAIL)) {
			fputc('\n', out);
			write_lock_detail(out, snapshot, row);
		}
	}
}

/* An LWLock's histogram is with its lock. */
static void write_event_details(FILE *out, const struct snapshot *snapshot, size_t top)
{
	size_t count, detailed = 0;
	const struct wait_event_row **rows = wait_events_ranked(snapshot, &count);

	for (size_t i = 0; i < count && detailed < MIN(top, LOCKS_IN_DETAIL); i++) {
		if (!wait_event_client_ns(rows[i]) || !strcmp(rows[i]->key.type, "LWLock"))
			continue;
		fputc('\n', out);
		write_wait_event_detail(out, rows[i]);
		detailed++;
	}
	free(rows);
}

static void write_open_waits(FILE *out, const struct snapshot *snapshot, size_t top)
{
	int pid_columns = snapshot->conditions.inner_pid ? BOTH_PIDS_COLUMNS : PID_COLUMNS;

	if (snapshot->open_wait_count)
		fprintf(out, "\n%-*s %*s %8s\n", CALL_NAME_COLUMNS, "STILL WAITING AT THE END",
			pid_columns, "PID", "SO FAR");
	for (size_t i = 0; i < MIN(snapshot->open_wait_count, top); i++) {
		const struct open_wait *wait = &snapshot->open_waits[i];

		write_fitted(out, lock_label(&wait->key).text, CALL_NAME_COLUMNS);
		fprintf(out, " %*s %8s\n", pid_columns, format_pid(wait->pid, wait->inner_pid).text,
			format_marked(wait->lower_bound ? ">" : "",
				      format_ns((double)wait->wait_ns))
				.text);
	}
	write_omitted(out, snapshot->open_wait_count, top);
}

static void write_call_heading(FILE *out, const char *function, const char *second)
{
	fprintf(out, "\n%-*s" CALL_FORMAT, CALL_NAME_COLUMNS, function, "CALLS", second, "CPU TIME",
		"PER CALL", "CYCLES", "STALLED", "EVENT");
}

static void write_calls(FILE *out, const char *name, const char *mark, const char *second,
			const struct call_figures *calls, uint64_t samples)
{
	const struct cost_figures *cost = &calls->cost;
	const char *cost_mark = samples ? "~" : mark;
	double per_call = samples && samples < LEAST_SAMPLES ? NAN : cost->ns / calls->count;

	write_fitted(out, name, CALL_NAME_COLUMNS);
	fprintf(out, CALL_FORMAT, format_marked(mark, format_count(calls->count)).text, second,
		format_marked(cost_mark, format_ns(cost->ns)).text,
		format_marked(*cost_mark ? "~" : "", format_ns(per_call)).text,
		format_marked(cost_mark, format_count(cost->counters[COUNTER_CYCLES])).text,
		format_marked(cost_mark, format_count(cost->counters[COUNTER_STALLED])).text,
		format_marked(cost_mark, format_count(cost->counters[COUNTER_EVENT])).text);
}

static int by_acquire_time(const void *first, const void *second)
{
	const struct lock_row *const *a = first, *const *b = second;

	return DESCENDING(calls_weight(&(*a)->acquires), calls_weight(&(*b)->acquires));
}

static void write_acquires(FILE *out, const struct snapshot *snapshot, size_t top)
{
	const struct lock_row **rows = xcalloc(HASH_COUNT(snapshot->locks), sizeof(void *)), *row;
	size_t count = 0;

	for_each_row(row, snapshot->locks)
		if (calls_weight(&row->acquires) > 0)
			rows[count++] = row;
	qsort(rows, count, sizeof(void *), by_acquire_time);
	if (count)
		write_call_heading(out, "LWLockAcquire", "BLOCKED");
	for (size_t i = 0; i < MIN(count, top); i++) {
		const char *mark = rows[i]->acquires_partial ? "~" : calls_mark(snapshot);
		struct lock_figures figures;

		lock_figures(snapshot, rows[i], &figures);
		write_calls(out, lock_label(&rows[i]->key).text, mark,
			    format_share(figures.acquires.blocked / figures.acquires.count).text,
			    &figures.acquires, rows[i]->acquires.sampled.samples);
	}
	write_omitted(out, count, top);
	free(rows);
}

static void write_tables(FILE *out, const struct snapshot *snapshot, size_t top)
{
	const struct table_row *row;
	size_t count = 0;

	if (snapshot->tables)
		write_call_heading(out, "hash_search_with_hash_value", "SCOPE");
	for_each_row(row, snapshot->tables) {
		struct call_figures figures;

		table_figures(snapshot, row, &figures);
		if (count++ < top)
			write_calls(out, row->key.name, calls_mark(snapshot),
				    row->key.shared ? "shared" : "local", &figures,
				    row->lookups.sampled.samples);
	}
	write_omitted(out, count, top);
}

static void write_faults(FILE *out, const struct snapshot *snapshot, size_t top)
{
	const char *mark = snapshot->overhead.faults_off_ns ? ">" : detail_mark(snapshot);
	const struct section_fault_row *row;
	size_t count = 0;

	if (snapshot->faults)
		fprintf(out, "\n%-*s %8s %8s\n", CALL_NAME_COLUMNS,
			"PAGE FAULTS WITH A SPINLOCK HELD", "FAULTS", "TIME");
	for_each_row(row, snapshot->faults) {
		if (count++ >= top)
			continue;
		write_fitted(out, row->key.name, CALL_NAME_COLUMNS);
		fprintf(out, " %8s %8s\n",
			format_marked(mark, format_count((double)row->faults)).text,
			format_marked(mark, format_ns((double)row->time_ns)).text);
	}
	write_omitted(out, count, top);
}

void output_text_verbose(FILE *out, const struct snapshot *snapshot, const struct snapshot *locks,
			 const struct output_options *options)
{
	size_t top = options->top ? (size_t)options->top : TEXT_DEFAULT_TOP;
	size_t minor = options->top ? top : MINOR_ROWS;

	write_verdict(out, snapshot);
	fputc('\n', out);
	write_heading(out, snapshot, options->vitals);
	write_time_parts(out, snapshot);
	write_wait_events(out, snapshot, top, false);
	write_lock_roots(out, snapshot, top);
	write_locks(out, locks, top);
	write_hint_spins(out, snapshot, minor);
	if (snapshot->conditions.by > BY_CLASS)
		write_groups(out, snapshot, top);
	write_statements(out, snapshot, top, false);
	write_sessions(out, snapshot, snapshot->conditions.by == BY_BACKEND ? top : minor, false);
	write_details(out, locks, top);
	write_event_details(out, snapshot, top);
	write_open_waits(out, locks, minor);
	write_holds(out, locks, minor);
	write_profile(out, snapshot, minor);
	write_acquires(out, locks, minor);
	write_tables(out, locks, minor);
	write_faults(out, locks, minor);
	fputc('\n', out);
	write_notes(out, locks);
}
