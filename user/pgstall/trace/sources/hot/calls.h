/* SPDX-License-Identifier: MIT */
/* Takes the rows that the probes on the hot functions have made. */
#ifndef TRACE_SOURCES_HOT_CALLS_H
#define TRACE_SOURCES_HOT_CALLS_H

#include "pgstall/trace/source.h"

struct window_row {
	struct hot_key key;
	struct hot_row row;
};

/* The rows of a window that has ended. */
struct window_calls {
	struct window_row *rows;
	size_t count;
	double probe_ns[WINDOW_BACKENDS]; /* what each backend's probes cost, by the calibration */
};

/* Takes exact counts. No probe may add to the epoch any more. */
void calls_collect(struct trace *trace, uint64_t epoch, struct snapshot *snapshot);

struct window_calls window_calls_take(struct trace *trace);

/* Adds each backend's calls at its scale, unless that is 0, and frees the rows. */
void window_calls_add(struct window_calls *calls, const double scales[WINDOW_BACKENDS],
		      struct trace *trace, struct snapshot *snapshot);

#endif
