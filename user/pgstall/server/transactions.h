/* SPDX-License-Identifier: MIT */
/* Counts a live server's transactions, read-only ones too, without a login. */
#ifndef SERVER_TRANSACTIONS_H
#define SERVER_TRANSACTIONS_H

#include "pgstall/server/server.h"

/* Zeroed, it has yet to take its first reading. */
struct transaction_counter {
	struct transaction_slot *slots;
	size_t slot_count;
	uint32_t generation;
};

struct backend_count {
	int32_t pid; /* in the server's PID namespace */
	uint32_t next_id;
};

/*
 * Gives the transactions that were begun since the call before. `backends` has the counts of those
 * that live, which may lag or be missing: the rest then shows later. It gets sorted. False at the
 * first call, and if the layout does not fit.
 */
bool transactions_count(struct transaction_counter *counter, const struct server *server,
			struct backend_count *backends, size_t backend_count, uint64_t *begun);

void transactions_close(struct transaction_counter *counter);

#endif
