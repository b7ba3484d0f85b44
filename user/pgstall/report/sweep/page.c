// SPDX-License-Identifier: MIT
/* A sweep as a page: the picture's panels, laid out for any screen, and each count's verdict. */
#include "base/util.h"
#include "pgstall/report/sweep/chart.h"
#include "pgstall/report/sweep/words.h"

/* A letter such as T reaches a little to the left of where its text starts. */
#define OVERHANG 3

static const char head[] = "<!DOCTYPE html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
			   "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
			   "<meta name='color-scheme' content='light dark'>\n"
			   "<meta http-equiv='Content-Security-Policy' "
			   "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n";

static const char style[] =
	"body{max-width:1100px;margin:auto;padding:0 16px 32px;font:15px/1.45 sans-serif;"
	"background:var(--paper);color:var(--ink);overflow-wrap:anywhere}"
	"h1{font-size:1.4em;margin-bottom:.3em}h2{font-size:1.1em;margin:0}p{margin:.4em 0}"
	".muted,dt{color:var(--faint)}"
	"#panels{display:grid;gap:8px 32px;margin-top:16px;"
	"grid-template-columns:repeat(auto-fit,minmax(min(100%,380px),1fr))}"
	"a:hover .column,a:focus .column{fill-opacity:.15}"
	".count{border-top:1px solid var(--rule);padding:12px 8px}.count:target{background:var(--rule)}"
	".sweeps{display:grid;gap:0 32px;"
	"grid-template-columns:repeat(auto-fit,minmax(min(100%,380px),1fr))}"
	"dl{display:flex;flex-wrap:wrap;gap:2px 18px;margin:.5em 0;font-size:.85em}dd{margin:0}";

/* Writes nothing for an empty text. `label` may be empty. */
static void paragraph_write(FILE *out, const char *class, const char *label, const char *text)
{
	if (!text[0])
		return;
	fprintf(out, "<p class='%s'>", class);
	if (label[0]) {
		fputs("<b>", out);
		markup_write(out, label);
		fputs(":</b> ", out);
	}
	markup_write(out, text);
	fputs("</p>\n", out);
}

static void figure_write(FILE *out, const char *name, struct cell value)
{
	fputs("<div><dt>", out);
	markup_write(out, name);
	fprintf(out, "</dt><dd>%s</dd></div>", value.text);
}

static void figures_write(FILE *out, const struct overlay *overlay, const struct curve *curve,
			  const struct curve_point *point)
{
	fputs("<dl>", out);
	figure_write(out, "tps", format_count(point->tps));
	figure_write(out, "Least", format_count(point->least_tps));
	figure_write(out, "Most", format_count(point->most_tps));
	figure_write(out, "CPU a transaction", format_ns(point->cpu_ns));
	for (size_t i = 0; i < curve->listed_count; i++)
		if (overlay_blames(overlay, &curve->locks[i]))
			figure_write(out, curve->locks[i].label,
				     format_ns(point->wait_ns[curve->locks[i].index]));
	fputs("</dl>\n<dl>", out);
	for (int part = 0; part < PART_COUNT; part++)
		if (part_words[part])
			figure_write(out, part_words[part], part_share(point, part));
	fputs("</dl>\n", out);
}

static void point_write(FILE *out, const struct overlay *overlay, size_t index,
			const struct curve_point *point)
{
	const struct curve *curve = overlay->curves[index];
	const char *label = overlay_label(overlay, index);
	struct prose lost = { "" };
	double events = 0;

	fputs("<div>", out);
	paragraph_write(out, "summary", label, point->summary[0] ? point->summary : "No verdict.");
	figures_write(out, overlay, curve, point);
	paragraph_write(out, "muted", "Evidence", point->evidence);
	paragraph_write(out, "muted", "Where", point->object);
	if (point_is_quoted(curve, point))
		paragraph_write(out, "muted", "Next", point_advice(point).text);
	for (const struct curve_run *run = point->runs; run < point->runs + point->run_count;
	     run++) {
		if (run->collapsed)
			paragraph_write(out, "muted", "", run_collapse(point, run).text);
		events += run->lost;
	}
	if (events > 0)
		prose_add(&lost, "%.0f events", events);
	paragraph_write(out, "muted", "Lost", lost.text);
	fputs("</div>\n", out);
}

static void count_write(FILE *out, const struct overlay *overlay, int clients)
{
	struct change change;

	fprintf(out, "<section class='count' id='clients-%d'><h2>%d client%s", clients, clients,
		plural(clients));
	if (overlay_change(overlay, clients, &change))
		fprintf(out, ": %s <span class='muted'>(%s)</span>", change_percent(&change).text,
			change_certainty(&change));
	fputs("</h2>\n<div class='sweeps'>", out);
	for (size_t i = 0; i < overlay->curve_count; i++) {
		const struct curve_point *point = curve_point_at(overlay->curves[i], clients);

		if (point)
			point_write(out, overlay, i, point);
	}
	fputs("</div></section>\n", out);
}

void overlay_write_html(FILE *out, const struct overlay *overlay)
{
	fprintf(out, "%s<title>", head);
	markup_write(out, overlay_title(overlay).text);
	fprintf(out, "</title>\n<style>%s%s</style>\n<h1>", chart_style, style);
	markup_write(out, overlay_title(overlay).text);
	fputs("</h1>\n", out);
	for (size_t i = 0; i < overlay->curve_count; i++)
		paragraph_write(out, "muted", overlay_label(overlay, i),
				curve_setting(overlay->curves[i]).text);
	fputs("<section id='verdict'>", out);
	paragraph_write(out, "summary", "", overlay_conclusion(overlay).text);
	for (size_t i = 0; i < overlay->curve_count; i++)
		paragraph_write(out, "summary", overlay_label(overlay, i),
				curve_conclusion(overlay->curves[i]).text);
	fputs("</section>\n<section id='panels'>\n", out);
	for (int kind = 0; kind < PANEL_COUNT; kind++) {
		fprintf(out, "<svg viewBox='%d 0 %d %d'>", -OVERHANG, PANEL_WIDTH + OVERHANG,
			PANEL_HEIGHT);
		panel_write(out, overlay, kind, true);
		fputs("</svg>\n", out);
	}
	fputs("</section>\n", out);
	for (size_t i = 0; i < overlay->column_count; i++)
		count_write(out, overlay, overlay->clients[i]);
	fputs("</html>\n", out);
}
