// SPDX-License-Identifier: MIT
/* Shows only the rows that enough samples stand behind. */
#include "pgstall/report/text_profile.h"

#include "base/alloc.h"
#include "base/units.h"
#include "pgstall/model/figures.h"
#include "pgstall/report/describe.h"

#define NAME_COLUMNS 40
#define FILE_COLUMNS 18
#define LOCK_COLUMNS 30
#define FUNCTIONS_COLUMNS 44

#define FUNCTION_FORMAT " %8s %6s %7s %7s %7s\n"
#define HOLD_FORMAT " %7s %6s %7s  "

/* With fewer, a figure could easily be wrong by half. */
#define FEWEST_SAMPLES 5
#define SHORTEST_OFF_CPU_NS 1e6

#define FUNCTIONS_NAMED 2

static struct cell estimate(struct cell cell)
{
	return format_marked("~", cell);
}

static void write_function(FILE *out, const struct snapshot *snapshot,
			   const struct profile_row *row, double all_ns)
{
	struct cost_figures cost;

	sampled_figures(snapshot, &row->own, &cost);
	write_fitted(out, row->key.function, NAME_COLUMNS);
	fputc(' ', out);
	write_fitted(out, row->key.file, FILE_COLUMNS);
	fprintf(out, FUNCTION_FORMAT, estimate(format_ns(cost.ns)).text,
		format_share(cost.ns / all_ns).text,
		estimate(format_count(cost.counters[COUNTER_CYCLES])).text,
		estimate(format_count(cost.counters[COUNTER_STALLED])).text,
		estimate(format_count(cost.counters[COUNTER_EVENT])).text);
}

void write_profile(FILE *out, const struct snapshot *snapshot, size_t top)
{
	struct sampled total = profile_total(snapshot);
	const struct profile_row *row;
	char heading[NAME_COLUMNS + 1];
	size_t shown = 0;

	snprintf(heading, sizeof(heading), "FUNCTION (of %.6s samples)",
		 format_count((double)total.samples).text);
	for_each_row(row, snapshot->profile) {
		if (shown == top || row->own.samples < FEWEST_SAMPLES ||
		    !strcmp(row->key.function, OTHERS))
			continue;
		if (!shown++)
			fprintf(out, "\n%-*s %-*s" FUNCTION_FORMAT, NAME_COLUMNS, heading,
				FILE_COLUMNS, "FILE", "CPU TIME", "CPU%", "CYCLES", "STALLED",
				"EVENT");
		write_function(out, snapshot, row, total.usage.ns);
	}
}

/* The functions' shares are of the whole hold time, as is that of the time off a CPU. */
static void write_hold(FILE *out, const struct snapshot *snapshot, const struct lock_row *row)
{
	char functions[FUNCTIONS_NAMED * (NAME_SIZE + sizeof(struct cell))] = "";
	struct lock_figures figures;
	size_t length = 0;

	lock_figures(snapshot, row, &figures);
	for (size_t i = 0; i < row->function_count && i < FUNCTIONS_NAMED; i++) {
		const struct held_function *function = &row->functions[i];

		if (row->held_on_cpu.samples < FEWEST_SAMPLES || !strcmp(function->name, OTHERS) ||
		    length + strlen(function->name) + strlen(",  100%") >
			    FUNCTIONS_COLUMNS * (2 - i))
			break;
		length += snprintf(functions + length, sizeof(functions) - length, "%s%s %s",
				   i ? ", " : "", function->name,
				   format_share((double)function->cpu_ns / figures.held_ns).text);
	}
	write_fitted(out, lock_label(&row->key).text, LOCK_COLUMNS);
	fprintf(out, HOLD_FORMAT "%s\n", estimate(format_ns(figures.held_ns)).text,
		format_share(figures.held_ns / (double)snapshot->length_ns).text,
		format_share(figures.held_off_cpu_ns / figures.held_ns).text,
		length ? functions : "n/a");
	if (row->key.page.relfilenode)
		write_wrapped(out, 2, "%s", page_label(snapshot, &row->key.page).text);
}

static int by_hold_time(const void *first, const void *second)
{
	const struct lock_row *const *a = first, *const *b = second;

	return DESCENDING(lock_held_ns(*a), lock_held_ns(*b))
		       ?: memcmp(&(*a)->key, &(*b)->key, sizeof((*a)->key));
}

void write_holds(FILE *out, const struct snapshot *snapshot, size_t top)
{
	const struct lock_row **rows, *row;
	size_t count = 0;

	if (!snapshot->conditions.has_profile)
		return;
	rows = xcalloc(HASH_COUNT(snapshot->locks), sizeof(void *));
	for_each_row(row, snapshot->locks)
		if (row->held_on_cpu.samples >= FEWEST_SAMPLES ||
		    (double)row->held_off_cpu_ns >= SHORTEST_OFF_CPU_NS)
			rows[count++] = row;
	qsort(rows, count, sizeof(void *), by_hold_time);
	if (count)
		fprintf(out, "\n%-*s" HOLD_FORMAT "%s\n", LOCK_COLUMNS, "HELD LONGEST", "HELD",
			"HELD%", "OFF CPU", "WHILE RUNNING");
	for (size_t i = 0; i < count && i < top; i++)
		write_hold(out, snapshot, rows[i]);
	write_omitted(out, count, top);
	free(rows);
}
