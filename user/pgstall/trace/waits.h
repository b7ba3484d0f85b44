/* SPDX-License-Identifier: MIT */
/* The table of waits, which the probes of every kind of lock add to. */
#ifndef TRACE_WAITS_H
#define TRACE_WAITS_H

#include "pgstall/trace/source.h"

/* Joins a row of the waits map, which other maps refer to by its id, to the snapshot's row. */
struct wait_link {
	uint64_t id;
	struct wait_key key;
	uint64_t held_ns; /* the waiting that holders are to account for */
	struct lock_row *row;
	UT_hash_handle hh;
};

/* Takes an epoch's waits into its snapshot. waits_release() must follow before that is trimmed. */
void waits_collect(struct trace *trace, struct epoch *epoch);
const struct wait_link *waits_find(const struct epoch *epoch, uint64_t id);
void waits_release(struct epoch *epoch);

/* Adds the waits that were under way when the process list was last read. */
void waits_add_open(struct trace *trace, struct snapshot *snapshot);

/* The longest of those that is heading for the stuck-spinlock PANIC, if there is one. */
bool waits_find_stuck(struct trace *trace, struct open_wait *wait);

#endif
