/* SPDX-License-Identifier: MIT */
/* Counts of calls, and what they cost on a CPU. */
#ifndef MODEL_CALLS_H
#define MODEL_CALLS_H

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

/* Calls of a hot function. They are not whole numbers, because sampled ones are scaled. */
struct calls {
	double count, blocked;
	struct usage usage; /* less the probes' own cost, so noise can make it negative */
};

extern const struct field count_element; /* of an array of struct count */
extern const struct field calls_fields[];

void calls_add(struct calls *to, const struct calls *from, double scale);
void calls_scale(struct calls *calls, double scale);

#endif
