/* SPDX-License-Identifier: MIT */
/* Reads what pg_oncpu has counted of its spins for LWLocks. */
#ifndef SERVER_HINT_STATS_H
#define SERVER_HINT_STATS_H

#include "pgstall/model/rows/hint_spins.h"
#include "pgstall/server/server.h"

#define HINT_STATS_ROWS 256

enum hint_stats_result {
	HINT_STATS_READ,
	HINT_STATS_ABSENT,  /* the server has no such counters, or has gone */
	HINT_STATS_FOREIGN, /* they are laid out in a way that we do not know */
};

/* The totals since the server's shared memory was made. They may be anything, as it chooses. */
enum hint_stats_result hint_stats_read(const struct server *server,
				       struct hint_spins rows[HINT_STATS_ROWS]);

/* The tranche that a row stands for. */
void hint_stats_key(struct server *server, size_t row, struct hint_spin_key *key);

#endif
