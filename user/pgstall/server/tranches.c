// SPDX-License-Identifier: MIT
/* Collects tranche names from the server's processes. */
#include "pgstall/server/tranches.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "pgstall/server/layout.h"
#include "pgstall/server/procfs.h"
#include "pgstall/server/server.h"

#define TRANCHES (UINT16_MAX + 1)
#define MAX_BUILTIN 512
#define MAX_AT_ONCE 512
#define MAX_POLLED 4096
#define PROC_ARRAY_TRANCHE 4 /* individual locks keep their numbers between versions */

/* A tranche may have no name anywhere. Polling then takes at most a hundredth of the time. */
#define POLL_SHARE 100

/* Reads the names that we lack from an array of pointers. */
static void read_names(struct tranche_map *map, const struct remote *remote, uint64_t array,
		       uint32_t first, uint32_t count)
{
	uint64_t pointers[MAX(MAX_BUILTIN, MAX_AT_ONCE)];

	if (!remote_read(remote, array, pointers, count * sizeof(*pointers)))
		return;
	for (uint32_t i = 0; i < count; i++) {
		char name[SERVER_NAME_SIZE];

		if (!map->names[first + i] && pointers[i] &&
		    remote_string(remote, pointers[i], name, sizeof(name)))
			map->names[first + i] = strdup(name);
	}
}

static bool knows_all(const struct tranche_map *map, uint32_t first, uint32_t end)
{
	while (first < end && map->names[first])
		first++;
	return first >= end;
}

uint32_t tranches_shared_limit(const struct tranche_roots *roots, const struct remote *postmaster)
{
	uint64_t table = remote_pointer(postmaster, roots->registered);
	uint32_t count;

	if (!remote_read(postmaster, table + offsetof(struct pg_shared_tranches, count), &count,
			 sizeof(count)) ||
	    count > PG_SHARED_TRANCHES)
		return 0;
	return roots->first_user + count;
}

static void read_shared_names(struct tranche_map *map, const struct remote *postmaster)
{
	uint64_t table = remote_pointer(postmaster, map->roots.registered);
	uint32_t first = map->roots.first_user,
		 end = tranches_shared_limit(&map->roots, postmaster);

	for (uint32_t id = first; id < end; id++) {
		uint64_t entry = table + offsetof(struct pg_shared_tranches, tranches[id - first]);
		char name[SERVER_NAME_SIZE];

		if (!map->names[id] && remote_string(postmaster, entry, name, sizeof(name)))
			map->names[id] = strdup(name);
	}
}

/* True once every name in the range is known. */
static bool ask(struct tranche_map *map, const struct remote *postmaster, pid_t pid, uint32_t first,
		uint32_t end)
{
	struct remote remote = remote_sibling(postmaster, pid);
	uint32_t skipped = first - map->roots.first_user;
	int32_t allocated;

	if (remote_read(&remote, map->roots.registered_count, &allocated, sizeof(allocated)) &&
	    allocated > (int32_t)skipped)
		read_names(map, &remote,
			   remote_pointer(&remote, map->roots.registered) + 8 * skipped, first,
			   MIN(end - first, allocated - skipped));
	return knows_all(map, first, end);
}

void tranches_learn(struct tranche_map *map, const struct remote *postmaster, pid_t pid,
		    uint32_t first, uint32_t end)
{
	uint64_t spent = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	pid_t children[MAX_POLLED];
	size_t count;

	first = MAX(first, map->roots.first_user);
	end = MIN(MIN(end, first + MAX_AT_ONCE), TRANCHES);
	if (!map->names || knows_all(map, first, end))
		return;
	if (map->roots.shared) {
		read_shared_names(map, postmaster);
		return;
	}
	if (ask(map, postmaster, pid, first, end) ||
	    ask(map, postmaster, postmaster->pid, first, end) ||
	    clock_ns(CLOCK_MONOTONIC) < map->next_poll_ns)
		return;

	/* The newest come last, and are the likeliest to be clients. */
	count = procfs_children(postmaster->pid, children, ARRAY_SIZE(children));
	while (count--) {
		if (ask(map, postmaster, children[count], first, end))
			return;
	}
	spent = clock_ns(CLOCK_THREAD_CPUTIME_ID) - spent;
	map->next_poll_ns = clock_ns(CLOCK_MONOTONIC) + POLL_SHARE * spent;
}

const char *tranches_name(const struct tranche_map *map, uint16_t tranche)
{
	return map->names ? map->names[tranche] : NULL;
}

const char *tranches_open(struct tranche_map *map, const struct remote *postmaster,
			  const struct tranche_roots *roots)
{
	const char *known;

	*map = (struct tranche_map){ .roots = *roots };
	if (!roots->builtin || !roots->registered || !roots->registered_count ||
	    (roots->first_builtin && !roots->individual) ||
	    roots->first_builtin >= roots->first_user || roots->first_user > MAX_BUILTIN)
		return "the arrays of tranche names were not found in the executable";
	map->names = calloc(TRANCHES, sizeof(*map->names));
	if (!map->names)
		return "out of memory";

	read_names(map, postmaster, roots->individual, 0, roots->first_builtin);
	read_names(map, postmaster, roots->builtin, roots->first_builtin,
		   roots->first_user - roots->first_builtin);
	known = tranches_name(map, PROC_ARRAY_TRANCHE);
	if (!known || strcmp(known, "ProcArray") != 0) {
		tranches_close(map);
		return "tranche 4 is not called ProcArray";
	}
	if (roots->shared)
		read_shared_names(map, postmaster);
	else
		ask(map, postmaster, postmaster->pid, roots->first_user,
		    roots->first_user + MAX_AT_ONCE);
	return NULL;
}

void tranches_close(struct tranche_map *map)
{
	/* Nearly all are NULL. */
	for (size_t i = 0; map->names && i < TRANCHES; i++)
		if (map->names[i])
			free(map->names[i]);
	free(map->names);
	map->names = NULL;
}
