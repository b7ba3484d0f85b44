/* SPDX-License-Identifier: MIT */
/* The arithmetic of sampling: whom to sample, and what a window stands for. */
#ifndef TRACE_SOURCES_HOT_ESTIMATE_H
#define TRACE_SOURCES_HOT_ESTIMATE_H

#include <stddef.h>
#include <stdint.h>

/* What a backend did in a stretch of time. */
struct effort {
	uint64_t cpu_ns;
	uint64_t transactions, buffers;
};

/*
 * The CPU time that a window's work would have taken without probes, or 0 if that cannot be told.
 * `before` is the same backend just before; `probe_ns` is the calibrated cost of the window's hits.
 */
double estimate_unprobed_ns(const struct effort *before, const struct effort *window,
			    double probe_ns);

/*
 * The index of the `turn`th draw, with chances in proportion to `weights`, or `count` if all are 0.
 * Successive turns spread evenly, so that a few draws cover every kind of backend.
 */
size_t estimate_draw(const uint64_t *weights, size_t count, uint64_t turn);

#endif
