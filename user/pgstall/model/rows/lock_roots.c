// SPDX-License-Identifier: MIT
/* The table of processes that others waited behind for a heavyweight lock. */
#include "pgstall/model/rows/lock_roots.h"

#include "pgstall/model/field_list.h"
#include "pgstall/model/snapshot.h"

/* Past this many rows, the lesser half lose their root, and then if need be their object. */
#define MOST_ROWS 128

const char *const root_doing_names[ROOT_DOING_COUNT] = {
	[ROOT_UNKNOWN] = "unknown",
	[ROOT_RUNNING] = "running",
	[ROOT_IDLE_IN_TRANSACTION] = "idle_in_transaction",
	[ROOT_IDLE] = "idle",
	[ROOT_PREPARED] = "prepared",
	[ROOT_FLUSHING_WAL] = "flushing_wal",
	[ROOT_AWAITING_STANDBY] = "awaiting_standby",
	[ROOT_IN_IO] = "io",
	[ROOT_IN_LWLOCK] = "lwlock",
	[ROOT_IN_OTHER_WAIT] = "other_wait",
	[ROOT_DEADLOCKED] = "deadlocked",
};

#define OWNER struct lock_tag
static const struct field tag_fields[] = {
	FIELD(FIELD_TEXT, "type", type),	 FIELD(FIELD_COUNT, "field1", fields[0]),
	FIELD(FIELD_COUNT, "field2", fields[1]), FIELD(FIELD_COUNT, "field3", fields[2]),
	FIELD(FIELD_COUNT, "field4", fields[3]), { 0 },
};
#undef OWNER

#define OWNER struct lock_root_key
static const struct field key_fields[] = {
	FIELD(FIELD_PID, "pid", pid),
	FIELD(FIELD_ID, "prepared_xid", prepared_xid),
	CHOICE("cause", cause, heavy_cause_names),
	STRUCT("tag", object, tag_fields),
	{ 0 },
};
#undef OWNER

#define OWNER struct lock_root_row
static const struct field fields[] = {
	COUNT(wait_ns),
	ARRAY("root_doing_ns", doing_ns, number_element, root_doing_names),
	COUNT(blocking_ns),
	COUNT(polls),
	FIELD(FIELD_PEAK, "most_blocked", most_blocked),
	COUNT(blocked_now),
	STRUCT("root", peak.root, heavy_locker_fields),
	STRUCT("first_waiter", peak.first, heavy_locker_fields),
	FIELD(FIELD_ID, "behind_first", peak.behind_first),
	FIELD(FIELD_ID, "other_roots", peak.other_roots),
	FIELD(FIELD_TEXT, "gid", peak.gid),
	{ 0 },
};
#undef OWNER

static int rank(const void *first, const void *second)
{
	const struct lock_root_row *a = first, *b = second;
	int order = DESCENDING(a->wait_ns, b->wait_ns);

	return order ? order : memcmp(&a->key, &b->key, sizeof(a->key));
}

/* The fields have been added, so `to` has the greater of the two peaks' counts already. */
static void peak_add(void *to, const void *from,
		     const struct row_transfer *transfer __attribute__((unused)))
{
	const struct lock_root_row *added = from;
	struct lock_root_row *sum = to;

	if (added->most_blocked == sum->most_blocked)
		sum->peak = added->peak;
}

static void lesser_rows_fold(struct snapshot *snapshot, bool with_objects)
{
	struct lock_root_row *row = NULL, *next;
	size_t kept = 0;

	HASH_SORT(snapshot->lock_roots, rank);
	HASH_ITER(hh, snapshot->lock_roots, row, next) {
		struct lock_root_key key = { .cause = row->key.cause };

		if (with_objects)
			memcpy(key.object.type, "many", sizeof("many"));
		else
			key.object = row->key.object;
		if (kept++ < MOST_ROWS / 2 || !memcmp(&key, &row->key, sizeof(key)))
			continue;
		row_add(&lock_root_rows, row_get(&lock_root_rows, snapshot, &key), row, NULL);
		HASH_DEL(snapshot->lock_roots, row);
		free(row);
	}
}

static void trim(struct snapshot *snapshot)
{
	if (HASH_COUNT(snapshot->lock_roots) <= MOST_ROWS)
		return;
	lesser_rows_fold(snapshot, false);
	if (HASH_COUNT(snapshot->lock_roots) > MOST_ROWS * 3 / 4)
		lesser_rows_fold(snapshot, true);
}

static void expire(struct snapshot *snapshot)
{
	struct lock_root_row *row;

	for_each_row(row, snapshot->lock_roots)
		row->blocked_now = 0;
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
	.parts_add = peak_add,
	.trim = trim,
	.expire = expire,
};
