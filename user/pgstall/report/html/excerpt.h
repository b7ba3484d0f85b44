/* SPDX-License-Identifier: MIT */
/* The lines of a recording that a page holds, from which it sums any range that is selected. */
#ifndef REPORT_HTML_EXCERPT_H
#define REPORT_HTML_EXCERPT_H

#include "pgstall/report/html/episodes.h"

/*
 * A short recording is there whole, with its roll-ups. Of a long one there are a bounded number of
 * folded steps, shortest about the ends of episodes, and sums of those. lines.js has the layout.
 *
 * `sum` is that of the same range. It adds to the timeline's names. Returns a new reference, or
 * NULL on failure.
 */
json_t *excerpt_make(struct recording *recording, const struct interval *sum,
		     struct timeline *timeline, const struct episodes *episodes,
		     struct error *error);

#endif
