// SPDX-License-Identifier: MIT
/* A report as text for a terminal of 100 columns. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/units.h"
#include "base/util.h"
#include "pgstall/model/figures.h"
#include "pgstall/model/recording/interval.h"
#include "pgstall/report/output.h"
#include "pgstall/report/overhead.h"
#include "pgstall/report/text_detail.h"
#include "pgstall/report/text_groups.h"
#include "pgstall/report/write_verdict.h"

#define LOCK_COLUMNS 34
#define CALL_NAME_COLUMNS 40
#define PID_COLUMNS 8
#define BOTH_PIDS_COLUMNS 24
#define LOCKS_IN_DETAIL 3
#define MINOR_ROWS 5 /* for the tables after the first, which are context */

#define LOCK_FORMAT " %6s %7s %7s %7s %7s %6s %6s %5s %5s\n"
#define CALL_FORMAT " %7s %7s %8s %8s %7s %7s %7s\n"

static void write_heading(FILE *out, const struct snapshot *snapshot)
{
	const struct conditions *conditions = &snapshot->conditions;

	write_wrapped(out, 0, "PostgreSQL %s, pid %s: %s from %s, %s of backend time",
		      conditions->version, format_pid(conditions->pid, conditions->inner_pid).text,
		      format_ns((double)snapshot->length_ns).text,
		      format_instant(snapshot->start_ns).text,
		      format_ns((double)snapshot->backend_ns).text);
	if (snapshot->crash_restarts)
		fprintf(out,
			"The server restarted after a crash (%" PRIu64
			" in all), and the trace followed it.\n",
			snapshot->crash_restarts);
	if (snapshot->server_exited)
		fputs("The server exited. This is what was gathered until then.\n", out);
}

static double share_of(uint64_t part, uint64_t whole)
{
	return whole ? (double)part / (double)whole : NAN;
}

static void write_vitals(FILE *out, const struct snapshot *snapshot, const struct vitals *vitals)
{
	const uint64_t *tallies = snapshot->activity.tallies;
	double if_counted = share_of(vitals->counted_ns, vitals->counted_ns);

	write_wrapped(
		out, 0,
		"Recorded from %s: %s commits a second, and none for %s. Checkpoints wrote for %s and synced for %s; autovacuum ran for %s. The host's CPUs were %s busy.",
		format_instant(snapshot->start_ns).text, format_count(vitals_rate(vitals)).text,
		format_ns((double)vitals->stalled_ns * if_counted).text,
		format_ns((double)tallies[TALLY_CHECKPOINT_WRITE_NS]).text,
		format_ns((double)tallies[TALLY_CHECKPOINT_SYNC_NS]).text,
		format_ns((double)vitals->autovacuum_ns * if_counted).text,
		format_share(share_of(vitals->cpu_busy_ns, vitals->cpu_ns)).text);
	fputc('\n', out);
}

static struct cell wait_cell(const struct snapshot *snapshot, const struct lock_row *row, double ns)
{
	if (ns <= (double)snapshot->conditions.floor_ns)
		return format_marked("<", format_ns((double)snapshot->conditions.floor_ns));
	return format_marked(row->waits.lower_bound ? ">" : "", format_ns(ns));
}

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
		wait_cell(snapshot, row, figures.p50_ns).text,
		wait_cell(snapshot, row, figures.p99_ns).text,
		wait_cell(snapshot, row, figures.max_ns).text,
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
		fputs("\nNo backend waited for a lock that was traced.\n", out);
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
			const struct call_figures *calls)
{
	const struct cost_figures *cost = &calls->cost;

	write_fitted(out, name, CALL_NAME_COLUMNS);
	fprintf(out, CALL_FORMAT, format_marked(mark, format_count(calls->count)).text, second,
		format_marked(mark, format_ns(cost->ns)).text,
		format_marked(*mark ? "~" : "", format_ns(cost->ns / calls->count)).text,
		format_marked(mark, format_count(cost->counters[COUNTER_CYCLES])).text,
		format_marked(mark, format_count(cost->counters[COUNTER_STALLED])).text,
		format_marked(mark, format_count(cost->counters[COUNTER_EVENT])).text);
}

static int by_acquire_time(const void *first, const void *second)
{
	const struct lock_row *const *a = first, *const *b = second;

	return ((*a)->acquires.usage.ns < (*b)->acquires.usage.ns) -
	       ((*a)->acquires.usage.ns > (*b)->acquires.usage.ns);
}

static void write_acquires(FILE *out, const struct snapshot *snapshot, size_t top)
{
	const struct lock_row **rows = xcalloc(HASH_COUNT(snapshot->locks), sizeof(void *)), *row;
	size_t count = 0;

	for_each_row(row, snapshot->locks)
		if (row->acquires.count > 0)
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
			    &figures.acquires);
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
				    row->key.shared ? "shared" : "local", &figures);
	}
	write_omitted(out, count, top);
}

static void write_faults(FILE *out, const struct snapshot *snapshot, size_t top)
{
	const char *mark = detail_mark(snapshot);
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

static void write_notes(FILE *out, const struct snapshot *snapshot)
{
	static const char *const columns[COUNTER_COUNT] = { "CYCLES", "STALLED", "EVENT" };
	struct conditions with_drops, *conditions = &with_drops;
	bool lost = false;

	conditions_with_drops(snapshot, conditions);
	fputc('\n', out);
	write_wrapped(
		out, 0,
		"~ estimate   > lower bound   < under the probes' floor (%s)   * overlaps hot probes",
		format_ns(conditions->floor_ns ? (double)conditions->floor_ns : NAN).text);
	fputs(conditions->waits == WAITS_EXACT
		      ? "LWLock waits include those that never left the CPU.\n"
		      : "LWLock waits are those that left the CPU; --waits exact counts the rest too.\n",
	      out);
	if (conditions->hot == HOT_SAMPLED && snapshot->hot_windows)
		write_wrapped(out, 0, "Calls are estimated from %" PRIu64 " sampling windows.",
			      snapshot->hot_windows);
	if (!conditions->counters[COUNTER_CYCLES].name[0])
		fputs("CYCLES come from the TSC.\n", out);
	for (int i = 0; i < COUNTER_COUNT; i++)
		if (conditions->counters[i].name[0])
			write_wrapped(out, 0, "%s counts %s, in %s%s.", columns[i],
				      conditions->counters[i].name,
				      conditions->counters[i].user_only ? "user mode"
									: "user and kernel mode",
				      counter_was_multiplexed(snapshot, i)
					      ? "; estimated, as it was multiplexed"
					      : "");
	for (size_t i = 0; i < conditions->unavailable_count; i++)
		write_wrapped(out, 0, "n/a: %s: %s", conditions->unavailable[i].what,
			      conditions->unavailable[i].reason);
	for (int i = 0; i < LOST_COUNT; i++) {
		if (snapshot->lost[i])
			fprintf(out, "Lost: %" PRIu64 " (%s)\n", snapshot->lost[i], loss_names[i]);
		lost |= snapshot->lost[i] != 0;
	}
	if (!lost)
		fputs("No events were lost.\n", out);
	write_overhead(out, snapshot);
}

void output_text(FILE *out, const struct snapshot *snapshot, const struct output_options *options)
{
	size_t top = options->top ? (size_t)options->top : TEXT_DEFAULT_TOP;
	size_t minor = top <= TEXT_DEFAULT_TOP ? MIN(top, MINOR_ROWS) : top;
	bool grouped = snapshot->conditions.by > BY_CLASS;
	const struct snapshot *locks = snapshot;
	struct snapshot ungrouped;

	if (grouped) {
		snapshot_regroup(snapshot, BY_LOCK, &ungrouped);
		locks = &ungrouped;
	}
	if (options->vitals)
		write_vitals(out, snapshot, options->vitals);
	write_heading(out, snapshot);
	write_locks(out, locks, top);
	if (grouped)
		write_groups(out, snapshot, top);
	write_details(out, locks, top);
	write_open_waits(out, locks, minor);
	write_acquires(out, locks, minor);
	write_tables(out, locks, minor);
	write_faults(out, locks, minor);
	write_notes(out, locks);
	write_verdict(out, snapshot);
	if (grouped)
		snapshot_clear(&ungrouped);
}
