/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Bucket arithmetic, shared by the probes and the reports. */
#ifndef BPF_SHARED_HISTOGRAM_H
#define BPF_SHARED_HISTOGRAM_H

#include <linux/types.h>

/* Four buckets to each power of two keeps every bucket within 25% of its lower edge. */
#define HISTOGRAM_STEP_BITS 2
#define HISTOGRAM_STEPS (1 << HISTOGRAM_STEP_BITS)
#define HISTOGRAM_FIRST_POWER 6 /* 64 ns */
#define HISTOGRAM_LAST_POWER 40 /* 18 minutes */
#define HISTOGRAM_BUCKETS (1 + (HISTOGRAM_LAST_POWER - HISTOGRAM_FIRST_POWER) * HISTOGRAM_STEPS)

/* The largest value of a bucket. The last bucket also takes everything above it. */
static inline __u64 histogram_edge(__u32 bucket)
{
	__u32 shift = HISTOGRAM_FIRST_POWER - HISTOGRAM_STEP_BITS + bucket / HISTOGRAM_STEPS;

	return (__u64)(HISTOGRAM_STEPS + bucket % HISTOGRAM_STEPS) << shift;
}

static inline __u32 histogram_bucket(__u64 ns)
{
	__u64 below = ns - 1, power = 0;

	if (ns <= 1ULL << HISTOGRAM_FIRST_POWER)
		return 0;
	if (ns > 1ULL << HISTOGRAM_LAST_POWER)
		return HISTOGRAM_BUCKETS - 1;
	/* BPF cannot count leading zeros, and each branch would double the verifier's work. */
	for (__u64 step = 32; step; step /= 2)
		power += (-(below >> (power + step)) >> 63) * step;
	return 1 + (power - HISTOGRAM_FIRST_POWER) * HISTOGRAM_STEPS +
	       (below >> (power - HISTOGRAM_STEP_BITS)) % HISTOGRAM_STEPS;
}

#endif
