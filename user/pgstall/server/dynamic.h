/* SPDX-License-Identifier: MIT */
/* Recognises dynamic shared memory, which each process maps at an address of its own. */
#ifndef SERVER_DYNAMIC_H
#define SERVER_DYNAMIC_H

#include "pgstall/server/dynahash.h"

#define DYNAMIC_SLOTS 1024

struct dynamic_answer {
	pid_t pid;
	bool dynamic;
	struct span span;
	uint64_t asked_ns;
};

/* Zeroed, it is empty. The oldest answer makes way. */
struct dynamic_cache {
	struct dynamic_answer answers[DYNAMIC_SLOTS];
	size_t next;
};

bool dynamic_holds(struct dynamic_cache *cache, const struct remote *process, uint64_t address);

#endif
