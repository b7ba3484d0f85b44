/* SPDX-License-Identifier: MIT */
/* PostgreSQL's 64-bit structures for heavyweight locks, prepared transactions and relations. */
#ifndef SERVER_HEAVY_LAYOUT_H
#define SERVER_HEAVY_LAYOUT_H

#include "pgstall/server/layout.h"

struct heavy_layout {
	/* In PGPROC. The queue's link is a struct pg_list_link. 13 has no waitStart. */
	uint16_t queue_link, wait_lock, wait_mode, wait_start;
	uint16_t gid; /* in GlobalTransactionData */
};

static inline struct heavy_layout heavy_layout_of(int major)
{
	if (major == 13)
		return (struct heavy_layout){ 0, 96, 112, 0, 55 };
	if (major < 19)
		return (struct heavy_layout){ 0, 112, 128, 136, 55 };
	return (struct heavy_layout){ 432, 424, 456, 464, 59 };
}

/* dlist_node, and before 16 SHM_QUEUE. A list is a circle through its head. */
struct pg_list_link {
	uint64_t previous, next;
};

#define PG_LOCK_MODES 10

/* LOCK */
struct pg_lock {
	struct pg_lock_tag tag;
	uint32_t granted_modes, awaited_modes;
	struct pg_list_link proc_locks, queue;
	uint64_t queue_length;
	int32_t requested[PG_LOCK_MODES], requests;
	int32_t granted[PG_LOCK_MODES], grants;
};

/* PROCLOCK */
struct pg_proc_lock {
	uint64_t lock, proc, leader;
	uint32_t held_modes, release_modes;
	struct pg_list_link lock_link, proc_link;
};

/* The start of TwoPhaseStateData, which is private to twophase.c. Pointers to entries follow. */
struct pg_prepared_table {
	uint64_t first_free;
	int32_t count;
};

/* The start of GlobalTransactionData, likewise. From 19 `xid` is the low half of a full id. */
struct pg_prepared {
	uint64_t next;
	int32_t proc_number;
	int64_t prepared_at;
	uint64_t start_lsn, end_lsn;
	uint32_t xid;
};

/* ErrorContextCallback */
struct pg_error_context {
	uint64_t previous, function, argument;
};

/* XLTW_Oper */
enum pg_row_operation {
	PG_ROW_UPDATE = 1,
	PG_ROW_INSERT_INDEX = 5,
	PG_ROW_INSERT_UNIQUE = 6,
	PG_ROW_CHECK_EXCLUSION = 8,
};

/* XactLockTableWaitInfo, which is private to lmgr.c. */
struct pg_row_wait {
	uint32_t operation;
	uint64_t relation, tuple;
};

/* The start of RelationData. */
struct pg_relation {
	uint32_t tablespace, database, relfilenode;
	uint8_t state[44];
	uint64_t class_row, columns; /* the first points at a struct pg_class_row */
	uint32_t oid, lock_oid, lock_database;
};

/* The start of FormData_pg_class. */
struct pg_class_row {
	uint32_t oid;
	char name[64];
};

/* The start of MemoryContextData. */
struct pg_memory_context {
	uint64_t header[3], parent, first_child, previous_child, next_child, name, identifier;
};

#define PG_DATABASE_CATALOG 1262 /* NOTIFY locks its object 0 */

#endif
