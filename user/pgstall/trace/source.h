/* SPDX-License-Identifier: MIT */
/* What the tracer's core asks of each source of facts, and what it offers them. */
#ifndef TRACE_SOURCE_H
#define TRACE_SOURCE_H

#include "pgstall/trace/calibration.h"
#include "pgstall/trace/code_map.h"
#include "pgstall/trace/identities.h"
#include "pgstall/trace/meter.h"

/* What all the sources of one trace share. The core opens and closes it. */
struct trace {
	const struct cluster *cluster;
	struct server *server;
	struct tracer_options options;
	struct conditions conditions;
	struct counters counters;
	struct probes probes;
	struct calibration calibration;
	struct code_map code;
	struct identities identities;
	struct process_list process_list;
};

/* An epoch that has ended, so that no probe adds to its rows any more. */
struct epoch {
	uint64_t number;
	struct snapshot *snapshot; /* which its rows go into */
	struct wait_link *waits;   /* see waits_find() */
};

/*
 * The core calls these in the order in which they stand, and each may be NULL. `state` is the
 * source's own: `size` bytes that start as zeroes.
 */
struct source {
	const char *name;
	size_t size;
	bool needs_full_tracer;
	enum guard_level dropped_at; /* GUARD_FULL: the guard never drops it */

	/*
	 * Chooses its probes and settings, before anything is loaded. A source that cannot work
	 * here says why in trace->conditions and returns false. It is then left out of all but
	 * name_wait(), and the others go on.
	 */
	bool (*probe)(struct trace *trace, void *state);

	/* The programs are loaded and calibrated, but count nothing yet. */
	int (*start)(struct trace *trace, void *state, struct error *error);

	/* At each poll, straight after the process list was read, while that is still true. */
	void (*sample)(struct trace *trace, void *state, struct snapshot *snapshot);

	/* Names the lock of a wait, if that is of one of its kinds. `pid` is a waiter. */
	bool (*name_wait)(struct trace *trace, const struct wait_key *wait, pid_t pid,
			  struct lock_key *key);

	/* Takes its rows of an epoch, whose waits are in the snapshot already. */
	void (*collect)(struct trace *trace, void *state, const struct epoch *epoch);

	/* Adds to `overhead` what it cost, given what the programs' meters grew by. */
	void (*cost)(const struct trace *trace, void *state,
		     const struct meter_growth growth[METER_COUNT], struct overhead *overhead);

	/* The guard has dropped it, or takes it back. The other calls go on meanwhile. */
	void (*pause)(struct trace *trace, void *state);
	int (*resume)(struct trace *trace, void *state, struct error *error);

	/* At the end of each poll but the last, to get ready for the time until the next. */
	int (*advance)(struct trace *trace, void *state, struct error *error);

	/* Completes a snapshot. After the `last`, only stop() follows. */
	void (*finish)(struct trace *trace, void *state, bool last, struct snapshot *snapshot);

	/* It is called even if start() failed, or was not reached. */
	void (*stop)(struct trace *trace, void *state);
};

/* They start and resume in this order, and pause and stop in the opposite one. */
extern const struct source *const sources[];
extern const size_t source_count;

#endif
