/* SPDX-License-Identifier: MIT */
/* Follows a live server's checkpoints: when each begins, why, and how far it has got. */
#ifndef SERVER_CHECKPOINTS_H
#define SERVER_CHECKPOINTS_H

#include "pgstall/model/activity.h"
#include "pgstall/server/server.h"

/* Times are since 1970. */
struct checkpoint_watch {
	const struct server *server;
	uint64_t stats, timeout, segments, segment_size; /* addresses of variables */
	uint64_t read_ns;
	uint64_t begun_ns; /* of the last checkpoint that was seen; 0 before the first reading */
	uint64_t timer_ns; /* when checkpoint_timeout last began to run, as far as was seen */
	uint64_t last_redo, last_end_ns; /* of the last one that was known to be complete */
	enum checkpoint_cause cause;
	bool has_read;
};

void checkpoint_watch_open(struct checkpoint_watch *watch, const struct server *server);

/* Adds what has happened since the call before. For the thread that names things. */
void checkpoint_watch_read(struct checkpoint_watch *watch, pid_t checkpointer,
			   struct activity *activity);

#endif
