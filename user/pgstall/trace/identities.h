/* SPDX-License-Identifier: MIT */
/* Has the probes note who waits and holds, and turns what they note into a snapshot's terms. */
#ifndef TRACE_IDENTITIES_H
#define TRACE_IDENTITIES_H

#include "pgstall/trace/probes.h"

struct identities {
	struct probes *probes;
	const struct server *server;
	struct symbols *symbols;
	struct stack_text *stacks;
	struct known_connection *connections;
};

/* Before the probes are loaded. `always`: everything but stacks, whatever the grouping. */
void identities_plan(struct identities *identities, struct probes *probes,
		     const struct server *server, bool always, struct conditions *conditions);

struct who identities_name(struct identities *identities, const struct identity *identity,
			   struct snapshot *snapshot);

void identities_close(struct identities *identities);

#endif
