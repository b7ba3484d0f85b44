// SPDX-License-Identifier: MIT
/* The table of sampled active time, by statement. */
#include "pgstall/model/rows/statements.h"

#include "pgstall/model/field_list.h"
#include "pgstall/model/snapshot.h"

#define OWNER struct statement_key
static const struct field key_fields[] = {
	FIELD(FIELD_ID, "query_id", query_id),
	{ 0 },
};
#undef OWNER

#define OWNER struct statement_row
static const struct field fields[] = {
	COUNT(active_ns),
	{ 0 },
};
#undef OWNER

static int rank(const void *first, const void *second)
{
	const struct statement_row *a = first, *b = second;
	int order = DESCENDING(a->active_ns, b->active_ns);

	return order ? order : memcmp(&a->key, &b->key, sizeof(a->key));
}

static void key_fold(void *key)
{
	*(struct statement_key *)key = (struct statement_key){ 0 };
}

const struct row_table statement_rows = {
	.name = "statements",
	.rows_offset = offsetof(struct snapshot, statements),
	.measured_offset = offsetof(struct snapshot, conditions.has_sessions),
	.row_size = sizeof(struct statement_row),
	.key_offset = offsetof(struct statement_row, key),
	.key_size = sizeof(struct statement_key),
	.key_fields = key_fields,
	.fields = fields,
	.rank = rank,
	.room = SNAPSHOT_NAMED_ROWS,
	.key_fold = key_fold,
};
