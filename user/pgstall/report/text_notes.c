// SPDX-License-Identifier: MIT
/* Writes the heading and the closing notes of a text report. */
#include "pgstall/report/text_notes.h"

#include <inttypes.h>

#include "base/util.h"
#include "pgstall/model/figures.h"
#include "pgstall/model/recording/interval.h"
#include "pgstall/report/describe.h"
#include "pgstall/report/overhead.h"
#include "pgstall/report/sheet.h"

static double share_of(uint64_t part, uint64_t whole)
{
	return whole ? (double)part / (double)whole : NAN;
}

/* Writes the phrases on a sheet's lines as one paragraph, and frees the sheet. */
static void write_joined(FILE *out, struct sheet *sheet)
{
	sheet_split(sheet);
	for (int i = 1; i < sheet->count; i++)
		sheet->lines[i][-1] = ' ';
	if (sheet->count)
		write_wrapped(out, 0, "%s", sheet->lines[0]);
	sheet_free(sheet);
}

static void add_commits(FILE *out, const struct activity *activity, const struct vitals *vitals)
{
	const uint64_t *tallies = activity->tallies;
	uint64_t none_ns = tallies[TALLY_NO_COMMIT_NS];

	if (tallies[TALLY_COMMITS_NS]) {
		if (tallies[TALLY_TRANSACTIONS_NS])
			fprintf(out, "%s transactions and ",
				format_count(NS_PER_S * share_of(tallies[TALLY_TRANSACTIONS],
								 tallies[TALLY_TRANSACTIONS_NS]))
					.text);
		fprintf(out, "%s write commits a second",
			format_count(NS_PER_S *
				     share_of(tallies[TALLY_COMMITS], tallies[TALLY_COMMITS_NS]))
				.text);
	} else if (vitals && vitals->counted_ns) {
		fprintf(out, "%s commits a second", format_count(vitals_rate(vitals)).text);
		none_ns = vitals->stalled_ns;
	} else {
		return;
	}
	if (none_ns)
		fprintf(out, "; none committed for %s", format_ns((double)none_ns).text);
	fputs(".\n", out);
}

static void write_vitals(FILE *out, const struct activity *activity, const struct vitals *vitals)
{
	uint64_t write_ns = activity->tallies[TALLY_CHECKPOINT_WRITE_NS];
	uint64_t sync_ns = activity->tallies[TALLY_CHECKPOINT_SYNC_NS];
	struct sheet sheet;

	add_commits(sheet_open(&sheet), activity, vitals);
	if (write_ns || sync_ns)
		fprintf(sheet.out, "Checkpoints wrote for %s and synced for %s.\n",
			format_ns((double)write_ns).text, format_ns((double)sync_ns).text);
	if (vitals && vitals->autovacuum_ns)
		fprintf(sheet.out, "Autovacuum ran for %s.\n",
			format_ns((double)vitals->autovacuum_ns).text);
	if (vitals && vitals->cpu_ns)
		fprintf(sheet.out, "The host's CPUs were %s busy.\n",
			format_share(share_of(vitals->cpu_busy_ns, vitals->cpu_ns)).text);
	write_joined(out, &sheet);
}

void write_heading(FILE *out, const struct snapshot *snapshot, const struct vitals *vitals)
{
	const struct conditions *conditions = &snapshot->conditions;

	write_wrapped(out, 0, "PostgreSQL %s, pid %s: %s from %s, %s of backend time",
		      conditions->version, format_pid(conditions->pid, conditions->inner_pid).text,
		      format_ns((double)snapshot->length_ns).text,
		      format_instant(snapshot->start_ns).text,
		      format_ns((double)snapshot->backend_ns).text);
	write_wrapped(out, 0, "%s", gaps_describe(&snapshot->gaps).text);
	if (snapshot->crash_restarts)
		fprintf(out,
			"The server restarted after a crash (%" PRIu64
			" in all), and the trace followed it.\n",
			snapshot->crash_restarts);
	if (snapshot->server_exited)
		fputs("The server exited. This is what was gathered until then.\n", out);
	write_vitals(out, &snapshot->activity, vitals);
}

/* One line, of any length. */
static void add_losses(FILE *out, const struct snapshot *snapshot)
{
	bool lost = false;

	for (int i = 0; i < LOST_COUNT; i++) {
		if (!snapshot->lost[i])
			continue;
		fprintf(out, "%s %s (%s)",
			lost ? "," : "Lost:", format_count((double)snapshot->lost[i]).text,
			loss_names[i]);
		lost = true;
	}
	fputs(lost ? ".\n" : "No events were lost.\n", out);
}

void write_gaps_and_cost(FILE *out, const struct snapshot *snapshot)
{
	struct conditions conditions;
	struct sheet sheet;

	conditions_with_drops(snapshot, &conditions);
	for (size_t i = 0; i < conditions.unavailable_count; i++)
		write_wrapped(out, 0, "n/a: %s: %s", conditions.unavailable[i].what,
			      conditions.unavailable[i].reason);
	add_losses(sheet_open(&sheet), snapshot);
	write_joined(out, &sheet);
	write_overhead(out, snapshot);
}

static void add_counting(FILE *out, const struct conditions *conditions)
{
	fputs(conditions->waits == WAITS_EXACT
		      ? "LWLock waits include those that never left the CPU.\n"
		      : "LWLock waits are those that left the CPU; --waits exact counts the rest too.\n",
	      out);
}

void write_notes(FILE *out, const struct snapshot *snapshot)
{
	static const char *const columns[COUNTER_COUNT] = { "CYCLES", "STALLED", "EVENT" };
	const struct conditions *conditions = &snapshot->conditions;

	write_wrapped(
		out, 0,
		"~ estimate   > lower bound   < under the probes' floor (%s)   * overlaps hot probes",
		format_ns(conditions->floor_ns ? (double)conditions->floor_ns : NAN).text);
	add_counting(out, conditions);
	if (conditions->hot == HOT_SAMPLED && snapshot->hot_windows)
		write_wrapped(out, 0, "Calls are estimated from %" PRIu64 " sampling windows.",
			      snapshot->hot_windows);
	if (!conditions->counters[COUNTER_CYCLES].name[0] && conditions->tsc_per_ns > 0)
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
	write_gaps_and_cost(out, snapshot);
}

/* Names as many of the things that were not measured as fit on one line. */
static void write_unavailable(FILE *out, const struct snapshot *snapshot)
{
	const int longest_ending = sizeof("; 99 more") - 1;
	struct conditions conditions;
	int used = 0;
	size_t named;

	conditions_with_drops(snapshot, &conditions);
	if (!conditions.unavailable_count)
		return;
	used = fprintf(out, "Not measured, or only in part: ");
	for (named = 0; named < conditions.unavailable_count; named++) {
		const char *what = conditions.unavailable[named].what;
		int ending = named + 1 < conditions.unavailable_count ? longest_ending : 0;

		if (used + (int)strlen("; ") + (int)strlen(what) + ending > text_columns())
			break;
		used += fprintf(out, "%s%s", named ? "; " : "", what);
	}
	if (named < conditions.unavailable_count)
		fprintf(out, named ? "; %zu more" : "%zu in all",
			conditions.unavailable_count - named);
	fputc('\n', out);
}

void write_notes_brief(FILE *out, const struct snapshot *snapshot)
{
	struct sheet sheet;

	write_unavailable(out, snapshot);
	add_losses(sheet_open(&sheet), snapshot);
	if (snapshot->overhead.base_ns)
		fprintf(sheet.out, "Tracing cost ~%s.\n",
			format_overhead(overhead_share(&snapshot->overhead)).text);
	add_counting(sheet.out, &snapshot->conditions);
	fputs("~ marks an estimate. --verbose has the rest.\n", sheet.out);
	write_joined(out, &sheet);
}
