// SPDX-License-Identifier: MIT
/* Looks addresses up in a process's mappings, and remembers the answers. */
#include "pgstall/server/dynamic.h"

#include <string.h>

#include "base/util.h"
#include "pgstall/server/procfs.h"

/* A segment may be mapped into a hole at any time, so "no" is not believed for long. */
#define NO_LASTS_NS (100 * NS_PER_MS)

/* The three values of dynamic_shared_memory_type. */
static bool is_dynamic(const struct procfs_mapping *mapping)
{
	return mapping->shared &&
	       (strstr(mapping->path, "/PostgreSQL.") || strstr(mapping->path, "/pg_dynshmem/") ||
		!strncmp(mapping->path, "/SYSV", strlen("/SYSV")));
}

/* Finds the mapping, or else the hole, around an address. */
static bool look_up(pid_t pid, uint64_t address, struct dynamic_answer *answer)
{
	struct procfs_mapping mapping;
	struct procfs_maps maps;

	if (!procfs_maps_open(pid, &maps))
		return false;
	*answer = (struct dynamic_answer){ .pid = pid, .span.end = UINT64_MAX };
	while (procfs_maps_next(&maps, &mapping)) {
		if (mapping.end <= address) {
			answer->span.start = mapping.end;
		} else if (mapping.start <= address) {
			answer->span = (struct span){ mapping.start, mapping.end };
			answer->dynamic = is_dynamic(&mapping);
			break;
		} else {
			answer->span.end = mapping.start;
			break;
		}
	}
	procfs_maps_close(&maps);
	return true;
}

bool dynamic_holds(struct dynamic_cache *cache, const struct remote *process, uint64_t address)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	struct dynamic_answer *slot = NULL;

	for (size_t i = 0; i < DYNAMIC_SLOTS; i++) {
		struct dynamic_answer *answer = &cache->answers[i];

		if (answer->pid != process->pid || !span_holds(answer->span, address, 1))
			continue;
		if (answer->dynamic)
			return true;
		slot = answer;
	}
	if ((slot && now - slot->asked_ns < NO_LASTS_NS) || !remote_is_alive(process))
		return false;
	if (!slot)
		slot = &cache->answers[cache->next++ % DYNAMIC_SLOTS];
	if (!look_up(process->pid, address, slot))
		return false;
	slot->asked_ns = now;
	return slot->dynamic;
}
