/* SPDX-License-Identifier: MIT */
/* Leaves out the pids of an interval's least holders, which are most of a busy server's bytes. */
#ifndef MODEL_RECORDING_MINOR_HOLDERS_H
#define MODEL_RECORDING_MINOR_HOLDERS_H

#include "pgstall/model/snapshot.h"

#define RECORDED_HOLDERS 128

/*
 * In a ranked snapshot, keeps the pids of the `room` greatest holders over all locks, and of each
 * lock's greatest in each state. The rest keep their time, their state and all of `who`.
 */
void snapshot_keep_holder_pids(struct snapshot *snapshot, size_t room);

#endif
