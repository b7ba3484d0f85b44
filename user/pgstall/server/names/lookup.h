/* SPDX-License-Identifier: MIT */
/* Looks up a batch of names in the catalogs. */
#ifndef SERVER_NAMES_LOOKUP_H
#define SERVER_NAMES_LOOKUP_H

#include "pgstall/server/names/channel.h"
#include "pgstall/server/names/login.h"

/*
 * It has at most two connections at a time and leaves none open, since in an incident they are
 * scarce, and since one would block DROP DATABASE. -1 if some were not answered.
 */
int lookup_run(struct login_target *target, struct lookup *lookups, size_t count,
	       struct error *error);

#endif
