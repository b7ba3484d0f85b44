// SPDX-License-Identifier: MIT
/* Finds a process among those of one instant. */
#include "pgstall/model/blockers.h"

static int pid_compare(const void *pid, const void *backend)
{
	return DESCENDING(((const struct backend *)backend)->task.pid, *(const pid_t *)pid);
}

struct backend *backend_find(const struct blockers *blockers, pid_t pid)
{
	if (!blockers->backend_count)
		return NULL;
	return bsearch(&pid, blockers->backends, blockers->backend_count, sizeof(struct backend),
		       pid_compare);
}
