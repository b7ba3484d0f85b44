/* SPDX-License-Identifier: MIT */
/* A sweep, perhaps laid over an earlier one, and the outputs of that. */
#ifndef REPORT_SWEEP_OVERLAY_H
#define REPORT_SWEEP_OVERLAY_H

#include <stdio.h>

#include "pgstall/report/sweep/curve.h"

#define OVERLAY_CURVES 2

struct overlay {
	const struct curve *curves[OVERLAY_CURVES]; /* the earlier one first */
	size_t curve_count;
	int clients[OVERLAY_CURVES * SWEEP_POINTS]; /* the counts that either has run, ascending */
	size_t column_count;
};

/* The later sweep beside the earlier, at a count that both have run. */
struct change {
	const struct curve_point *before, *after;
	double ratio;	   /* of the medians of throughput */
	bool has_spread;   /* each has several runs */
	bool runs_overlap; /* the ranges of their throughputs do */
};

/* `against` may be NULL. With two, it gives them labels that tell them apart. */
void overlay_init(struct overlay *overlay, struct curve *curve, struct curve *against);

static inline const struct curve *overlay_latest(const struct overlay *overlay)
{
	return overlay->curves[overlay->curve_count - 1];
}

/* What goes before a statement about one sweep: nothing, if there is no other. */
static inline const char *overlay_label(const struct overlay *overlay, size_t curve)
{
	return overlay->curve_count > 1 ? overlay->curves[curve]->label : "";
}

bool overlay_change(const struct overlay *overlay, int clients, struct change *change);

void overlay_write_text(FILE *out, const struct overlay *overlay);
void overlay_write_json(FILE *out, const struct overlay *overlay);
void overlay_write_svg(FILE *out, const struct overlay *overlay);
void overlay_write_html(FILE *out, const struct overlay *overlay);

/* Whether a lock of that name limits either sweep. Both then show it, so that a cure is seen. */
bool overlay_blames(const struct overlay *overlay, const struct curve_lock *lock);

#endif
