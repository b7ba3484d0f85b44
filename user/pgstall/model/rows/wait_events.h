/* SPDX-License-Identifier: MIT */
/* The table of the time that processes slept, by wait event. */
#ifndef MODEL_ROWS_WAIT_EVENTS_H
#define MODEL_ROWS_WAIT_EVENTS_H

#include "bpf/shared/histogram.h"
#include "pgstall/model/row_table.h"

struct wait_event_key {
	/* As pg_stat_activity spells them. A sleep outside any event is WAIT_EVENT_NONE in both. */
	char type[16], name[NAME_SIZE];
};

struct wait_event_row {
	UT_hash_handle hh;
	struct wait_event_key key;

	/*
	 * The time within this snapshot, open waits included, from leaving a CPU to getting one
	 * back. Time on a CPU inside an event, such as a read from the page cache, is not in it.
	 */
	uint64_t ns;
	uint64_t runqueue_ns;	/* the part of `ns` after the wake-up */
	uint64_t background_ns; /* the part of `ns` outside client backends and their workers */

	/* Waits that ended, each with its whole length. The sleeps of one system call are one. */
	uint64_t waits, buckets[HISTOGRAM_BUCKETS];
	uint64_t max_ns; /* the longest wait, ended or not */
	uint64_t open;	 /* processes that are still waiting at the snapshot's end */
};

extern const struct row_table wait_event_rows;

#define WAIT_EVENT_NONE "(none)"

/* Finds the row of an event, or makes it. */
struct wait_event_row *snapshot_wait_event(struct snapshot *snapshot, const char *type,
					   const char *name);

/* NULL if nobody waited for that event. */
const struct wait_event_row *wait_event_find(const struct snapshot *snapshot, const char *type,
					     const char *name);

/* Whether a process that waits for this has no work: it is in its main loop, or awaits a client. */
bool wait_event_is_idle(const struct wait_event_key *key);

#endif
