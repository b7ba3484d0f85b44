// SPDX-License-Identifier: MIT
/* Names the terms of heavyweight locks. */
#include "pgstall/model/heavy_lock.h"

#include "pgstall/model/field_list.h"

const char *const heavy_mode_names[HEAVY_MODE_COUNT] = {
	[HEAVY_ACCESS_SHARE] = "AccessShareLock",
	[HEAVY_ROW_SHARE] = "RowShareLock",
	[HEAVY_ROW_EXCLUSIVE] = "RowExclusiveLock",
	[HEAVY_SHARE_UPDATE_EXCLUSIVE] = "ShareUpdateExclusiveLock",
	[HEAVY_SHARE] = "ShareLock",
	[HEAVY_SHARE_ROW_EXCLUSIVE] = "ShareRowExclusiveLock",
	[HEAVY_EXCLUSIVE] = "ExclusiveLock",
	[HEAVY_ACCESS_EXCLUSIVE] = "AccessExclusiveLock",
};

const char *const heavy_cause_names[HEAVY_CAUSE_COUNT] = {
	[CAUSE_OTHER_LOCK] = "other",
	[CAUSE_RELATION] = "relation",
	[CAUSE_ROW] = "row",
	[CAUSE_KEY] = "key",
	[CAUSE_TRANSACTION] = "transaction",
	[CAUSE_EXTEND] = "extend",
	[CAUSE_NOTIFY] = "notify",
	[CAUSE_ADVISORY] = "advisory",
};

const char *const locker_state_names[LOCKER_STATE_COUNT] = {
	[LOCKER_ACTIVE] = "active",
	[LOCKER_IDLE_IN_TRANSACTION] = "idle in transaction",
	[LOCKER_IDLE] = "idle",
	[LOCKER_PREPARED] = "prepared",
	[LOCKER_DEADLOCKED] = "deadlocked",
};

#define OWNER struct heavy_locker
const struct field heavy_locker_fields[] = {
	FIELD(FIELD_PID, "pid", pid),
	FIELD(FIELD_PID, "inner_pid", inner_pid),
	CHOICE("session_state", state, locker_state_names),
	CHOICE("mode", mode, heavy_mode_names),
	FIELD(FIELD_ID, "database_oid", database),
	FIELD(FIELD_ID, "user_oid", user),
	FIELD(FIELD_ID, "query_id", query_id),
	FIELD(FIELD_ID, "transaction_ns", transaction_ns),
	FIELD(FIELD_TEXT, "application", application),
	FIELD(FIELD_TEXT, "backend_type", backend_type),
	FIELD(FIELD_TEXT, "wait_event", wait_event),
	{ 0 },
};
#undef OWNER
