/* SPDX-License-Identifier: MIT */
/* Builds the sentences of a verdict. */
#ifndef REPORT_VERDICT_PROSE_H
#define REPORT_VERDICT_PROSE_H

#include "pgstall/report/verdict/verdict.h"

/* Appends, with a space before it if it follows other text. What does not fit is cut. */
void prose_add(struct prose *prose, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Returns 0 if `whole` is not positive. */
static inline double ratio(double part, double whole)
{
	return whole > 0 ? part / whole : 0;
}

static inline double percent(double part, double whole)
{
	return 100 * ratio(part, whole);
}

static inline double tally_of(const struct snapshot *snapshot, enum tally tally)
{
	return (double)snapshot->activity.tallies[tally];
}

static inline double gauge_of(const struct snapshot *snapshot, enum gauge gauge)
{
	return (double)snapshot->activity.gauges[gauge];
}

/* How many backends the average poll found in the state that `tally` counts. */
static inline double backends_found(const struct snapshot *snapshot, enum tally tally)
{
	return ratio(tally_of(snapshot, tally), tally_of(snapshot, TALLY_POLLS));
}

/* How many backends it takes, on average, to spend that time. */
static inline double backends_in(const struct snapshot *snapshot, double ns)
{
	return ratio(ns, (double)snapshot->length_ns);
}

#endif
