/* SPDX-License-Identifier: MIT */
/* Finds who holds and who waits right now, without a probe, a stop or a login. */
#ifndef BLOCKERS_BLOCKERS_H
#define BLOCKERS_BLOCKERS_H

#include "pgstall/blockers/space.h"
#include "pgstall/model/blockers.h"

/* The result is passed to blockers_free() even on failure. */
int blockers_find(const struct cluster *cluster, struct blockers *blockers, struct error *error);
void blockers_free(struct blockers *blockers);

/* Sets each lock's chain and the root blockers from `waits_for`, the holders and the graph. */
void blockers_link(struct blockers *blockers);

#endif
