/* SPDX-License-Identifier: MIT */
/* The terms of heavyweight locks: their modes, why they are waited for, and who has them. */
#ifndef MODEL_HEAVY_LOCK_H
#define MODEL_HEAVY_LOCK_H

#include <sys/types.h>

#include "pgstall/model/fields.h"
#include "pgstall/model/who.h"

/* PostgreSQL's LOCKMODE. */
enum heavy_mode {
	HEAVY_NO_MODE,
	HEAVY_ACCESS_SHARE,
	HEAVY_ROW_SHARE,
	HEAVY_ROW_EXCLUSIVE,
	HEAVY_SHARE_UPDATE_EXCLUSIVE,
	HEAVY_SHARE,
	HEAVY_SHARE_ROW_EXCLUSIVE,
	HEAVY_EXCLUSIVE,
	HEAVY_ACCESS_EXCLUSIVE,
	HEAVY_MODE_COUNT,
};

/* What a wait is really for. A lock's type does not say: a wait for a row takes two types. */
enum heavy_cause {
	CAUSE_OTHER_LOCK,
	CAUSE_RELATION,	   /* a lock on a table or an index */
	CAUSE_ROW,	   /* a row that another transaction has changed or locked */
	CAUSE_KEY,	   /* a unique or exclusion key that another transaction has written */
	CAUSE_TRANSACTION, /* the end of a transaction, as CREATE INDEX CONCURRENTLY awaits */
	CAUSE_EXTEND,	   /* the right to add pages to a relation */
	CAUSE_NOTIFY,	   /* the one lock that every transaction with a NOTIFY takes to commit */
	CAUSE_ADVISORY,
	HEAVY_CAUSE_COUNT,
};

/* Whether the modes are a user's choice. PostgreSQL takes the other locks in modes of its own. */
static inline bool heavy_modes_matter(enum heavy_cause cause)
{
	return cause == CAUSE_RELATION || cause == CAUSE_ADVISORY || cause == CAUSE_OTHER_LOCK;
}

/* What a process that holds a lock is doing instead of releasing it. */
enum locker_state {
	LOCKER_UNKNOWN,
	LOCKER_ACTIVE, /* in a statement */
	LOCKER_IDLE_IN_TRANSACTION,
	LOCKER_IDLE,	   /* outside any transaction, so the lock is its session's */
	LOCKER_PREPARED,   /* a prepared transaction, which has no process */
	LOCKER_DEADLOCKED, /* it waits in a cycle, which PostgreSQL breaks at deadlock_timeout */
	LOCKER_STATE_COUNT,
};

/* One that holds or wants a heavyweight lock. 0 or empty: there is none, or it is not known. */
struct heavy_locker {
	pid_t pid, inner_pid;
	enum locker_state state;
	enum heavy_mode mode;
	uint32_t database, user;
	uint64_t query_id;
	uint64_t transaction_ns; /* the age of its transaction, or the time since PREPARE */
	char application[64], backend_type[64];
	char wait_event[80]; /* "IO:WALSync" */
};

/* "AccessShareLock", "row" and "idle in transaction". What stands for none or unknown is NULL. */
extern const char *const heavy_mode_names[HEAVY_MODE_COUNT];
extern const char *const heavy_cause_names[HEAVY_CAUSE_COUNT];
extern const char *const locker_state_names[LOCKER_STATE_COUNT];

/* None of these is summed by fields_add(). */
extern const struct field heavy_locker_fields[];

#define GID_SIZE 200

#endif
