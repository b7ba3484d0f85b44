// SPDX-License-Identifier: MIT
/* The table of waits that had not ended when the snapshot was taken. */
#include "base/alloc.h"
#include "pgstall/model/field_list.h"
#include "pgstall/model/snapshot.h"

#define OWNER struct open_wait
static const struct field fields[] = {
	COUNT(pid),	FIELD(FIELD_PID, "inner_pid", inner_pid),
	COUNT(wait_ns), FIELD(FIELD_FLAG, "lower_bound", lower_bound),
	{ 0 },
};
#undef OWNER

static int rank(const void *first, const void *second)
{
	const struct open_wait *a = first, *b = second;

	return DESCENDING(a->wait_ns, b->wait_ns);
}

/* A later snapshot has each of these waits again, either still open or ended and counted whole. */
static void expire(struct snapshot *snapshot)
{
	table_clear(&open_wait_rows, snapshot);
}

const struct row_table open_wait_rows = {
	.name = "open_waits",
	.rows_offset = offsetof(struct snapshot, open_waits),
	.count_offset = offsetof(struct snapshot, open_wait_count),
	.row_size = sizeof(struct open_wait),
	.key_offset = offsetof(struct open_wait, key),
	.key_size = sizeof(struct lock_key),
	.waiter_offset = offsetof(struct open_wait, key.waiter),
	.key_fields = lock_key_fields,
	.fields = fields,
	.rank = rank,
	.expire = expire,
};

void snapshot_add_open_wait(struct snapshot *snapshot, const struct open_wait *wait)
{
	struct lock_row *row = snapshot_lock(snapshot, &wait->key);

	row->waits.open++;
	row->waits.open_ns += wait->wait_ns;
	*ARRAY_APPEND(snapshot->open_waits, snapshot->open_wait_count) = *wait;
}
