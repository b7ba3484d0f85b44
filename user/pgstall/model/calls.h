/* SPDX-License-Identifier: MIT */
/* Counts of calls, and what they cost on a CPU. */
#ifndef MODEL_CALLS_H
#define MODEL_CALLS_H

#include <stdbool.h>

#include "pgstall/model/fields.h"
#include "pgstall/model/terms.h"

/* A perf counter's count, and for how long it was wanted and really counted. */
struct count {
	double value, enabled, running;
};

/* Time on a CPU, and what the perf counters counted during it. */
struct usage {
	double ns;
	struct count counters[COUNTER_COUNT];
};

/* What the profile's samples found. Each sample stands for the period between two of them. */
struct sampled {
	uint64_t samples; /* of the clock */
	struct usage usage;
};

/* Calls of a hot function. They are not whole numbers, because those of a window are scaled. */
struct calls {
	double count, blocked;
	/* By the probes, less their own cost, so noise can make it negative. Zeroes if not timed.
	 */
	struct usage usage;
	struct sampled sampled; /* in the function and in what it calls */
};

extern const struct field count_element; /* of an array of struct count */
extern const struct field sampled_fields[], calls_fields[];

void sampled_add(struct sampled *to, const struct sampled *from, double scale);
bool sampled_is_empty(const struct sampled *sampled);

/* These two concern what the probes found, and leave the samples of `to` or `calls` alone. */
void calls_add(struct calls *to, const struct calls *from, double scale);
void calls_scale(struct calls *calls, double scale);

static inline bool calls_are_empty(const struct calls *calls)
{
	return calls->count <= 0 && sampled_is_empty(&calls->sampled);
}

/* The time by which calls are ranked. */
static inline double calls_weight(const struct calls *calls)
{
	return calls->sampled.samples ? calls->sampled.usage.ns : calls->usage.ns;
}

#endif
