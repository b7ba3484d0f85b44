// SPDX-License-Identifier: MIT
/* The table of lock kinds. */
#include "pgstall/model/lock_kind.h"

const struct lock_traits lock_kinds[LOCK_KIND_COUNT] = {
	[LOCK_SPINLOCK] = {
		.name = "spinlock",
		.words = "spinlock",
		.prefix = "spin: ",
		.unaddressed = "spinlocks",
		.has_site = true,
		.has_offset = true,
		.held_in_code = true,
	},
	[LOCK_LWLOCK] = {
		.name = "lwlock",
		.words = "LWLock",
		.queues = true,
		.is_implied = true,
		.has_modes = true,
		.has_acquires = true,
		.held_in_list = true,
	},
	[LOCK_BUFFER_HEADER] = {
		.name = "buffer_header",
		.words = "buffer-header lock",
		.unaddressed = "Buffer Descriptors",
		.has_offset = true,
	},
	[LOCK_WAIT_LIST] = {
		.name = "wait_list",
		.words = "LWLock's wait-list lock",
		.prefix = "list: ",
	},
	[LOCK_GROUP_UPDATE] = {
		.name = "group_update",
		.words = "group update",
		.queues = true,
		.has_leader = true,
	},
};

const char *lock_kind_names[LOCK_KIND_COUNT];

static void __attribute__((constructor)) names_list(void)
{
	for (int kind = 0; kind < LOCK_KIND_COUNT; kind++)
		lock_kind_names[kind] = lock_kinds[kind].name;
}
