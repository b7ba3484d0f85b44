/* SPDX-License-Identifier: MIT */
/* How often to sample, so that the samples cost what they may on this machine. */
#ifndef TRACE_SOURCES_PROFILE_PACE_H
#define TRACE_SOURCES_PROFILE_PACE_H

#include <stdint.h>

struct pace {
	int fixed_hz;	     /* 0: the rate follows from the rest */
	double kernel_hz;    /* past this the kernel drops samples; 0 if not known */
	double interrupt_ns; /* what a timer's interrupt takes from the task that it hits */
	int streams, cpus;
};

/* Measures that on the calling thread, in a few milliseconds. */
double interrupt_measure(void);

double kernel_rate_limit(void);

/* What one sample costs, apart from the program that takes it. */
double pace_sample_ns(const struct pace *pace);

/* The time between two samples of a stream on one CPU, once a trace has run for `elapsed_ns`. */
uint64_t pace_period_ns(const struct pace *pace, uint64_t elapsed_ns);

/* How many times as many samples a CPU gives as the default rate's ceiling would. */
double pace_excess(const struct pace *pace);

#endif
