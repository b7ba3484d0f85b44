/* SPDX-License-Identifier: MIT */
/* A sweep's panels as SVG, which both the picture and the page are made of. They need no script. */
#ifndef REPORT_SWEEP_CHART_H
#define REPORT_SWEEP_CHART_H

#include "pgstall/report/sweep/overlay.h"

#define PANEL_WIDTH 440
#define PANEL_HEIGHT 310

enum panel_kind {
	PANEL_THROUGHPUT,
	PANEL_TIME,
	PANEL_CPU,
	PANEL_LOCKS,
	PANEL_COUNT,
};

/* The rules of CSS that panels need. They also define --paper, --ink, --faint and --rule. */
extern const char chart_style[];

/* With `links`, each count's column leads to the element whose id is "clients-N". */
void panel_write(FILE *out, const struct overlay *overlay, enum panel_kind kind, bool links);

/* Writes clean text so that it stays text, in XML and in HTML. */
void markup_write(FILE *out, const char *text);

#endif
