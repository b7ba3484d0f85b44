/* SPDX-License-Identifier: MIT */
/* The BPF provider's tables: who may have one, and what each request does to it. */
#ifndef ONCPU_DAEMON_PROVIDER_H
#define ONCPU_DAEMON_PROVIDER_H

#include "base/error.h"
#include "oncpu/lib/protocol.h"

struct provider;

/* A request and what follows it. The records that a JOIN did not bring are all zeroes. */
struct message {
	struct request request;
	union {
		struct oncpu_range ranges[RANGES_PER_REQUEST];
		struct hold_records holds;
	};
};

/* Loads the programs, and starts the thread that wakes sleepers and keeps the heartbeat. */
struct provider *provider_start(struct error *error);
void provider_stop(struct provider *provider);

/*
 * Carries out a request from the peer of `connection`. After a JOIN that succeeds, *shares points
 * to the descriptors to send with the reply.
 */
struct reply provider_answer(struct provider *provider, int connection,
			     const struct message *message, const int **shares);

/* Gives up the tables that have no members. */
void provider_sweep(struct provider *provider);

/* `oncpu serve`: returns after SIGINT or SIGTERM. With no group, every user may connect. */
int serve(const char *path, const char *group, struct error *error);

#endif
