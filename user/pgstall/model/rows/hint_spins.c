// SPDX-License-Identifier: MIT
/* The table of pg_oncpu's spins for LWLocks, by tranche. */
#include "pgstall/model/rows/hint_spins.h"

#include "pgstall/model/field_list.h"
#include "pgstall/model/snapshot.h"

#define OWNER struct hint_spin_key
static const struct field key_fields[] = {
	FIELD(FIELD_TEXT, "tranche", tranche),
	{ 0 },
};
#undef OWNER

#define OWNER struct hint_spins
const struct field hint_spin_fields[] = {
	COUNT(won),    COUNT(timeouts), COUNT(off_cpu),	  COUNT(skipped), COUNT(deferred),
	COUNT(yields), COUNT(won_ns),	COUNT(wasted_ns), { 0 },
};
#undef OWNER

#define OWNER struct hint_spin_row
static const struct field fields[] = {
	STRUCT("spins", spins, hint_spin_fields),
	{ 0 },
};
#undef OWNER

static int rank(const void *first, const void *second)
{
	const struct hint_spin_row *a = first, *b = second;
	int order = DESCENDING(hint_spin_ns(&a->spins), hint_spin_ns(&b->spins));

	if (!order)
		order = DESCENDING(hint_contended(&a->spins), hint_contended(&b->spins));
	return order ? order : memcmp(&a->key, &b->key, sizeof(a->key));
}

static void key_fold(void *key)
{
	*(struct hint_spin_key *)key = (struct hint_spin_key){ .tranche = OTHERS };
}

const struct row_table hint_spin_rows = {
	.name = "hint_spins",
	.rows_offset = offsetof(struct snapshot, hint_spins),
	.measured_offset = offsetof(struct snapshot, conditions.has_hint_spins),
	.row_size = sizeof(struct hint_spin_row),
	.key_offset = offsetof(struct hint_spin_row, key),
	.key_size = sizeof(struct hint_spin_key),
	.key_fields = key_fields,
	.fields = fields,
	.rank = rank,
	.room = SNAPSHOT_NAMED_ROWS,
	.key_fold = key_fold,
};
