/* SPDX-License-Identifier: MIT */
/* Takes the rows that the probes on the hot functions have made. */
#ifndef TRACE_SOURCES_HOT_CALLS_H
#define TRACE_SOURCES_HOT_CALLS_H

#include "pgstall/trace/source.h"

/* No probe may add to the epoch any more. A scale of 0 discards its rows. */
void calls_collect(struct trace *trace, uint64_t epoch, double scale, struct snapshot *snapshot);

/* What the probes of an epoch's rows cost, going by the calibration. */
double calls_probe_cost(struct trace *trace, uint64_t epoch);

#endif
