/* SPDX-License-Identifier: MIT */
/* A finished snapshot seen by query, database, user, application, caller and the like. */
#ifndef MODEL_GROUPS_H
#define MODEL_GROUPS_H

#include "pgstall/model/snapshot.h"

/* What one query, user or the like suffered and caused, over all locks. */
struct group {
	struct who who;
	uint64_t waits, wait_ns;
	uint64_t held_ns; /* others' waiting while it was the holder */
	double acquires;
	const struct lock_row *most_waited, *most_held; /* or NULL */
	uint64_t active_ns; /* sampled, whatever it was spent on; see groups_have_active_time() */
	struct active_wait main_wait;
};

static inline bool groups_have_active_time(const struct snapshot *snapshot)
{
	enum grouping by = snapshot->conditions.by;

	return snapshot->conditions.has_sessions && by > BY_CLASS && by != BY_CALLER;
}

/* Clears every field but the one that `by` is about. */
struct who who_by(const struct who *who, enum grouping by);

/* `to` is a new, finished snapshot with the same totals, for snapshot_clear(). */
void snapshot_regroup(const struct snapshot *from, enum grouping by, struct snapshot *to);

/* By the snapshot's own grouping, the greatest holder first. The caller frees the array. */
struct group *snapshot_groups(const struct snapshot *snapshot, size_t *count);

#endif
