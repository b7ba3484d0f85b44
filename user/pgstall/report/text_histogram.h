/* SPDX-License-Identifier: MIT */
/* A histogram of the lengths of waits, drawn as text. */
#ifndef REPORT_TEXT_HISTOGRAM_H
#define REPORT_TEXT_HISTOGRAM_H

#include <stdint.h>
#include <stdio.h>

/* Bars that end at or under `floor_ns` are marked. */
void write_histogram(FILE *out, const uint64_t *buckets, uint64_t max_ns, uint64_t floor_ns);

#endif
