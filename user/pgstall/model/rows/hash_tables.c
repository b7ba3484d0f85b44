// SPDX-License-Identifier: MIT
/* The table of the server's hash tables, with the lookups in each. */
#include <stdio.h>

#include "pgstall/model/field_list.h"
#include "pgstall/model/snapshot.h"

#define OWNER struct table_key
static const struct field key_fields[] = {
	FIELD(FIELD_TEXT, "name", name),
	FIELD(FIELD_FLAG, "shared", shared),
	{ 0 },
};
#undef OWNER

#define OWNER struct table_row
static const struct field fields[] = { STRUCT("lookups", lookups, calls_fields), { 0 } };
#undef OWNER

static int rank(const void *first, const void *second)
{
	const struct table_row *a = first, *b = second;
	int order = DESCENDING(calls_weight(&a->lookups), calls_weight(&b->lookups));

	if (!order)
		order = DESCENDING(a->lookups.count, b->lookups.count);
	return order ? order : memcmp(&a->key, &b->key, sizeof(a->key));
}

static void key_fold(void *key)
{
	struct table_key *table = key;

	*table = (struct table_key){ .name = OTHERS, .shared = table->shared };
}

const struct row_table hash_table_rows = {
	.name = "hash_tables",
	.rows_offset = offsetof(struct snapshot, tables),
	.row_size = sizeof(struct table_row),
	.key_offset = offsetof(struct table_row, key),
	.key_size = sizeof(struct table_key),
	.key_fields = key_fields,
	.fields = fields,
	.rank = rank,
	.room = SNAPSHOT_NAMED_ROWS,
	.key_fold = key_fold,
	.in_csv = true,
	.csv_kind = "hash_table",
};

struct table_row *snapshot_table(struct snapshot *snapshot, const char *name, bool shared)
{
	struct table_key key = { .shared = shared };

	snprintf(key.name, sizeof(key.name), "%s", name);
	return row_get(&hash_table_rows, snapshot, &key);
}
