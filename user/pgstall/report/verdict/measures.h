/* SPDX-License-Identifier: MIT */
/* Arithmetic on a snapshot, and the thresholds that several parts of the verdict share. */
#ifndef REPORT_VERDICT_MEASURES_H
#define REPORT_VERDICT_MEASURES_H

#include <math.h>

#include "base/util.h"
#include "pgstall/model/snapshot.h"

/* docs/verdict.md explains each. "Backends" are averages over the snapshot. */
#define MOST 0.5
#define FINDING_SHARE 0.05
#define FINDING_BACKENDS 0.25
#define QUEUE_SHARE 0.25
#define QUEUE_BACKENDS 0.5
#define STUCK_NS NS_PER_S

#define PAGE_BYTES 8192
#define MEGABYTE (1 << 20)

/* Returns 0 if `whole` is not positive. */
static inline double ratio(double part, double whole)
{
	return whole > 0 ? part / whole : 0;
}

/* For a part that is an estimate, and so may exceed its whole. */
static inline double percent(double part, double whole)
{
	return 100 * fmin(ratio(part, whole), 1);
}

static inline double tally_of(const struct snapshot *snapshot, enum tally tally)
{
	return (double)snapshot->activity.tallies[tally];
}

static inline double gauge_of(const struct snapshot *snapshot, enum gauge gauge)
{
	return (double)snapshot->activity.gauges[gauge];
}

static inline double per_second(const struct snapshot *snapshot, enum tally tally)
{
	return ratio(tally_of(snapshot, tally) * NS_PER_S, (double)snapshot->length_ns);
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

static inline int major_of(const struct snapshot *snapshot)
{
	return (int)strtol(snapshot->conditions.version, NULL, 10);
}

#endif
