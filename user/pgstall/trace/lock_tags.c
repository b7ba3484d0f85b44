// SPDX-License-Identifier: MIT
/* Measures the functions of the lock manager that take partition locks. */
#include "pgstall/trace/lock_tags.h"

#include "base/util.h"
#include "binary/arch/isa.h"
#include "binary/frames.h"
#include "pgstall/server/state.h"

/* Each looks up a LOCALLOCK, takes the partition of that lock and no other, and then uses it. */
static const char *const with_local_lock[LOCK_TAG_CALLERS] = { "LockAcquireExtended", "LockRelease",
							       "LockHasWaiters" };

static struct lock_tag_caller measure(const struct server *server, const char *name)
{
	const struct image *image = server->cluster->image;
	struct lock_tag_caller caller = {};
	bool frame_pointer = false;
	struct frame_table table;
	struct symbol function;
	struct error error;

	if (!image_export(image, name, &function) ||
	    frame_table_build(image, &function.address, 1, 0, &table, &error))
		return caller;
	for (size_t i = 0; i < table.range_count; i++) {
		frame_pointer |= table.ranges[i].cfa_register == REG_FRAME;
		caller.frame_size = MAX(caller.frame_size, (uint32_t)table.ranges[i].cfa_offset);
	}
	frame_table_free(&table);
	if (!caller.frame_size)
		return caller;
	return (struct lock_tag_caller){ server_relocate(server, function.address), function.size,
					 frame_pointer ? 0 : caller.frame_size };
}

const char *server_lock_tag_settings(const struct server *server,
				     struct lock_tag_settings *settings)
{
	const struct partition_map *partitions = &server->current->partitions;
	struct span row = partitions->rows[LOCK_MANAGER_ROW].span;

	*settings = (struct lock_tag_settings){};
	if (!partitions->count || !server->facts.lock_manager_tranche)
		return "the LockManager partitions were not found";
	for (size_t i = 0; i < LOCK_TAG_CALLERS; i++)
		settings->with_local_lock[i] = measure(server, with_local_lock[i]);
	if (!settings->with_local_lock[0].size) {
		*settings = (struct lock_tag_settings){};
		return "LockAcquireExtended or its unwind rules were not found";
	}
	if (server_fits(server, CHECK_PROCS))
		settings->release_all = measure(server, "LockReleaseAll");
	settings->lwlocks_pointer = server->variables.main_lwlocks;
	settings->proc_pointer = server->variables.own_proc;
	settings->partitions_offset = row.start - partitions->main_array.start;
	settings->partition_count = (row.end - row.start) / PG_LWLOCK_STRIDE;
	settings->lock_lists_offset = server->layout->proc.lock_lists;
	return NULL;
}
