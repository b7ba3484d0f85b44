// SPDX-License-Identifier: MIT
/* The table of processes that others waited behind for a heavyweight lock. */
#include "pgstall/model/rows/lock_roots.h"

#include "pgstall/model/field_list.h"
#include "pgstall/model/snapshot.h"

#define OWNER struct lock_root_key
static const struct field key_fields[] = {
	FIELD(FIELD_PID, "pid", pid),
	{ 0 },
};
#undef OWNER

#define OWNER struct lock_root_row
static const struct field fields[] = {
	COUNT(wait_ns),
	{ 0 },
};
#undef OWNER

static int rank(const void *first, const void *second)
{
	const struct lock_root_row *a = first, *b = second;
	int order = DESCENDING(a->wait_ns, b->wait_ns);

	return order ? order : memcmp(&a->key, &b->key, sizeof(a->key));
}

static void key_fold(void *key)
{
	*(struct lock_root_key *)key = (struct lock_root_key){ 0 };
}

const struct row_table lock_root_rows = {
	.name = "lock_roots",
	.rows_offset = offsetof(struct snapshot, lock_roots),
	.measured_offset = offsetof(struct snapshot, conditions.has_lock_roots),
	.row_size = sizeof(struct lock_root_row),
	.key_offset = offsetof(struct lock_root_row, key),
	.key_size = sizeof(struct lock_root_key),
	.key_fields = key_fields,
	.fields = fields,
	.rank = rank,
	.room = SNAPSHOT_NAMED_ROWS,
	.key_fold = key_fold,
};
