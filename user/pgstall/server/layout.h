/* SPDX-License-Identifier: MIT */
/* PostgreSQL's 64-bit structures: those that all versions share, and the table of the rest. */
#ifndef SERVER_LAYOUT_H
#define SERVER_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arch/cpu.h"

#define OLDEST_MAJOR 13
#define NEWEST_MAJOR 19

/* From this one, every call of s_lock gives the function that wraps it as its site. */
#define FIRST_MAJOR_WITHOUT_SITES 19
#define PG_SPIN_WRAPPER "SpinLockAcquire"

/* The size of a PGPROC, and offsets in it. */
struct proc_layout {
	uint16_t size, pid, wait_event;
	uint16_t lwlock_waiting;	       /* lwWaiting, then lwWaitMode */
	uint16_t lwlock_link;		       /* lwWaitLink */
	uint16_t lock_lists;		       /* myProcLocks */
	uint16_t proc_array_group, xact_group; /* each a struct pg_group_link */
	uint16_t local_xid;		       /* lxid */
	uint16_t fast_path_bits;	       /* fpLockBits: 64 bits, but from 18 a pointer */
	uint16_t subxact_overflowed;	       /* a bool; 0 in 13, which has it in PGXACT */
	uint16_t xid, flags;   /* xid, then xmin; statusFlags. Both are 0 in 13, likewise. */
	uint16_t group_leader; /* lockGroupLeader */
};

/* Numbers of wait events within the class IPC. 13 has an LWLock in place of BufferIo. */
struct ipc_events {
	uint16_t proc_array_group, xact_group, buffer_io;
};

struct layout {
	int major;
	int individual_lwlocks;	   /* NUM_INDIVIDUAL_LWLOCKS */
	int slru_bank_locks;	   /* their offset in SlruSharedData; 0 without banks */
	bool wait_event_pointer;   /* my_wait_event_info exists */
	bool indexed_procs;	   /* ShmemIndex lists the PGPROC array and ProcStructLock */
	uint32_t database_types;   /* a bit for each BackendType that may join a database */
	uint32_t lwlock_exclusive; /* LW_VAL_EXCLUSIVE; the bits below count shared holders */
	struct proc_layout proc;
	uint16_t proc_count;		     /* allProcCount, in PROC_HDR */
	uint16_t entry_size, entry_query_id; /* of PgBackendStatus; 13 has no query id */
	uint8_t entry_idle;		     /* STATE_IDLE */
	uint8_t checkpoint_time;	     /* checkPointCopy.time, in ControlFileData */
	uint16_t content_lock;		     /* in BufferDesc: an LWLock, or the buffer's state */
	struct ipc_events ipc;
	uint16_t spin_delay_event; /* its number in the class Timeout; there is none before 16 */
	bool own_content_locks;	   /* they are bits of a buffer's state, and no LWLocks */
	uint8_t statements_extra;  /* bytes that pgssSharedState has before `median_usage` */
	const char *const *backend_types; /* by BackendType, then NULL */
	const char *proc_array_group_update;
};

/* The newest layout stands in for a major that has none. */
const struct layout *layout_of(int major);

#define PG_SEGMENT_MAGIC 679834894
#define PG_LWLOCK_STRIDE 128 /* LWLockPadded; a lock starts with its 16-bit tranche */
#define PG_ALLOCATION_UNIT 128
#define PG_SLRU_BANK_SLOTS 16
#define PG_NORMAL_PROCESSING 2
#define PG_LW_SHARED 1
#define PG_LAST_FORK 3
#define PG_PROC_IN_VACUUM 0x02
#define PG_BUFFER_DESCRIPTOR_SIZE 64 /* BufferDescPadded */
#define PG_WORKER_TYPE_OFFSET 96     /* bgw_type in BackgroundWorker */

/* In ControlFileData: state, time and checkPointCopy.redo. */
#define PG_CONTROL_STATE 16
#define PG_CONTROL_TIME 24
#define PG_CONTROL_REDO 40
#define PG_DB_IN_PRODUCTION 6

/* In structures that are private to xlog.c, bgworker.c and freelist.c. */
#define PG_INSERT_REDO 152	 /* XLogCtlInsert's RedoRecPtr */
#define PG_PARALLEL_REGISTERED 4 /* BackgroundWorkerArray's parallel_register_count */
#define PG_FIRST_FREE_BUFFER 8	 /* BufferStrategyControl's firstFreeBuffer, until 18 */

/* The top byte of a wait event. */
enum wait_class {
	WAIT_CLASS_NONE,
	WAIT_CLASS_LWLOCK,
	WAIT_CLASS_LOCK = 3,
	WAIT_CLASS_BUFFER,
	WAIT_CLASS_ACTIVITY,
	WAIT_CLASS_CLIENT,
	WAIT_CLASS_EXTENSION,
	WAIT_CLASS_IPC,
	WAIT_CLASS_TIMEOUT,
	WAIT_CLASS_IO,
};

#define PG_WAIT_EVENT(class, number) ((uint32_t)(class) << 24 | (number))

/* PGShmemHeader. With a shared allocator, `used` is the offset of that and there is no `index`. */
struct pg_segment_header {
	int32_t magic, creator;
	uint64_t size, used;
	uint32_t dsm_control;
	uint64_t index;
};

/* The start of ShmemAllocatorData, which is private to shmem.c. */
struct pg_allocator {
	uint64_t used;
	spinlock_word lock;
	uint64_t index;
};

#define PG_SHARED_TRANCHES 256

/* LWLockTrancheShmemData, which is private to lwlock.c. */
struct pg_shared_tranches {
	struct {
		char name[64];
		int32_t first_lock;
	} tranches[PG_SHARED_TRANCHES];
	int32_t count;
};

/* ShmemIndexEnt */
struct pg_index_entry {
	char name[48];
	uint64_t location, size, allocated_size;
};

/* HASHELEMENT, which comes before each entry of a hash table. */
struct pg_hash_element {
	uint64_t next;
	uint32_t hash;
};

#define PG_HASH_FREE_LISTS 32
#define PG_HASH_SEGMENT_BUCKETS 256

/* The start of HASHHDR, which is private to dynahash.c. */
struct pg_hash_header {
	struct {
		spinlock_word mutex;
		int64_t entries;
		uint64_t first;
	} free_lists[PG_HASH_FREE_LISTS];
	uint64_t directory_size, segments;
	uint32_t max_bucket, high_mask, low_mask;
	uint64_t key_size, entry_size;
};

/* The start of HTAB, likewise. From 19 it has one more word before `context`. */
struct pg_hash_table {
	uint64_t header, directory, functions[4], context, name;
	uint8_t shared, fixed, frozen;
	uint64_t key_size;
};

/* The start of BufferUsage. */
struct pg_buffer_usage {
	uint64_t shared_hit, shared_read, shared_dirtied, shared_written, local_hit, local_read;
};

/* The start of PgBackendStatus. */
struct pg_backend_entry {
	int32_t changes, pid;
	uint32_t type;
	int64_t process_start, transaction_start, statement_start, state_start;
	uint32_t database, user;
	uint8_t client[136]; /* a SockAddr */
	uint64_t host_name_and_encryption[5];
	uint32_t state;
	uint64_t application, text;
};

/* The start of 13's PGXACT. */
struct pg_xact {
	uint32_t xid, xmin;
	uint8_t flags, overflowed;
};

/* The start of BufferDesc. The first five fields are its tag. */
struct pg_buffer_descriptor {
	uint32_t tablespace, database, relfilenode, fork, block;
	int32_t id;
	uint32_t state; /* has the header's lock bit; from 19 it has 32 more */
};

/* LOCKTAG */
struct pg_lock_tag {
	uint32_t fields[3];
	uint16_t last_field;
	uint8_t type, method;
};

/* LWLock. Its waiters are a list of indexes in the PGPROC array, with -1 for none. */
struct pg_lwlock {
	uint16_t tranche;
	uint32_t state;
	int32_t first_waiter, last_waiter;
};

#define MAX_PROCS (1 << 19) /* MAX_BACKENDS is 2^18 - 1 */

/* A list of PGPROCs ends with INT32_MAX before 17, and with -1 from then on. */
static inline int32_t proc_number(uint32_t number)
{
	return number < MAX_PROCS ? (int32_t)number : -1;
}

/* procArrayGroupMember and procArrayGroupNext in a PGPROC, and their like for clog. */
struct pg_group_link {
	uint8_t member;
	uint32_t next;
};

/* The start of TransamVariablesData. In 13 `latest_ended` has 32 bits, and `ended` is missing. */
struct pg_transam {
	uint32_t next_oid, oid_count;
	uint64_t next_xid;
	uint32_t limits[8];
	uint64_t latest_ended, ended; /* latestCompletedXid, xactCompletionCount */
};

/* The start of WalUsage. */
struct pg_wal_usage {
	uint64_t records, full_pages, bytes;
};

/* The start of CheckpointStatsData: microseconds since 2000, or 0. */
struct pg_checkpoint_stats {
	int64_t start, write, sync, sync_end, end;
};

/* pgssSharedState, which is private to pg_stat_statements.c. 13 lacks the last two. */
struct pg_statements_state {
	uint64_t lock, median_usage, mean_length, mutex, extent;
	int32_t writers, collections;
	uint64_t evictions, reset;
};

/* SpinDelayStatus */
struct pg_spin_status {
	int32_t spins, delays, cur_delay;
	uint64_t file;
	int32_t line;
	uint64_t function;
};

/* LWLockHandle, which is private to lwlock.c. */
struct pg_held_lwlock {
	uint64_t lock;
	uint32_t mode;
};

#endif
