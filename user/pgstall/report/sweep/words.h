/* SPDX-License-Identifier: MIT */
/* The sentences that a sweep's text, picture and page share. */
#ifndef REPORT_SWEEP_WORDS_H
#define REPORT_SWEEP_WORDS_H

#include "pgstall/report/sweep/overlay.h"
#include "pgstall/report/verdict/prose.h"

/* NULL for idle time, which a sweep leaves out. */
extern const char *const part_words[PART_COUNT];

struct cell part_share(const struct curve_point *point, enum time_part part);

/* What limits a point, with no figure and no full stop, so that like points read alike. */
const char *point_reason(const struct curve_point *point);

/* Neighbouring points that have one reason. */
struct stretch {
	const struct curve_point *last;
	struct cell clients; /* "4", or "4-64" */
};

/* Start with a zeroed one. Returns false after the last. */
bool stretch_next(const struct curve *curve, struct stretch *stretch);

/*
 * Whether the conclusion quotes its verdict. That is so for the point that says best why scaling
 * stops, and for the last if another finding is the limit there.
 */
bool point_is_quoted(const struct curve *curve, const struct curve_point *point);
struct prose point_quote(const struct curve_point *point);

/* The verdict's next step, and pgbench's own part if the CPUs or the clients are the limit. */
struct prose point_advice(const struct curve_point *point);

struct prose curve_setting(const struct curve *curve);	  /* the server and the workload */
struct prose curve_scaling(const struct curve *curve);	  /* the knee, and any fall after it */
struct prose curve_conclusion(const struct curve *curve); /* that, and the quotes */
struct prose run_collapse(const struct curve_point *point, const struct curve_run *run);

struct prose overlay_title(const struct overlay *overlay);
struct prose overlay_conclusion(const struct overlay *overlay); /* empty for one sweep */
struct cell change_percent(const struct change *change);
const char *change_certainty(const struct change *change);

#endif
