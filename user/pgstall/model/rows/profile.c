// SPDX-License-Identifier: MIT
/* The table of sampled time on a CPU, by function. */
#include "pgstall/model/rows/profile.h"

#include "pgstall/model/field_list.h"
#include "pgstall/model/snapshot.h"

/* Past this many rows, a function that one sample found says nothing, and fills recordings. */
#define ROWS_ALWAYS_KEPT 48

#define OWNER struct profile_key
static const struct field key_fields[] = {
	FIELD(FIELD_TEXT, "function", function),
	FIELD(FIELD_TEXT, "file", file),
	{ 0 },
};
#undef OWNER

#define OWNER struct profile_row
static const struct field fields[] = {
	STRUCT("own", own, sampled_fields),
	{ 0 },
};
#undef OWNER

static int rank(const void *first, const void *second)
{
	const struct profile_row *a = first, *b = second;
	int order = DESCENDING(a->own.usage.ns, b->own.usage.ns);

	return order ? order : memcmp(&a->key, &b->key, sizeof(a->key));
}

static void key_fold(void *key)
{
	struct profile_key *function = key;

	if (strcmp(function->file, KERNEL_FILE) != 0)
		memset(function->file, 0, sizeof(function->file));
	strncpy(function->function, OTHERS, sizeof(function->function));
}

static void profile_finish(struct snapshot *snapshot)
{
	struct profile_row *row, *next, *sum;
	size_t kept = 0;

	HASH_SORT(snapshot->profile, rank);
	HASH_ITER(hh, snapshot->profile, row, next) {
		if (kept++ < ROWS_ALWAYS_KEPT || row->own.samples > 1 ||
		    !strcmp(row->key.function, OTHERS))
			continue;
		HASH_DEL(snapshot->profile, row);
		key_fold(&row->key);
		sum = row_get(&profile_rows, snapshot, &row->key);
		sampled_add(&sum->own, &row->own, 1);
		free(row);
	}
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
	.finish = profile_finish,
};

struct sampled profile_total(const struct snapshot *snapshot)
{
	const struct profile_row *row;
	struct sampled total = { 0 };

	for_each_row(row, snapshot->profile)
		sampled_add(&total, &row->own, 1);
	return total;
}
