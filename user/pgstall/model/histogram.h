/* SPDX-License-Identifier: MIT */
/* Histograms of the lengths of waits: their quantiles, and their forms in JSON. */
#ifndef MODEL_HISTOGRAM_H
#define MODEL_HISTOGRAM_H

#include <stdint.h>

#include "bpf/shared/histogram.h"

struct json_t;

/* The upper edge of the bucket that holds a quantile, or `max_ns` if that is less. NAN if empty. */
double histogram_quantile(const uint64_t *buckets, uint64_t max_ns, double quantile);

/* For a recording: a list in which upper edges and counts alternate, or NULL if it is empty. */
struct json_t *histogram_store(const uint64_t *buckets);

/* Adds what histogram_store() wrote to `buckets`. Returns how many waits it holds, or -1. */
int64_t histogram_load(const struct json_t *array, uint64_t *buckets);

/* For a report: a list of {le_ns, count}. `buckets` may be NULL, as it may for the first two. */
struct json_t *histogram_report(const uint64_t *buckets);

#endif
