// SPDX-License-Identifier: MIT
/* Draws each panel. On their common axis, every client count has a column of equal width. */
#include "pgstall/report/sweep/chart.h"

#include <math.h>
#include <stddef.h>

#include "base/text.h"
#include "base/util.h"
#include "pgstall/report/sweep/words.h"

#define LEFT 60
#define TOP 46
#define PLOT_WIDTH 370
#define PLOT_HEIGHT 160
#define BOTTOM (TOP + PLOT_HEIGHT)
#define GRID_LINES 4
#define MOST_AXIS_LABELS 8

#define LEGEND_TOP (BOTTOM + 54)
#define LINE_HEIGHT 18
#define LEGEND_BYTES 24 /* of one entry, so that two fit on a line */
#define LETTER_WIDTH 7

#define EARLIER_COLOUR "#8a94a0"
#define LATEST_COLOUR "#2a6fdb"
#define COLLAPSE_COLOUR "#d55e00"

const char chart_style[] =
	":root{--paper:#fff;--ink:#1d2125;--faint:#5c6570;--rule:#8884}"
	"@media(prefers-color-scheme:dark){:root{--paper:#16181d;--ink:#dde1e6;--faint:#9aa3ad}}"
	"svg{font:13px sans-serif}text{fill:var(--ink,#1d2125)}.faint{fill:var(--faint,#5c6570)}";

/* As on a recording's page. */
static const char *const part_colours[PART_COUNT] = {
	[PART_CPU] = "#2f9e5b",		[PART_RUNQUEUE] = "#9bcf7a", [PART_LOCKS] = "#e8862a",
	[PART_HEAVYWEIGHT] = "#d6453d", [PART_IO] = "#2a6fdb",	     [PART_CLIENT] = "#8a94a0",
	[PART_OTHER] = "#8b5cf6",
};

static const char *const lock_colours[SWEEP_TOP_LOCKS] = { "#e8862a", "#0072b2", "#009e73",
							   "#cc79a7", "#56b4e9" };

struct panel {
	FILE *out;
	const struct overlay *overlay;
	double ceiling;
	struct cell (*format)(double);
	int legend_x, legend_line;
};

/* One figure of one sweep, by column. */
struct series {
	const char *name, *colour;
	bool is_earlier;
	double values[OVERLAY_CURVES * SWEEP_POINTS];
};

void markup_write(FILE *out, const char *text)
{
	for (; *text; text++) {
		/* U+FFFE and U+FFFF are valid UTF-8, but XML has no way to write them. */
		if (!strncmp(text, "\xef\xbf\xbe", 3) || !strncmp(text, "\xef\xbf\xbf", 3)) {
			fputc('?', out);
			text += 2;
		} else if (strchr("<>&\"'", *text)) {
			fprintf(out, "&#%d;", *text);
		} else {
			fputc(*text, out);
		}
	}
}

static double column_width(const struct panel *panel)
{
	return (double)PLOT_WIDTH / (double)panel->overlay->column_count;
}

static double x_of(const struct panel *panel, size_t column)
{
	return LEFT + ((double)column + 0.5) * column_width(panel);
}

static double y_of(const struct panel *panel, double value)
{
	return BOTTOM - PLOT_HEIGHT * value / panel->ceiling;
}

static const struct curve_point *point_at(const struct overlay *overlay, size_t curve,
					  size_t column)
{
	return curve_point_at(overlay->curves[curve], overlay->clients[column]);
}

static const char *curve_colour(const struct overlay *overlay, size_t curve)
{
	return curve + 1 < overlay->curve_count ? EARLIER_COLOUR : LATEST_COLOUR;
}

/* The least ceiling at or above `most` that puts the grid lines on round numbers. */
static double ceiling_for(double most)
{
	static const double steps[] = { 1, 1.5, 2, 2.5, 3, 4, 5, 7.5, 10 };
	double step = fmax(most / GRID_LINES, 1), power = pow(10, floor(log10(step)));
	size_t i = 0;

	while (i + 1 < ARRAY_SIZE(steps) && steps[i] * power < step)
		i++;
	return steps[i] * power * GRID_LINES;
}

static void axes_draw(struct panel *panel, double ceiling, struct cell (*format)(double))
{
	const struct overlay *overlay = panel->overlay;
	size_t stride = howmany(overlay->column_count, MOST_AXIS_LABELS);

	panel->ceiling = ceiling;
	panel->format = format;
	for (int line = 0; line <= GRID_LINES; line++) {
		double value = ceiling * line / GRID_LINES, y = y_of(panel, value);

		fprintf(panel->out,
			"<path d='M%d %.1fh%d' stroke='#888' stroke-opacity='0.3'/>"
			"<text class='faint tick' x='%d' y='%.1f' text-anchor='end'>%s</text>\n",
			LEFT, y, PLOT_WIDTH, LEFT - 6, y + 4, line ? format(value).text : "0");
	}
	for (size_t i = 0; i < overlay->column_count; i += stride)
		fprintf(panel->out, "<text x='%.1f' y='%d' text-anchor='middle'>%d</text>\n",
			x_of(panel, i), BOTTOM + 20, overlay->clients[i]);
	fprintf(panel->out,
		"<text class='faint' x='%d' y='%d' text-anchor='middle'>clients</text>\n",
		LEFT + PLOT_WIDTH / 2, BOTTOM + 36);
}

/* An entry without a colour is a remark. Text cannot be measured here, so its width is a guess. */
static void legend_add(struct panel *panel, const char *colour, const char *text)
{
	char cut[2 * LEGEND_BYTES];
	int width, y;

	text_clean(cut, colour ? LEGEND_BYTES + 1 : sizeof(cut), text, strlen(text));
	width = (int)strlen(cut) * LETTER_WIDTH + 34;
	if (panel->legend_x + width > PANEL_WIDTH) {
		panel->legend_x = 0;
		panel->legend_line++;
	}
	y = LEGEND_TOP + panel->legend_line * LINE_HEIGHT;
	if (colour)
		fprintf(panel->out, "<rect x='%d' y='%d' width='10' height='10' fill='%s'/>",
			panel->legend_x, y - 10, colour);
	fprintf(panel->out, "<text%s x='%d' y='%d'>", colour ? "" : " class='faint'",
		panel->legend_x + (colour ? 14 : 0), y);
	markup_write(panel->out, cut);
	fprintf(panel->out, "%s</text>\n", strlen(cut) < strlen(text) ? ".." : "");
	panel->legend_x += width;
}

/* With two sweeps, says which mark is the earlier one's. */
static void legend_add_earlier(struct panel *panel, const char *mark)
{
	struct prose remark = { "" };

	prose_add(&remark, "%s: %s", mark, panel->overlay->curves[0]->label);
	if (panel->overlay->curve_count > 1)
		legend_add(panel, NULL, remark.text);
}

static void dot_draw(const struct panel *panel, size_t column, double value, double radius,
		     const char *colour, const char *role)
{
	if (!isnan(value))
		fprintf(panel->out, "<circle class='%s' cx='%.1f' cy='%.1f' r='%g' fill='%s'/>\n",
			role, x_of(panel, column), y_of(panel, value), radius, colour);
}

static void series_draw(const struct panel *panel, const struct series *series)
{
	size_t columns = panel->overlay->column_count;

	fprintf(panel->out, "<polyline fill='none' stroke='%s' stroke-width='2'%s points='",
		series->colour, series->is_earlier ? " stroke-dasharray='5 3'" : "");
	for (size_t i = 0; i < columns; i++)
		if (!isnan(series->values[i]))
			fprintf(panel->out, "%.1f,%.1f ", x_of(panel, i),
				y_of(panel, series->values[i]));
	fputs("'/>\n", panel->out);
	for (size_t i = 0; i < columns; i++)
		dot_draw(panel, i, series->values[i], 3.5, series->colour, "median");
}

/* Takes the double at `offset` in each point of a sweep. Returns the largest. */
static double series_fill(struct series *series, const struct overlay *overlay, size_t curve,
			  size_t offset)
{
	double most = 0;

	series->colour = curve_colour(overlay, curve);
	series->is_earlier = curve + 1 < overlay->curve_count;
	for (size_t i = 0; i < overlay->column_count; i++) {
		const struct curve_point *point = point_at(overlay, curve, i);

		series->values[i] = NAN;
		if (point)
			memcpy(&series->values[i], (const char *)point + offset, sizeof(double));
		most = fmax(most, series->values[i]);
	}
	return most;
}

/* Draws the axes and a line for each sweep. The scale also has room for the figure at `highest`. */
static void medians_draw(struct panel *panel, size_t offset, size_t highest,
			 struct cell (*format)(double))
{
	const struct overlay *overlay = panel->overlay;
	struct series series[OVERLAY_CURVES] = { 0 };
	double most = 0;

	for (size_t i = 0; i < overlay->curve_count; i++) {
		most = fmax(most, series_fill(&series[i], overlay, i, highest));
		most = fmax(most, series_fill(&series[i], overlay, i, offset));
	}
	axes_draw(panel, ceiling_for(most), format);
	for (size_t i = 0; i < overlay->curve_count; i++) {
		series_draw(panel, &series[i]);
		legend_add(panel, series[i].colour,
			   overlay->curve_count > 1 ? overlay->curves[i]->label : "Median");
	}
}

/* Two knees may be close, so their words face away from each other. */
static void knee_draw(const struct panel *panel, size_t curve, size_t column)
{
	const struct overlay *overlay = panel->overlay;
	const struct curve_point *other =
		overlay->curve_count > 1 ? overlay->curves[!curve]->knee : NULL;
	const char *colour = curve_colour(overlay, curve);
	int clients = overlay->clients[column];
	bool left = other && (clients == other->clients ? !curve : clients < other->clients);
	double x = x_of(panel, column);

	fprintf(panel->out,
		"<path class='knee' d='M%.1f %dV%d' stroke='%s' stroke-dasharray='2 3'/>"
		"<text x='%.1f' y='%d' text-anchor='%s' style='fill:%s'>knee</text>\n",
		x, TOP - 18, BOTTOM, colour, x + (left ? -4 : 4), TOP - 7, left ? "end" : "start",
		colour);
}

static void throughput_draw(struct panel *panel)
{
	const struct overlay *overlay = panel->overlay;
	bool any_collapsed = false;

	medians_draw(panel, offsetof(struct curve_point, tps),
		     offsetof(struct curve_point, most_tps), format_count);
	for (size_t curve = 0; curve < overlay->curve_count; curve++) {
		for (size_t i = 0; i < overlay->column_count; i++) {
			const struct curve_point *point = point_at(overlay, curve, i);

			if (point && point == overlay->curves[curve]->knee)
				knee_draw(panel, curve, i);
			for (size_t run = 0; point && run < point->run_count; run++) {
				bool collapsed = point->runs[run].collapsed;

				dot_draw(panel, i, point->runs[run].tps, collapsed ? 5 : 2,
					 collapsed ? COLLAPSE_COLOUR : curve_colour(overlay, curve),
					 "run");
				any_collapsed |= collapsed;
			}
		}
	}
	if (any_collapsed)
		legend_add(panel, COLLAPSE_COLOUR, "A run that collapsed");
	legend_add(panel, NULL, "Small dots are runs");
}

static void bar_draw(const struct panel *panel, const struct curve_point *point, double x,
		     double width)
{
	double below = 0;

	for (int part = 0; part < PART_COUNT; part++) {
		if (!(point->shares[part] > 0))
			continue;
		below += point->shares[part];
		fprintf(panel->out,
			"<rect class='%s' x='%.1f' y='%.2f' width='%.1f' height='%.2f' fill='%s'/>\n",
			time_part_names[part], x, y_of(panel, below), width,
			PLOT_HEIGHT * point->shares[part], part_colours[part]);
	}
}

static void time_draw(struct panel *panel)
{
	const struct overlay *overlay = panel->overlay;
	double whole = fmin(0.76 * column_width(panel), 64);
	double each = whole / (double)overlay->curve_count;

	axes_draw(panel, 1, format_share);
	for (size_t curve = 0; curve < overlay->curve_count; curve++) {
		for (size_t i = 0; i < overlay->column_count; i++) {
			const struct curve_point *point = point_at(overlay, curve, i);
			double x = x_of(panel, i) - whole / 2 + (double)curve * each;

			if (point)
				bar_draw(panel, point, x, 0.94 * each);
		}
	}
	for (int part = 0; part < PART_COUNT; part++)
		if (part_words[part])
			legend_add(panel, part_colours[part], part_words[part]);
	legend_add_earlier(panel, "Left bars");
}

static void cpu_draw(struct panel *panel)
{
	size_t offset = offsetof(struct curve_point, cpu_ns);

	medians_draw(panel, offset, offset, format_ns);
}

static bool has_heavyweight_limit(const struct curve *curve)
{
	for_each_point(point, curve)
		if (point->bottleneck == BOTTLENECK_HEAVYWEIGHT)
			return true;
	return false;
}

struct lock_lines {
	struct series series[OVERLAY_CURVES * (SWEEP_TOP_LOCKS + 1)];
	size_t count, colours;
	double most;
};

/* A lock has one colour in both sweeps. Locks for which no colour is left are not drawn. */
static void lock_line_add(struct lock_lines *lines, const struct overlay *overlay, size_t curve,
			  const char *name, const char *colour, size_t offset)
{
	struct series *series = &lines->series[lines->count];

	for (const struct series *other = lines->series; other < series; other++)
		if (!strcmp(other->name, name))
			colour = other->colour;
	if (!colour && lines->colours == ARRAY_SIZE(lock_colours))
		return;
	lines->most = fmax(lines->most, series_fill(series, overlay, curve, offset));
	series->name = name;
	series->colour = colour ?: lock_colours[lines->colours++];
	lines->count++;
}

static void locks_draw(struct panel *panel)
{
	const struct overlay *overlay = panel->overlay;
	bool heavyweight = has_heavyweight_limit(overlay->curves[0]) ||
			   has_heavyweight_limit(overlay_latest(overlay));
	struct lock_lines lines = { 0 };

	for (size_t i = 0; i < overlay->curve_count; i++) {
		const struct curve *curve = overlay->curves[i];

		if (heavyweight)
			lock_line_add(&lines, overlay, i, part_words[PART_HEAVYWEIGHT],
				      part_colours[PART_HEAVYWEIGHT],
				      offsetof(struct curve_point, heavyweight_ns));
		for (size_t lock = 0; lock < curve->listed_count; lock++)
			if (overlay_blames(overlay, &curve->locks[lock]))
				lock_line_add(&lines, overlay, i, curve->locks[lock].label, NULL,
					      offsetof(struct curve_point, wait_ns) +
						      curve->locks[lock].index * sizeof(double));
	}
	if (!lines.count) {
		fprintf(panel->out, "<text class='faint' y='%d'>%s</text>\n", TOP,
			overlay_latest(overlay)->has_verdicts ? "No lock is the limit at any count."
							      : "n/a");
		return;
	}
	axes_draw(panel, ceiling_for(lines.most), format_ns);
	for (size_t i = 0; i < lines.count; i++) {
		size_t first = 0;

		series_draw(panel, &lines.series[i]);
		while (lines.series[first].colour != lines.series[i].colour)
			first++;
		if (first == i)
			legend_add(panel, lines.series[i].colour, lines.series[i].name);
	}
	legend_add_earlier(panel, "Dashed");
}

/* Each column is a target for the pointer, which tells its throughput and its reason. */
static void columns_draw(const struct panel *panel, bool links)
{
	const struct overlay *overlay = panel->overlay;
	FILE *out = panel->out;

	for (size_t i = 0; i < overlay->column_count; i++) {
		int clients = overlay->clients[i];

		if (links)
			fprintf(out, "<a href='#clients-%d'>", clients);
		fprintf(out,
			"<rect class='column' x='%.1f' y='%d' width='%.1f' height='%d' fill='#888' "
			"fill-opacity='0'><title>%d client%s",
			x_of(panel, i) - column_width(panel) / 2, TOP, column_width(panel),
			PLOT_HEIGHT + 24, clients, plural(clients));
		for (size_t curve = 0; curve < overlay->curve_count; curve++) {
			const struct curve_point *point = point_at(overlay, curve, i);
			const char *label = overlay->curves[curve]->label;
			struct prose line = { "" };

			if (!point)
				continue;
			prose_add(&line, "%s%s%s tps. %s", label, label[0] ? ": " : "",
				  format_count(point->tps).text, point->summary);
			fputc('\n', out);
			markup_write(out, line.text);
		}
		fprintf(out, "</title></rect>%s\n", links ? "</a>" : "");
	}
}

void panel_write(FILE *out, const struct overlay *overlay, enum panel_kind kind, bool links)
{
	static const struct {
		const char *id, *title;
		void (*draw)(struct panel *panel);
	} panels[PANEL_COUNT] = {
		[PANEL_THROUGHPUT] = { "throughput", "Transactions a second", throughput_draw },
		[PANEL_TIME] = { "time", "Where the backends' time goes", time_draw },
		[PANEL_CPU] = { "cpu", "Backend CPU time for each transaction", cpu_draw },
		[PANEL_LOCKS] = { "locks", "Lock waits for each transaction", locks_draw },
	};
	struct panel panel = { .out = out, .overlay = overlay };

	fprintf(out, "<g id='%s'><text y='18' font-weight='bold'>%s</text>\n", panels[kind].id,
		panels[kind].title);
	panels[kind].draw(&panel);
	if (panel.format)
		columns_draw(&panel, links);
	fputs("</g>\n", out);
}
