/* SPDX-License-Identifier: MIT */
/* Decides when to sample the hot functions, and scales what each window saw. */
#ifndef TRACE_SOURCES_HOT_SAMPLER_H
#define TRACE_SOURCES_HOT_SAMPLER_H

#include "pgstall/trace/source.h"
#include "pgstall/trace/sources/hot/thread.h"

struct sampler {
	struct hot_thread *hot;
	struct trace *trace;
	double credit_ns; /* the CPU time that sampling may still spend */
	uint64_t target_cpu_ns, least_target_ns;
	uint64_t turn;
	double busy_cpus;
	bool paused; /* by the overhead guard */
	uint64_t last_ns, last_cpu_ns;

	/* The server's CPU time in this snapshot, by what stands for it. */
	double unsampled_ns, sampled_ns, unscalable_ns, paused_ns;
};

void sampler_init(struct sampler *sampler, struct hot_thread *hot, struct trace *trace);

/* After each reading of the process list: takes a finished window into the snapshot. */
void sampler_collect(struct sampler *sampler, struct snapshot *snapshot);

/* Opens the next window, if there is none and the budget allows. */
void sampler_advance(struct sampler *sampler);

/* Stretches the estimates over the whole snapshot, and starts afresh. */
void sampler_finish(struct sampler *sampler, struct snapshot *snapshot);

#endif
