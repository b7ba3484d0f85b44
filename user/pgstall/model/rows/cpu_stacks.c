// SPDX-License-Identifier: MIT
/* The table of sampled time on a CPU by stack, which only --by caller fills. */
#include "pgstall/model/field_list.h"
#include "pgstall/model/snapshot.h"

#define MOST_STACKS 16384

/* Recordings and reports treat the key as a waiter, so it has no fields of its own. */
static const struct field key_fields[] = { { 0 } };

#define OWNER struct cpu_stack_row
static const struct field fields[] = { COUNT(cpu_ns), { 0 } };
#undef OWNER

static int rank(const void *first, const void *second)
{
	const struct cpu_stack_row *a = first, *b = second;

	return DESCENDING(a->cpu_ns, b->cpu_ns) ?: DESCENDING(b->key.stack, a->key.stack);
}

static void key_fold(void *key)
{
	*(struct who *)key = (struct who){ 0 };
}

const struct row_table cpu_stack_rows = {
	.name = "cpu_stacks",
	.rows_offset = offsetof(struct snapshot, cpu_stacks),
	.measured_offset = offsetof(struct snapshot, conditions.has_profile),
	.row_size = sizeof(struct cpu_stack_row),
	.key_offset = offsetof(struct cpu_stack_row, key),
	.key_size = sizeof(struct who),
	.waiter_offset = offsetof(struct cpu_stack_row, key),
	.key_fields = key_fields,
	.fields = fields,
	.rank = rank,
	.room = MOST_STACKS,
	.key_fold = key_fold,
};
