// SPDX-License-Identifier: MIT
/* A sweep as text. */
#include <ctype.h>
#include <math.h>

#include "base/util.h"
#include "pgstall/report/sweep/words.h"

#define LOCK_COLUMNS 17
#define LOCKS_IN_TEXT 3
#define LABEL_COLUMNS 14

static void write_throughput(FILE *out, const struct curve *curve)
{
	size_t locks = MIN(curve->lock_count, LOCKS_IN_TEXT);

	fprintf(out,
		"PostgreSQL %s: medians, with CPU time and lock waits for each transaction\n\n",
		curve->version);
	fprintf(out, "%7s %5s %7s %7s %7s %7s %7s", "CLIENTS", "RUNS", "TPS", "LEAST", "MOST",
		"CPU", "HEAVY");
	for (size_t i = 0; i < locks; i++) {
		fputs("  ", out);
		write_fitted(out, curve->locks[i].label, LOCK_COLUMNS - 2);
	}
	fputc('\n', out);
	for_each_point(point, curve) {
		fprintf(out, "%7d %5zu %7s %7s %7s %7s %7s", point->clients, point->run_count,
			format_count(point->tps).text, format_count(point->least_tps).text,
			format_count(point->most_tps).text, format_ns(point->cpu_ns).text,
			format_ns(point->heavyweight_ns).text);
		for (size_t i = 0; i < locks; i++)
			fprintf(out, "  %-*s", LOCK_COLUMNS - 2,
				format_ns(point->wait_ns[curve->locks[i].index]).text);
		fputc('\n', out);
	}
}

static int part_columns(enum time_part part)
{
	return 2 + MAX((int)strlen(part_words[part]), 5);
}

static void write_time(FILE *out, const struct curve *curve)
{
	fputs("\nCLIENTS", out);
	for (int part = 0; part < PART_COUNT; part++) {
		struct cell heading = { "" };

		for (size_t i = 0; part_words[part] && part_words[part][i]; i++)
			heading.text[i] = (char)toupper(part_words[part][i]);
		if (part_words[part])
			fprintf(out, "%*s", part_columns(part), heading.text);
	}
	fputc('\n', out);
	for_each_point(point, curve) {
		if (!point->run_count)
			continue;
		fprintf(out, "%7d", point->clients);
		for (int part = 0; part < PART_COUNT; part++)
			if (part_words[part])
				fprintf(out, "%*s", part_columns(part),
					part_share(point, part).text);
		fputc('\n', out);
	}
}

static void write_reasons(FILE *out, const struct curve *curve)
{
	fputs("\nCLIENTS  REASON\n", out);
	for (struct stretch stretch = { 0 }; stretch_next(curve, &stretch);)
		fprintf(out, "%7s  %s\n", stretch.clients.text, point_reason(stretch.last));
}

static void write_conclusion(FILE *out, const struct curve *curve)
{
	fputc('\n', out);
	write_wrapped(out, 0, "%s", curve_scaling(curve).text);
	for_each_point(point, curve) {
		if (!point_is_quoted(curve, point))
			continue;
		write_wrapped(out, 0, "%s", point_quote(point).text);
		if (point->object[0])
			write_wrapped(out, 2, "Where: %s", point->object);
		write_wrapped(out, 2, "%s", point->evidence);
		write_wrapped(out, 2, "%s", point_advice(point).text);
	}
}

/* The first of each count stands for the others. */
static void write_collapses(FILE *out, const struct curve *curve)
{
	size_t all = 0;
	double lost = 0;

	fputc('\n', out);
	for_each_point(point, curve) {
		size_t count = 0;

		for (size_t i = 0; i < point->run_count; i++) {
			lost += fmax(point->runs[i].lost, 0);
			if (point->runs[i].collapsed && !count++)
				write_wrapped(out, 0, "%s",
					      run_collapse(point, &point->runs[i]).text);
		}
		if (count > 1)
			fprintf(out, "  So did %zu more of those %zu runs.\n", count - 1,
				point->run_count);
		all += count;
	}
	if (!all)
		fputs("No run collapsed.\n", out);
	if (lost > 0)
		fprintf(out, "Lost: %.0f events\n", lost);
}

static void write_changes(FILE *out, const struct overlay *overlay)
{
	const struct curve *before = overlay->curves[0];
	struct change change;

	fputs("\nCLIENTS", out);
	for (size_t i = 0; i < overlay->curve_count; i++) {
		fputs("  ", out);
		write_fitted(out, overlay->curves[i]->label, LABEL_COLUMNS);
	}
	fputs("  CHANGE IN TPS\n", out);
	for (size_t i = 0; i < overlay->column_count; i++)
		if (overlay_change(overlay, overlay->clients[i], &change))
			fprintf(out, "%7d  %-*s  %-*s  %6s  %s\n", overlay->clients[i],
				LABEL_COLUMNS, format_count(change.before->tps).text, LABEL_COLUMNS,
				format_count(change.after->tps).text, change_percent(&change).text,
				change_certainty(&change));
	fputc('\n', out);
	write_wrapped(out, 0, "%s: %s", before->label, curve_conclusion(before).text);
	write_wrapped(out, 0, "%s", overlay_conclusion(overlay).text);
}

void overlay_write_text(FILE *out, const struct overlay *overlay)
{
	const struct curve *curve = overlay_latest(overlay);

	write_throughput(out, curve);
	if (curve->has_verdicts) {
		write_time(out, curve);
		write_reasons(out, curve);
	}
	write_conclusion(out, curve);
	write_collapses(out, curve);
	if (overlay->curve_count > 1)
		write_changes(out, overlay);
}
