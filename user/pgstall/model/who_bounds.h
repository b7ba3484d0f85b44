/* SPDX-License-Identifier: MIT */
/* Bounds how many queries, applications and the like a snapshot tells apart. */
#ifndef MODEL_WHO_BOUNDS_H
#define MODEL_WHO_BOUNDS_H

#include "pgstall/model/snapshot.h"

/*
 * Keeps the `room` identities that waited and held most, over all locks. The rest become `others`:
 * first they lose only their queries, and if they are still too many, all but their stacks. No
 * lock's totals change. Returns whether any was folded, which moves the rows.
 */
bool snapshot_keep_identities(struct snapshot *snapshot, size_t room);

/* Folds a finished snapshot into what is worth writing down every second, and leaves it ranked. */
void snapshot_shorten(struct snapshot *snapshot);

#endif
