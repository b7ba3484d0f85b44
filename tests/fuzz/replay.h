/* SPDX-License-Identifier: MIT */
/* A server that tests/fuzz/capture.py has copied, put in the place of a live one. */
#ifndef FUZZ_REPLAY_H
#define FUZZ_REPLAY_H

#include "pgstall/blockers/tasks.h"
#include "pgstall/server/cluster.h"

struct replay {
	struct cluster cluster;
	struct task_list tasks;
};

const struct replay *replay_open(const char *folder);

/* Sets the clock back, so that a run does not depend on those before it. */
void replay_rewind(void);

#endif
