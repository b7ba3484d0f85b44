// SPDX-License-Identifier: MIT
/* A sweep as one SVG picture that explains itself, to be attached to a message. */
#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/report/sweep/chart.h"
#include "pgstall/report/sweep/words.h"

#define MARGIN 20
#define PANELS_ACROSS 2
#define WIDTH (PANELS_ACROSS * (PANEL_WIDTH + MARGIN) + MARGIN)
#define LINE_HEIGHT 19
#define REASON_LEFT 110

/* The picture's height comes first in the file, so its body is written to memory. */
struct buffer {
	FILE *out;
	char *text;
	size_t size;
};

struct picture {
	FILE *out;
	int y;
};

static void buffer_open(struct buffer *buffer)
{
	buffer->out = open_memstream(&buffer->text, &buffer->size);
	if (!buffer->out)
		out_of_memory();
}

static void buffer_close(struct buffer *buffer)
{
	if (fclose(buffer->out))
		out_of_memory();
}

static void line_write(const struct picture *picture, int x, const char *attributes,
		       const char *text)
{
	fprintf(picture->out, "<text x='%d' y='%d' %s>", x, picture->y, attributes);
	markup_write(picture->out, text);
	fputs("</text>\n", picture->out);
}

/* SVG does not wrap text. With two sweeps, each paragraph starts with the label of its own. */
static void paragraph_write(struct picture *picture, const char *attributes, const char *label,
			    const char *text)
{
	struct buffer wrapped;
	char *rest;

	buffer_open(&wrapped);
	write_wrapped(wrapped.out, 0, "%s%s%s", label, label[0] ? ": " : "", text);
	buffer_close(&wrapped);
	for (char *line = strtok_r(wrapped.text, "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest)) {
		picture->y += LINE_HEIGHT;
		line_write(picture, MARGIN, attributes, line);
	}
	free(wrapped.text);
}

static void heading_write(struct picture *picture, const struct overlay *overlay)
{
	picture->y = MARGIN + 14;
	line_write(picture, MARGIN, "font-size='19' font-weight='bold'",
		   overlay_title(overlay).text);
	picture->y += 4;
	for (size_t i = 0; i < overlay->curve_count; i++)
		paragraph_write(picture, "class='faint'", overlay_label(overlay, i),
				curve_setting(overlay->curves[i]).text);
	picture->y += 8;
	paragraph_write(picture, "font-size='15'", "", overlay_conclusion(overlay).text);
	for (size_t i = 0; i < overlay->curve_count; i++)
		paragraph_write(picture, "font-size='15'", overlay_label(overlay, i),
				curve_conclusion(overlay->curves[i]).text);
	picture->y += LINE_HEIGHT;
}

static void reasons_write(struct picture *picture, const struct curve *curve, const char *label)
{
	struct prose heading = { "" };

	prose_add(&heading, "Reason%s%s", label[0] ? ", " : "", label);
	picture->y += LINE_HEIGHT + 6;
	line_write(picture, MARGIN, "font-weight='bold'", "Clients");
	line_write(picture, REASON_LEFT, "font-weight='bold'", heading.text);
	for (struct stretch stretch = { 0 }; stretch_next(curve, &stretch);) {
		picture->y += LINE_HEIGHT;
		line_write(picture, MARGIN, "", stretch.clients.text);
		line_write(picture, REASON_LEFT, "", point_reason(stretch.last));
	}
}

static void body_write(struct picture *picture, const struct overlay *overlay)
{
	heading_write(picture, overlay);
	for (int kind = 0; kind < PANEL_COUNT; kind++) {
		fprintf(picture->out, "<g transform='translate(%d %d)'>",
			MARGIN + kind % PANELS_ACROSS * (PANEL_WIDTH + MARGIN),
			picture->y + kind / PANELS_ACROSS * PANEL_HEIGHT);
		panel_write(picture->out, overlay, kind, false);
		fputs("</g>\n", picture->out);
	}
	picture->y += howmany(PANEL_COUNT, PANELS_ACROSS) * PANEL_HEIGHT - LINE_HEIGHT / 2;
	for (size_t i = 0; i < overlay->curve_count; i++)
		if (overlay->curves[i]->has_verdicts)
			reasons_write(picture, overlay->curves[i], overlay_label(overlay, i));
}

void overlay_write_svg(FILE *out, const struct overlay *overlay)
{
	struct picture picture;
	struct buffer body;

	buffer_open(&body);
	picture.out = body.out;
	body_write(&picture, overlay);
	buffer_close(&body);
	fprintf(out, "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d'>\n<title>", WIDTH,
		picture.y + MARGIN);
	markup_write(out, overlay_title(overlay).text);
	fprintf(out,
		"</title>\n<style>%ssvg{background:var(--paper)}</style>\n"
		"<rect width='100%%' height='100%%' fill='#fff' style='fill:var(--paper,#fff)'/>\n"
		"%s</svg>\n",
		chart_style, body.text);
	free(body.text);
}
