/* SPDX-License-Identifier: MIT */
/* Reads a recording in steps of about one length, whatever roll-ups it has or lacks. */
#ifndef REPORT_HTML_STEPS_H
#define REPORT_HTML_STEPS_H

#include "pgstall/model/recording/reader.h"

/* `end_ns` is later than its start and length say if the step has gaps in it. */
typedef void step_fn(const struct interval *step, uint64_t end_ns, void *context);

struct stepping {
	uint64_t intervals; /* in the range */
	uint64_t most;	    /* steps, but for those that gaps and `may_sum` cut short */
	bool skim;	    /* these two are as in struct reading */
	bool (*may_sum)(uint64_t start_ns, uint64_t end_ns, void *context);
	step_fn *visit;
	void *context;
};

int steps_read(struct recording *recording, const struct stepping *stepping, struct error *error);

#endif
