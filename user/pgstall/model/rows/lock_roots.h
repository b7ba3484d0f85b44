/* SPDX-License-Identifier: MIT */
/* The table of processes that others waited behind for a heavyweight lock. */
#ifndef MODEL_ROWS_LOCK_ROOTS_H
#define MODEL_ROWS_LOCK_ROOTS_H

#include "pgstall/model/heavy_lock.h"
#include "pgstall/model/row_table.h"

/* A root gets rows of its own once it has been in one transaction, or idle, for this long. */
#define ROOT_LASTING_NS 1000000000ULL

/* What the root was doing while others waited. */
enum root_doing {
	ROOT_UNKNOWN, /* the lock changed hands as it was read */
	ROOT_RUNNING, /* in a statement and in no wait: on a CPU, or ready for one */
	ROOT_IDLE_IN_TRANSACTION,
	ROOT_IDLE,
	ROOT_PREPARED,
	ROOT_FLUSHING_WAL,
	ROOT_AWAITING_STANDBY, /* synchronous replication */
	ROOT_IN_IO,
	ROOT_IN_LWLOCK,
	ROOT_IN_OTHER_WAIT, /* such as pg_sleep(), or a client that is slow to read */
	ROOT_DEADLOCKED,
	ROOT_DOING_COUNT,
};

extern const char *const root_doing_names[ROOT_DOING_COUNT];

/*
 * A row is either about one root that lasted, which has a pid or a prepared_xid here, or about a
 * lock that changed hands among short transactions, which has neither.
 */
struct lock_root_key {
	pid_t pid;
	uint32_t prepared_xid;
	enum heavy_cause cause;
	/*
	 * What the root is in the way of. For a row it is the table, and for a key the index or
	 * the table, as a tag of the type "relation". It has no fields (tag_is_sum()) if it is not
	 * known, or stands for many.
	 */
	struct lock_tag object;
};

/* The poll at which most processes waited, the latest of equals. */
struct lock_root_peak {
	struct heavy_locker root;  /* its mode is what it holds */
	struct heavy_locker first; /* the waiter directly behind it with most behind itself */
	/*
	 * Those who do not conflict with the root at all, and wait only because `first` is ahead
	 * of them in the queue: the readers behind an ALTER TABLE.
	 */
	uint32_t behind_first;
	uint32_t other_roots; /* further roots that `first` waits for, with younger transactions */
	char gid[GID_SIZE];   /* of a prepared transaction */
};

/*
 * Each poll puts every waiter down to one root, which is the one with the oldest transaction if
 * there are several. So no time counts twice. The times are estimates, and leave out that of a
 * waiter that has been granted its lock and has yet to run.
 */
struct lock_root_row {
	UT_hash_handle hh;
	struct lock_root_key key;
	uint64_t wait_ns;
	uint64_t doing_ns[ROOT_DOING_COUNT]; /* the parts of wait_ns */
	uint64_t blocking_ns;		     /* for how long anybody waited */
	uint64_t polls;			     /* at which anybody did */
	uint64_t most_blocked, blocked_now;  /* processes; the second at the snapshot's last poll */
	struct lock_root_peak peak;
};

extern const struct row_table lock_root_rows;

static inline bool lock_root_lasted(const struct lock_root_row *row)
{
	return row->key.pid || row->key.prepared_xid;
}

#endif
