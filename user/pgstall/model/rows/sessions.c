// SPDX-License-Identifier: MIT
/* The table of sampled active time, by session. */
#include "pgstall/model/rows/sessions.h"

#include "pgstall/model/field_list.h"
#include "pgstall/model/snapshot.h"

#define OWNER struct session_key
static const struct field key_fields[] = {
	FIELD(FIELD_PID, "pid", pid),
	{ 0 },
};
#undef OWNER

#define OWNER struct session_row
static const struct field fields[] = {
	COUNT(active_ns),
	{ 0 },
};
#undef OWNER

static int rank(const void *first, const void *second)
{
	const struct session_row *a = first, *b = second;
	int order = DESCENDING(a->active_ns, b->active_ns);

	return order ? order : memcmp(&a->key, &b->key, sizeof(a->key));
}

static void key_fold(void *key)
{
	*(struct session_key *)key = (struct session_key){ 0 };
}

const struct row_table session_rows = {
	.name = "sessions",
	.rows_offset = offsetof(struct snapshot, sessions),
	.measured_offset = offsetof(struct snapshot, conditions.has_sessions),
	.row_size = sizeof(struct session_row),
	.key_offset = offsetof(struct session_row, key),
	.key_size = sizeof(struct session_key),
	.key_fields = key_fields,
	.fields = fields,
	.rank = rank,
	.room = SNAPSHOT_NAMED_ROWS,
	.key_fold = key_fold,
};
