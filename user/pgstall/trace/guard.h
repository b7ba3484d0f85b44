/* SPDX-License-Identifier: MIT */
/* Decides what the tracer gives up to stay within its budget, and when it takes that back. */
#ifndef TRACE_GUARD_H
#define TRACE_GUARD_H

#include <stdbool.h>

#include "pgstall/model/overhead.h"

/* What happened between two polls. */
struct guard_sample {
	uint64_t elapsed_ns, cost_ns, base_ns;
	/* Two measures of the load that do not depend on the level. */
	uint64_t server_cpu_ns, events;
};

enum guard_event {
	GUARD_QUIET,
	GUARD_DROPPED,
	GUARD_RECOVERED,
	GUARD_EXHAUSTED, /* over the budget, with nothing left to drop */
};

struct guard {
	double budget; /* a share; 0: never drop anything */
	bool has_hot;
	bool has_nothing_to_drop; /* for the caller to set */
	enum guard_level level;
	double share; /* of the latest sample */

	double credit_ns; /* the unspent budget of this much time */
	uint64_t level_ns, calm_ns;
	bool exhausted;
	struct guard_sample causes[GUARD_LEVEL_COUNT]; /* of the drop to each level */
};

void guard_init(struct guard *guard, double budget, bool has_hot);
enum guard_event guard_step(struct guard *guard, const struct guard_sample *sample);

#endif
