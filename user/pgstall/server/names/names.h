/* SPDX-License-Identifier: MIT */
/* Turns numbers into names by asking the login process, on a thread of its own. */
#ifndef SERVER_NAMES_NAMES_H
#define SERVER_NAMES_NAMES_H

#include "pgstall/model/who.h"
#include "pgstall/server/names/channel.h"
#include "pgstall/server/server.h"

#define NAMES_TEXT_SIZE 1024 /* longer query texts are cut */

struct names;

/* Takes over `channel`, even if it fails. It does not wait for the server, and keeps no pointer. */
struct names *names_open(const struct channel *channel, const struct server *server,
			 struct error *error);
/* After a restart of the same cluster, whose names still hold. */
void names_follow(struct names *names, const struct server *server);
/* Does not wait for the server either. */
void names_close(struct names *names);

/*
 * Copies the cleaned name, cut to `size`, if it is known; otherwise asks for it and returns false.
 * It never waits for the server. Query texts are read only if a NAME_QUERY is asked for.
 */
bool names_get(struct names *names, const struct name_key *key, char *name, size_t size);

/*
 * For the last report: call names_get() for every key, then this, then names_get() again. It tries
 * once more for what is missing, and returns when that is over or after `timeout_ns`.
 */
void names_wait(struct names *names, uint64_t timeout_ns);

/* Why some names could not be looked up. False if there is no such reason. */
bool names_problem(struct names *names, char *reason, size_t size);

#endif
