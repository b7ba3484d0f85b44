// SPDX-License-Identifier: MIT
/* The table of sampled time on a CPU, by function. */
#include "pgstall/model/rows/profile.h"

#include "pgstall/model/field_list.h"
#include "pgstall/model/snapshot.h"

#define OWNER struct profile_key
static const struct field key_fields[] = {
	FIELD(FIELD_TEXT, "function", function),
	{ 0 },
};
#undef OWNER

#define OWNER struct profile_row
static const struct field fields[] = {
	COUNT(cpu_ns),
	{ 0 },
};
#undef OWNER

static int rank(const void *first, const void *second)
{
	const struct profile_row *a = first, *b = second;
	int order = DESCENDING(a->cpu_ns, b->cpu_ns);

	return order ? order : memcmp(&a->key, &b->key, sizeof(a->key));
}

static void key_fold(void *key)
{
	*(struct profile_key *)key = (struct profile_key){ .function = OTHERS };
}

const struct row_table profile_rows = {
	.name = "profile",
	.rows_offset = offsetof(struct snapshot, profile),
	.measured_offset = offsetof(struct snapshot, conditions.has_profile),
	.row_size = sizeof(struct profile_row),
	.key_offset = offsetof(struct profile_row, key),
	.key_size = sizeof(struct profile_key),
	.key_fields = key_fields,
	.fields = fields,
	.rank = rank,
	.room = SNAPSHOT_NAMED_ROWS,
	.key_fold = key_fold,
};
