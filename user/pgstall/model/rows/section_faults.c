// SPDX-License-Identifier: MIT
/* The table of page faults that were taken with a spinlock held. */
#include "pgstall/model/field_list.h"
#include "pgstall/model/snapshot.h"

#define OWNER struct section_fault_row
static const struct field fields[] = { COUNT(faults), COUNT(time_ns), { 0 } };
#undef OWNER

static int rank(const void *first, const void *second)
{
	const struct section_fault_row *a = first, *b = second;

	return DESCENDING(a->time_ns, b->time_ns);
}

static void key_fold(void *key)
{
	struct lock_key *lock = key;

	lock_key_init_others(lock, lock->kind);
}

const struct row_table section_fault_rows = {
	.name = "section_faults",
	.rows_offset = offsetof(struct snapshot, faults),
	.row_size = sizeof(struct section_fault_row),
	.key_offset = offsetof(struct section_fault_row, key),
	.key_size = sizeof(struct lock_key),
	.waiter_offset = offsetof(struct section_fault_row, key.waiter),
	.key_fields = lock_key_fields,
	.fields = fields,
	.rank = rank,
	.room = SNAPSHOT_NAMED_ROWS,
	.key_fold = key_fold,
};

struct section_fault_row *snapshot_fault(struct snapshot *snapshot, const struct lock_key *key)
{
	return row_get(&section_fault_rows, snapshot, key);
}
