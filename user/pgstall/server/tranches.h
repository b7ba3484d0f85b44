/* SPDX-License-Identifier: MIT */
/* The names of LWLock tranches, read from where GetLWLockIdentifier reads them. */
#ifndef SERVER_TRANCHES_H
#define SERVER_TRANCHES_H

#include "pgstall/server/remote.h"

/* Run-time addresses, as in struct statics. */
struct tranche_roots {
	uint64_t individual, builtin, registered, registered_count;
	uint32_t first_builtin, first_user;
	bool shared; /* `registered` points at a struct pg_shared_tranches */
};

/* Zeroed, it knows no names. */
struct tranche_map {
	struct tranche_roots roots;
	char **names; /* by tranche; NULL where unknown */
	uint64_t next_poll_ns;
};

/* Reads the built-in names and those that the postmaster has. What does not fit, or NULL. */
const char *tranches_open(struct tranche_map *map, const struct remote *postmaster,
			  const struct tranche_roots *roots);
void tranches_close(struct tranche_map *map);

/* From what is already known. NULL if nothing is. */
const char *tranches_name(const struct tranche_map *map, uint16_t tranche);

/* The first tranche that has not been handed out, or 0. Only for `shared` roots. */
uint32_t tranches_shared_limit(const struct tranche_roots *roots, const struct remote *postmaster);

/*
 * An extension's tranche has one number in the whole cluster, but until 18 a name only in the
 * processes that registered it. Asks `pid` for the names in [first, end), then the postmaster and
 * its children.
 */
void tranches_learn(struct tranche_map *map, const struct remote *postmaster, pid_t pid,
		    uint32_t first, uint32_t end);

#endif
