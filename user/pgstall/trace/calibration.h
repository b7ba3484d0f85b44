/* SPDX-License-Identifier: MIT */
/* Measures the probes' own cost, by running them on empty functions of our own. */
#ifndef TRACE_CALIBRATION_H
#define TRACE_CALIBRATION_H

#include "pgstall/trace/probes.h"

struct hot_cost {
	struct usage inside; /* what the probes measure for a call that does nothing */
	double whole_ns;     /* what they add to the caller's time */
};

struct calibration {
	struct uprobe_file self;
	struct image *image;
	uint64_t bias;

	uint64_t floor_ns;
	double trap_ns[METER_STEPPED + 1]; /* a probe whose program does nothing */
	struct hot_cost hot[HOT_FUNCTIONS];
};

/* Before the probes are loaded. */
int calibration_plan(struct calibration *calibration, struct probes *probes, struct error *error);

/* After they are attached and before they are armed. It leaves no rows behind. */
int calibration_run(struct calibration *calibration, struct probes *probes, struct error *error);

void calibration_close(struct calibration *calibration);

#endif
