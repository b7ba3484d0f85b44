/* SPDX-License-Identifier: MIT */
/* The names of wait events, as this very server's pg_stat_activity spells them. */
#ifndef SERVER_WAIT_EVENTS_H
#define SERVER_WAIT_EVENTS_H

#include "pgstall/server/server.h"

/*
 * For the thread that names things; it keeps working after the server has gone. 0 is "(none)" in
 * both parts. What has no name is called by its number: "class 13", "event 70" or "tranche 95".
 */
void server_wait_event(struct server *server, uint32_t wait_event_info,
		       struct wait_event_name *name);

#endif
