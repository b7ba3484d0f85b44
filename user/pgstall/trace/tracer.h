/* SPDX-License-Identifier: MIT */
/* Traces one cluster and hands out snapshots. */
#ifndef TRACE_TRACER_H
#define TRACE_TRACER_H

#include "pgstall/model/snapshot.h"
#include "pgstall/server/cluster.h"
#include "pgstall/trace/guard.h"

struct server;
struct tracer;

struct tracer_options {
	enum hot_mode hot;
	bool exact_waits;
	enum grouping by;
	double max_overhead; /* a share of the server's CPU time; 0: none */
	int sample_hz;	 /* of the profile, on each CPU; 0: as the budget allows; negative: none */
	bool query_text; /* read the texts of statements from shared memory */
	bool identities; /* note all of `struct who` but the stack, to regroup by later */
	const char *events[COUNTER_COUNT]; /* NULL: the default, if there is one */
};

/* How much of the server's spinlock code the tracer can see holders in. */
struct section_coverage {
	char file[NAME_SIZE];
	size_t mapped, sites;
};

/* How the probes' waits compare with the server's own account of who sleeps for a lock. */
struct cross_check {
	bool possible;		 /* the server's process array can be read */
	size_t sleepers, missed; /* sightings of them, and those that no probe reported */
	pid_t missed_pid;	 /* an example */
	char missed_lock[NAME_SIZE];
	uint64_t impossible; /* values that the probes read and that could not be true */
};

/* The probes are live when it returns. `cluster` must outlive it. NULL on failure. */
struct tracer *tracer_open(const struct cluster *cluster, const struct tracer_options *options,
			   struct error *error);

/* When tracer_poll() should next be called, by CLOCK_MONOTONIC. Being late loses nothing. */
uint64_t tracer_due_ns(const struct tracer *tracer);
int tracer_poll(struct tracer *tracer, struct error *error);

/* What has been gathered since the last snapshot. It is unranked, and changes at each poll. */
const struct snapshot *tracer_peek(const struct tracer *tracer);

/*
 * Ends the current snapshot and begins the next, with no gap; or, if `last`, stops tracing. The
 * caller passes the snapshot to snapshot_clear().
 */
int tracer_snapshot(struct tracer *tracer, bool last, struct snapshot *snapshot,
		    struct error *error);

/* The longest spinlock wait that was heading for the stuck-spinlock PANIC at the last poll. */
bool tracer_stuck_wait(struct tracer *tracer, struct open_wait *wait);

/* What the overhead guard did at the last poll or snapshot. Each event is handed out once. */
enum guard_event tracer_guard_event(struct tracer *tracer, const struct guard **guard);

/* Takes half a second, and leaves the tracer fit only to be closed. */
int tracer_cross_check(struct tracer *tracer, struct cross_check *result, struct error *error);

/* Why --waits exact could not be had, whether or not it was asked for; or NULL. */
const char *tracer_exact_waits_problem(const struct tracer *tracer);

const struct server *tracer_server(const struct tracer *tracer);

/* For the nth file that has spinlocks. */
bool tracer_coverage(const struct tracer *tracer, size_t index, struct section_coverage *coverage);

void tracer_close(struct tracer *tracer);

#endif
