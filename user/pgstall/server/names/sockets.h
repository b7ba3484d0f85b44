/* SPDX-License-Identifier: MIT */
/*
 * Peer authentication goes by who called connect(). So for a login as the invoking user, and for a
 * socket that the login process cannot reach, pgstall makes that one call and passes the result.
 */
#ifndef SERVER_NAMES_SOCKETS_H
#define SERVER_NAMES_SOCKETS_H

#include "pgstall/server/names/protocol.h"

/* In the login process: whether libpq's next connections should come from the invoking user. */
void sockets_choose(bool as_invoker);

/* In pgstall: answers a REPLY_CONNECT, with a connection only if `owner` listens there. */
void sockets_lend(int channel, const struct reply *reply, uid_t owner);

#endif
