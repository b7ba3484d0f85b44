// SPDX-License-Identifier: MIT
/* The table of sampled active time, by statement and wait. */
#include "pgstall/model/rows/statements.h"

#include "pgstall/model/field_list.h"
#include "pgstall/model/snapshot.h"

#define OWNER struct active_key
static const struct field key_fields[] = {
	FIELD(FIELD_ID, "fingerprint", owner.fingerprint),
	FIELD(FIELD_TEXT, "text", owner.text),
	FIELD(FIELD_TEXT, "wait_type", wait.type),
	FIELD(FIELD_TEXT, "wait", wait.name),
	{ 0 },
};
#undef OWNER

static void trim(struct snapshot *snapshot)
{
	active_trim(&statement_rows, snapshot);
}

const struct row_table statement_rows = {
	.name = "statements",
	.rows_offset = offsetof(struct snapshot, statements),
	.measured_offset = offsetof(struct snapshot, conditions.has_sessions),
	.row_size = sizeof(struct active_row),
	.key_offset = offsetof(struct active_row, key),
	.key_size = sizeof(struct active_key),
	.waiter_offset = offsetof(struct active_row, key.owner.who),
	.key_fields = key_fields,
	.fields = active_row_fields,
	.rank = active_row_rank,
	.room = ACTIVE_ROWS,
	.key_fold = active_key_fold,
	.trim = trim,
};
