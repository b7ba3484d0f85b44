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

struct transaction_reading {
	bool counted;	       /* false at the first reading, and if the layout does not fit */
	uint64_t transactions; /* begun since the reading before */
	uint32_t autovacuum_workers;
};

void transactions_read(struct transaction_counter *counter, struct server *server,
		       struct transaction_reading *reading);
void transactions_close(struct transaction_counter *counter);

#endif
