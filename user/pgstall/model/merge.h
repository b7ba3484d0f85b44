/* SPDX-License-Identifier: MIT */
/* Adds up the snapshots of successive stretches of time, in bounded memory. */
#ifndef MODEL_MERGE_H
#define MODEL_MERGE_H

#include "pgstall/model/snapshot.h"

/*
 * `from` is finished and is the later of the two; `to` may be zeroed. Only the later one's open
 * waits remain, because a wait is counted whole when it ends. The caller finishes `to`.
 *
 * `label_bytes` starts at 0 and belongs to `to`: it says when to drop texts that no row uses.
 */
void snapshot_merge(struct snapshot *to, size_t *label_bytes, const struct snapshot *from);

#endif
