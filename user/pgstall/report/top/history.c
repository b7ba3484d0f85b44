// SPDX-License-Identifier: MIT
/* Keeps each interval's active sessions, and draws them as stacked columns of characters. */
#include "pgstall/report/top/history.h"

#include <math.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/report/describe.h"

#define AXIS_COLUMNS 7
#define CLOCK_COLUMNS 8
#define LEGEND_LINES 2

/* These differ without colour. The waits that get none are drawn as REST. */
static const char symbols[] = "#o+x=%";
#define SYMBOL_COUNT (sizeof(symbols) - 1)
#define REST '.'
#define BREAK '|'

struct chart {
	const struct history *history;
	size_t first, count;	     /* of the history's columns */
	struct history_part *legend; /* with the sum over the columns, the greatest first */
	size_t legend_count;
	double ceiling;
};

static struct history_column *column_append(struct history *history, uint64_t end_ns)
{
	struct history_column *column = &history->columns[history->count++ % HISTORY_COLUMNS];

	*column = (struct history_column){ .end_ns = end_ns };
	return column;
}

void history_add(struct history *history, const struct snapshot *snapshot)
{
	const struct history_column *last =
		&history->columns[(history->count - 1) % HISTORY_COLUMNS];
	struct history_column *column;
	struct active_wait *waits;
	size_t count;

	if (!snapshot->conditions.has_sessions || !snapshot->length_ns)
		return;
	if (history->count && snapshot->start_ns > last->end_ns + snapshot->length_ns / 2)
		column_append(history, snapshot->start_ns)->is_break = true;
	column = column_append(history, snapshot->start_ns + snapshot->length_ns);
	waits = active_waits(snapshot, &count);
	for (size_t i = 0; i < count; i++) {
		double sessions = average_over(snapshot, (double)waits[i].ns);

		column->sessions += sessions;
		if (i < HISTORY_WAITS)
			column->parts[i] = (struct history_part){ waits[i].wait, sessions };
	}
	free(waits);
}

static const struct history_column *column_at(const struct chart *chart, size_t index)
{
	return &chart->history->columns[(chart->first + index) % HISTORY_COLUMNS];
}

/* Returns `count` if no part has that wait. */
static size_t part_find(const struct history_part *parts, size_t count,
			const struct wait_event_name *wait)
{
	size_t i = 0;

	while (i < count && memcmp(&parts[i].wait, wait, sizeof(*wait)) != 0)
		i++;
	return i;
}

static int part_rank(const void *first, const void *second)
{
	const struct history_part *a = first, *b = second;

	return DESCENDING(a->sessions, b->sessions) ?: memcmp(&a->wait, &b->wait, sizeof(a->wait));
}

static void chart_survey(struct chart *chart)
{
	for (size_t i = 0; i < chart->count; i++) {
		const struct history_column *column = column_at(chart, i);

		chart->ceiling = fmax(chart->ceiling, column->sessions);
		for (int n = 0; n < HISTORY_WAITS && column->parts[n].sessions > 0; n++) {
			const struct history_part *part = &column->parts[n];
			size_t found = part_find(chart->legend, chart->legend_count, &part->wait);

			if (chart->legend && found < chart->legend_count)
				chart->legend[found].sessions += part->sessions;
			else
				*ARRAY_APPEND(chart->legend, chart->legend_count) = *part;
		}
	}
	chart->ceiling = fmax(round(chart->ceiling), 1);
	if (chart->legend_count)
		qsort(chart->legend, chart->legend_count, sizeof(*chart->legend), part_rank);
}

/* What a column shows at that number of sessions. Its waits are stacked in the legend's order. */
static char symbol_at(const struct chart *chart, const struct history_column *column, double height)
{
	double stacked = 0;

	if (column->is_break)
		return BREAK;
	for (size_t i = 0; i < chart->legend_count; i++) {
		size_t found = part_find(column->parts, HISTORY_WAITS, &chart->legend[i].wait);

		stacked += found < HISTORY_WAITS ? column->parts[found].sessions : 0;
		if (stacked >= height)
			return symbols[i];
	}
	return column->sessions >= height ? REST : ' ';
}

/* Keeps only the waits that have a symbol, and whose names fit. The caller frees the text. */
static char *legend_make(struct chart *chart, int columns)
{
	int used = 0, line = 1;
	char *text = NULL;
	size_t size, named;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		out_of_memory();
	used = fprintf(out, "%c others", REST);
	for (named = 0; named < MIN(chart->legend_count, SYMBOL_COUNT); named++) {
		struct label entry = label_of("%c %s", symbols[named],
					      wait_label(&chart->legend[named].wait).text);
		bool wraps = used + 2 + (int)strlen(entry.text) > columns;

		if (wraps && line++ == LEGEND_LINES)
			break;
		used = (wraps ? -1 : used) + fprintf(out, "%s%s", wraps ? "\n" : "  ", entry.text);
	}
	chart->legend_count = named;
	if (fclose(out))
		out_of_memory();
	return text;
}

static void write_axis(FILE *out, const struct chart *chart)
{
	int between = (int)chart->count - CLOCK_COLUMNS;

	fprintf(out, "%*s%s", AXIS_COLUMNS, "", format_clock(column_at(chart, 0)->end_ns).text);
	if (between > CLOCK_COLUMNS)
		fprintf(out, "%*s", between,
			format_clock(column_at(chart, chart->count - 1)->end_ns).text);
	fputc('\n', out);
}

void history_write(FILE *out, const struct history *history, int columns, int lines)
{
	size_t room = MIN(MAX(columns - AXIS_COLUMNS, 1), HISTORY_COLUMNS);
	struct chart chart = { .history = history, .count = MIN(history->count, room) };
	int rows = MAX(lines - 1 - LEGEND_LINES, 1);
	char *legend;

	if (!history->count) {
		fputs("n/a: sessions are not being sampled; v says why.\n", out);
		return;
	}
	chart.first = history->count - chart.count;
	chart_survey(&chart);
	legend = legend_make(&chart, columns);
	for (int row = rows; row > 0; row--) {
		bool labelled = row == rows || row == (rows + 1) / 2;

		fprintf(out, "%*s |", AXIS_COLUMNS - 2,
			labelled ? format_average(chart.ceiling * row / rows).text : "");
		for (size_t i = 0; i < chart.count; i++)
			fputc(symbol_at(&chart, column_at(&chart, i),
					chart.ceiling * (row - 0.5) / rows),
			      out);
		fputc('\n', out);
	}
	write_axis(out, &chart);
	fprintf(out, "%s\n", legend);
	free(legend);
	free(chart.legend);
}
