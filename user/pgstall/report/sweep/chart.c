// SPDX-License-Identifier: MIT
/* A sweep as one SVG picture: three panels over the same axis of clients. */
#include <math.h>

#include "base/units.h"
#include "base/util.h"
#include "pgstall/report/sweep/sweep.h"

#define WIDTH 860
#define LEFT 70
#define PLOT_WIDTH 540
#define PLOT_HEIGHT 160
#define PANEL_HEIGHT 230
#define TOP 36
#define MARGIN 20 /* between the plot's sides and its first and last points */
#define GRID_LINES 4
#define LINE_HEIGHT 20

/* Okabe and Ito's colours, which colour-blind readers can tell apart, on light or dark. */
static const char *const colours[SWEEP_TOP_LOCKS] = { "#0072b2", "#e69f00", "#009e73", "#cc79a7",
						      "#56b4e9" };
#define COLLAPSE_COLOUR "#d55e00"

struct panel {
	FILE *out;
	const struct sweep *sweep;
	int top;
	double ceiling;
};

static void write_escaped(FILE *out, const char *text)
{
	for (; *text; text++)
		if (strchr("<>&\"'", *text))
			fprintf(out, "&#%d;", *text);
		else
			fputc(*text, out);
}

/* Client counts are spaced by their logarithm, since they usually double. */
static double x_of(const struct sweep *sweep, const struct point *point)
{
	double first = sweep->points[0].clients,
	       last = sweep->points[sweep->point_count - 1].clients;
	double share = last > first ? log(point->clients / first) / log(last / first) : 0.5;

	return LEFT + MARGIN + share * (PLOT_WIDTH - 2 * MARGIN);
}

static double y_of(const struct panel *panel, double value)
{
	return panel->top + PLOT_HEIGHT * (1 - value / panel->ceiling);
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

static struct panel panel_draw(FILE *out, const struct sweep *sweep, int index, const char *title,
			       double most, struct cell (*format)(double))
{
	struct panel panel = { out, sweep, TOP + index * PANEL_HEIGHT, ceiling_for(most) };

	fprintf(out, "<text x='%d' y='%d' font-weight='bold'>%s</text>\n", LEFT, panel.top - 14,
		title);
	for (int line = 0; line <= GRID_LINES; line++) {
		double value = panel.ceiling * line / GRID_LINES, y = y_of(&panel, value);

		fprintf(out, "<path d='M%d %.1fh%d' stroke='#8885'/>", LEFT, y, PLOT_WIDTH);
		fprintf(out, "<text x='%d' y='%.1f' text-anchor='end'>%s</text>\n", LEFT - 8, y + 4,
			format(value).text);
	}
	for (size_t i = 0; i < sweep->point_count; i++)
		fprintf(out, "<text x='%.1f' y='%d' text-anchor='middle'>%d</text>\n",
			x_of(sweep, &sweep->points[i]), panel.top + PLOT_HEIGHT + 18,
			sweep->points[i].clients);
	fprintf(out, "<text x='%d' y='%d'>clients</text>\n", LEFT + PLOT_WIDTH + 4,
		panel.top + PLOT_HEIGHT + 18);
	return panel;
}

static void dot_draw(const struct panel *panel, const struct point *point, double value,
		     double radius, const char *colour)
{
	if (!isnan(value))
		fprintf(panel->out, "<circle cx='%.1f' cy='%.1f' r='%g' fill='%s'/>\n",
			x_of(panel->sweep, point), y_of(panel, value), radius, colour);
}

static void line_draw(const struct panel *panel, const double *values, const char *colour)
{
	const struct sweep *sweep = panel->sweep;

	fprintf(panel->out, "<polyline fill='none' stroke='%s' stroke-width='2' points='", colour);
	for (size_t i = 0; i < sweep->point_count; i++)
		if (!isnan(values[i]))
			fprintf(panel->out, "%.1f,%.1f ", x_of(sweep, &sweep->points[i]),
				y_of(panel, values[i]));
	fputs("'/>\n", panel->out);
	for (size_t i = 0; i < sweep->point_count; i++)
		dot_draw(panel, &sweep->points[i], values[i], 3.5, colour);
}

static void legend_draw(const struct panel *panel, size_t line, const char *colour,
			const char *text)
{
	int x = LEFT + PLOT_WIDTH + 20, y = panel->top + 8 + (int)line * LINE_HEIGHT;

	fprintf(panel->out, "<circle cx='%d' cy='%d' r='4' fill='%s'/><text x='%d' y='%d'>", x, y,
		colour, x + 10, y + 4);
	write_escaped(panel->out, text);
	fputs("</text>\n", panel->out);
}

static void throughput_draw(FILE *out, const struct sweep *sweep)
{
	double medians[SWEEP_POINTS] = { 0 }, most = 0;
	struct collapse collapse;
	struct panel panel;

	for (size_t i = 0; i < sweep->point_count; i++) {
		medians[i] = point_tps(&sweep->points[i]);
		for (size_t run = 0; run < sweep->points[i].run_count; run++)
			most = fmax(most, sweep->points[i].runs[run].tps);
	}
	panel = panel_draw(out, sweep, 0, "Transactions a second", most, format_count);
	line_draw(&panel, medians, colours[0]);
	for (const struct point *point = sweep->points; point < sweep->points + sweep->point_count;
	     point++) {
		for (size_t run = 0; run < point->run_count; run++) {
			bool collapsed = run_collapsed(sweep, point, &point->runs[run], &collapse);

			dot_draw(&panel, point, point->runs[run].tps, collapsed ? 5 : 2,
				 collapsed ? COLLAPSE_COLOUR : "#888");
		}
	}
	legend_draw(&panel, 0, colours[0], "median");
	legend_draw(&panel, 1, "#888", "one run");
	legend_draw(&panel, 2, COLLAPSE_COLOUR, "a run that collapsed");
}

static void cpu_draw(FILE *out, const struct sweep *sweep)
{
	double medians[SWEEP_POINTS] = { 0 }, most = 0;
	struct panel panel;

	for (size_t i = 0; i < sweep->point_count; i++) {
		medians[i] = point_cpu_ns(&sweep->points[i]);
		most = fmax(most, medians[i]);
	}
	panel = panel_draw(out, sweep, 1, "Backend CPU time for each transaction", most, format_ns);
	line_draw(&panel, medians, colours[0]);
}

static void locks_draw(FILE *out, const struct sweep *sweep)
{
	size_t locks[SWEEP_TOP_LOCKS], count = sweep_top_locks(sweep, locks);
	double medians[SWEEP_TOP_LOCKS][SWEEP_POINTS] = { 0 }, most = 0;
	struct panel panel;

	for (size_t lock = 0; lock < count; lock++) {
		for (size_t i = 0; i < sweep->point_count; i++) {
			medians[lock][i] = point_wait_ns(&sweep->points[i], locks[lock]);
			most = fmax(most, medians[lock][i]);
		}
	}
	panel = panel_draw(out, sweep, 2, "Lock waits for each transaction", most, format_ns);
	for (size_t lock = 0; lock < count; lock++) {
		line_draw(&panel, medians[lock], colours[lock]);
		legend_draw(&panel, lock, colours[lock], sweep_lock_label(sweep, locks[lock]).text);
	}
}

void sweep_write_svg(FILE *out, const struct sweep *sweep)
{
	fprintf(out,
		"<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' font-family='sans-serif' font-size='13'>\n"
		"<style>rect{fill:#fff}text{fill:#222}"
		"@media(prefers-color-scheme:dark){rect{fill:#16181d}text{fill:#ddd}}</style>\n"
		"<rect width='100%%' height='100%%'/>\n",
		WIDTH, 3 * PANEL_HEIGHT);
	throughput_draw(out, sweep);
	cpu_draw(out, sweep);
	locks_draw(out, sweep);
	fputs("</svg>\n", out);
}
