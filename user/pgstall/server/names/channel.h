/* SPDX-License-Identifier: MIT */
/* Starts the login process, and puts questions to it. */
#ifndef SERVER_NAMES_CHANNEL_H
#define SERVER_NAMES_CHANNEL_H

#include <sys/types.h>

#include "base/error.h"
#include "pgstall/model/who.h"

struct channel {
	int fd;
	int lifeline; /* closing it kills the login process */
	uid_t owner;  /* of the server */
};

struct lookup {
	struct name_key key;
	bool answered; /* the server said what the name is, or that there is none */
	char *name;    /* cleaned, for the caller to free; or NULL */
};

/*
 * `dsn` is a connection string, a URI, a database name, or empty for libpq's environment alone.
 * Fails if it is malformed or libpq is missing; it does not wait for the server. This forks, so it
 * must come before any thread, and before anything is mapped that the server's owner must not have.
 */
int channel_open(struct channel *channel, const char *dsn, pid_t postmaster, struct error *error);
void channel_close(const struct channel *channel);

/* For at most MAX_BATCH, of the cluster that started at `start_time`. -1 if some have no answer. */
int channel_ask(const struct channel *channel, uint64_t start_time, struct lookup *lookups,
		size_t count, struct error *error);

#endif
