// SPDX-License-Identifier: MIT
/* The table of sampled active time, by session and wait. */
#include "pgstall/model/rows/sessions.h"

#include "pgstall/model/field_list.h"
#include "pgstall/model/snapshot.h"

#define OWNER struct active_key
static const struct field key_fields[] = {
	FIELD(FIELD_PID, "pid", owner.pid),
	FIELD(FIELD_PID, "inner_pid", owner.inner_pid),
	FIELD(FIELD_TEXT, "wait_type", wait.type),
	FIELD(FIELD_TEXT, "wait", wait.name),
	{ 0 },
};
#undef OWNER

static void trim(struct snapshot *snapshot)
{
	active_trim(&session_rows, snapshot);
}

const struct row_table session_rows = {
	.name = "sessions",
	.rows_offset = offsetof(struct snapshot, sessions),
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
