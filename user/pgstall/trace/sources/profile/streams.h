/* SPDX-License-Identifier: MIT */
/* The timers and counters that interrupt each CPU for a sample, and the rings that samples fill. */
#ifndef TRACE_SOURCES_PROFILE_STREAMS_H
#define TRACE_SOURCES_PROFILE_STREAMS_H

#include "bpf/shared/profile.h"
#include "pgstall/trace/probes.h"

typedef void record_visitor(void *context, const struct sample_record *record);

struct stream {
	struct cpu_event event;
	int *links; /* by CPU; NULL if the stream is not sampled */
};

struct streams {
	struct trace_bpf *bpf;
	struct stream list[STREAM_COUNT];
	struct perf_buffer *rings;
	uint64_t period_ns;
	double excess; /* pace_excess(), by which the rings grow */
	record_visitor *visit;
	void *context;
};

/*
 * Starts sampling by the clock, and by each of the counters that can interrupt. The caller has set
 * `bpf`, `period_ns`, `visit` and `context`. Returns a negative errno if the clock cannot be used.
 */
int streams_open(struct streams *streams, const struct counters *counters);

/* Visits every record that has arrived. */
void streams_read(struct streams *streams);

void streams_set_period(struct streams *streams, uint64_t period_ns);

/* Resumes sampling on a CPU that has been offline, if it finds one. Returns whether it did. */
bool streams_revive(struct streams *streams);

void streams_close(struct streams *streams);

#endif
