// SPDX-License-Identifier: MIT
/* Says from inside a server where things are, by its own headers, and makes more of them. */
#include "postgres.h"

#include "access/relation.h"
#include "access/slru.h"
#include "access/xlog.h"
#include "catalog/pg_control.h"
#include "executor/instrument.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/buf_internals.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/pg_shmem.h"
#include "storage/proc.h"
#include "storage/shmem.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#if PG_VERSION_NUM >= 140000
#include "utils/wait_event.h"
#endif

#include "../../extension/versions.h"

/* The table under test, compiled beside the headers that it describes. */
#include "bpf/shared/content_locks.h"
#include "bpf/shared/lock_tags.h"
#include "../../../user/pgstall/server/layout.c" /* NOLINT(bugprone-suspicious-include) */

PG_MODULE_MAGIC;

#define SAME_FIELD(ours, our_field, theirs, their_field)                                           \
	_Static_assert(offsetof(struct ours, our_field) == offsetof(theirs, their_field) &&        \
			       sizeof(((struct ours *)0)->our_field) ==                            \
				       sizeof(__typeof__(((theirs *)0)->their_field)),             \
		       #their_field)

SAME_FIELD(pg_segment_header, magic, PGShmemHeader, magic);
SAME_FIELD(pg_segment_header, size, PGShmemHeader, totalsize);
SAME_FIELD(pg_segment_header, dsm_control, PGShmemHeader, dsm_control);
SAME_FIELD(pg_hash_element, next, HASHELEMENT, link);
SAME_FIELD(pg_buffer_usage, shared_hit, BufferUsage, shared_blks_hit);
SAME_FIELD(pg_buffer_usage, shared_read, BufferUsage, shared_blks_read);
SAME_FIELD(pg_buffer_usage, local_hit, BufferUsage, local_blks_hit);
SAME_FIELD(pg_buffer_usage, local_read, BufferUsage, local_blks_read);
SAME_FIELD(pg_backend_entry, pid, PgBackendStatus, st_procpid);
SAME_FIELD(pg_backend_entry, type, PgBackendStatus, st_backendType);
SAME_FIELD(pg_backend_entry, database, PgBackendStatus, st_databaseid);
SAME_FIELD(pg_backend_entry, user, PgBackendStatus, st_userid);
SAME_FIELD(pg_backend_entry, transaction_start, PgBackendStatus, st_xact_start_timestamp);
SAME_FIELD(pg_backend_entry, statement_start, PgBackendStatus, st_activity_start_timestamp);
SAME_FIELD(pg_backend_entry, state_start, PgBackendStatus, st_state_start_timestamp);
SAME_FIELD(pg_backend_entry, client, PgBackendStatus, st_clientaddr);
SAME_FIELD(pg_backend_entry, state, PgBackendStatus, st_state);
SAME_FIELD(pg_backend_entry, application, PgBackendStatus, st_appname);
SAME_FIELD(pg_backend_entry, text, PgBackendStatus, st_activity_raw);
_Static_assert(STATE_RUNNING == STATE_IDLE + 1 && STATE_IDLEINTRANSACTION == STATE_IDLE + 2 &&
		       STATE_FASTPATH == STATE_IDLE + 3 &&
		       STATE_IDLEINTRANSACTION_ABORTED == STATE_IDLE + 4,
	       "states");
_Static_assert(PG_CONTROL_STATE == offsetof(ControlFileData, state) &&
		       PG_CONTROL_TIME == offsetof(ControlFileData, time) &&
		       PG_CONTROL_REDO == offsetof(ControlFileData, checkPointCopy.redo) &&
		       PG_DB_IN_PRODUCTION == DB_IN_PRODUCTION,
	       "ControlFileData");
_Static_assert(PG_PROC_IN_VACUUM == PROC_IN_VACUUM, "flags");
SAME_FIELD(pg_buffer_descriptor, fork, BufferDesc, tag.forkNum);
SAME_FIELD(pg_buffer_descriptor, block, BufferDesc, tag.blockNum);
SAME_FIELD(pg_buffer_descriptor, id, BufferDesc, buf_id);
_Static_assert(offsetof(struct pg_buffer_descriptor, state) == offsetof(BufferDesc, state),
	       "state");
_Static_assert(PG_LAST_FORK == MAX_FORKNUM, "forks");
SAME_FIELD(pg_lock_tag, last_field, LOCKTAG, locktag_field4);
SAME_FIELD(pg_lock_tag, type, LOCKTAG, locktag_type);
SAME_FIELD(pg_lwlock, state, LWLock, state);
SAME_FIELD(pg_lwlock, first_waiter, LWLock, waiters.head);
SAME_FIELD(pg_lwlock, last_waiter, LWLock, waiters.tail);
SAME_FIELD(pg_spin_status, delays, SpinDelayStatus, delays);
SAME_FIELD(pg_spin_status, file, SpinDelayStatus, file);
SAME_FIELD(pg_spin_status, line, SpinDelayStatus, line);
SAME_FIELD(pg_spin_status, function, SpinDelayStatus, func);
SAME_FIELD(pg_wal_usage, full_pages, WalUsage, wal_fpi);
SAME_FIELD(pg_wal_usage, bytes, WalUsage, wal_bytes);
SAME_FIELD(pg_checkpoint_stats, write, CheckpointStatsData, ckpt_write_t);
SAME_FIELD(pg_checkpoint_stats, end, CheckpointStatsData, ckpt_end_t);
_Static_assert(PG_BUFFER_DESCRIPTOR_SIZE == sizeof(BufferDescPadded), "BufferDescPadded");
_Static_assert(sizeof(struct raw_lock_tag) == sizeof(LOCKTAG) && !offsetof(LOCK, tag) &&
		       !offsetof(LOCALLOCK, tag.lock) && !offsetof(PROCLOCK, tag.myLock),
	       "LOCKTAG");
_Static_assert(LOCAL_LOCK_HASH_OFFSET == offsetof(LOCALLOCK, hashcode), "LOCALLOCK");
_Static_assert(PROC_LOCK_LINK_OFFSET == offsetof(PROCLOCK, procLink), "PROCLOCK");
_Static_assert(LOCK_PARTITION_STRIDE == sizeof(LWLockPadded) &&
		       LOCK_LIST_HEAD_SIZE == sizeof(((PGPROC *)0)->myProcLocks[0]),
	       "partitions");
_Static_assert(PG_WORKER_TYPE_OFFSET == offsetof(BackgroundWorker, bgw_type), "BackgroundWorker");
_Static_assert(sizeof(struct pg_hash_element) == MAXALIGN(sizeof(HASHELEMENT)), "HASHELEMENT");
_Static_assert(PG_SEGMENT_MAGIC == PGShmemMagic, "magic");
_Static_assert(PG_LWLOCK_STRIDE == sizeof(LWLockPadded) && !offsetof(LWLock, tranche), "LWLock");
_Static_assert(PG_ALLOCATION_UNIT == PG_CACHE_LINE_SIZE, "cache line");
_Static_assert(PG_NORMAL_PROCESSING == NormalProcessing && PG_LW_SHARED == LW_SHARED, "modes");
_Static_assert(!offsetof(PROC_HDR, allProcs), "PROC_HDR");

#if PG_VERSION_NUM >= 190000
SAME_FIELD(pg_segment_header, used, PGShmemHeader, content_offset);
_Static_assert(CONTENT_EVENT_EXCLUSIVE == WAIT_EVENT_BUFFER_EXCLUSIVE &&
		       CONTENT_EVENT_SHARED == WAIT_EVENT_BUFFER_SHARED &&
		       CONTENT_EVENT_SHARE_EXCLUSIVE == WAIT_EVENT_BUFFER_SHARE_EXCLUSIVE,
	       "events");
_Static_assert(CONTENT_SHARED_SHIFT == BM_LOCK_SHIFT && CONTENT_SHARED_MASK == MAX_BACKENDS &&
		       CONTENT_SHARE_EXCLUSIVE == BM_LOCK_VAL_SHARE_EXCLUSIVE &&
		       CONTENT_EXCLUSIVE == BM_LOCK_VAL_EXCLUSIVE,
	       "bits");
_Static_assert(CONTENT_WAITERS_OFFSET ==
		       offsetof(BufferDesc, lock_waiters) - offsetof(BufferDesc, state),
	       "waiters");
_Static_assert((int)CONTENT_HELD_SHARED == BUFFER_LOCK_SHARE &&
		       (int)CONTENT_HELD_SHARE_EXCLUSIVE == BUFFER_LOCK_SHARE_EXCLUSIVE &&
		       (int)CONTENT_HELD_EXCLUSIVE == BUFFER_LOCK_EXCLUSIVE,
	       "holds");
#define CONTENT_TRANCHE CONTENT_LOCK_TRANCHE
/* The allocator is private. Its lock follows one word. */
#define SHMEM_LOCK ((char *)segment_start() + segment_start()->content_offset + sizeof(Size))

static PGShmemHeader *segment_start(void)
{
	char *page = (char *)TYPEALIGN_DOWN(4096, ProcGlobal);

	while (ShmemAddrIsValid(page - 1))
		page -= 4096;
	return (PGShmemHeader *)page;
}

#else
SAME_FIELD(pg_segment_header, used, PGShmemHeader, freeoffset);
SAME_FIELD(pg_segment_header, index, PGShmemHeader, index);
SAME_FIELD(pg_index_entry, name, ShmemIndexEnt, key);
SAME_FIELD(pg_index_entry, location, ShmemIndexEnt, location);
SAME_FIELD(pg_index_entry, size, ShmemIndexEnt, size);
#define CONTENT_TRANCHE LWTRANCHE_BUFFER_CONTENT
#define SHMEM_LOCK ShmemLock
extern slock_t *ShmemLock; /* no header has it in every version */
#endif

#if PG_VERSION_NUM >= 160000
#define SPIN_DELAY_EVENT (WAIT_EVENT_SPIN_DELAY - PG_WAIT_TIMEOUT)
#else
#define SPIN_DELAY_EVENT 0
#endif

#if PG_VERSION_NUM >= 170000
#define LOCAL_XID offsetof(PGPROC, vxid.lxid)
#define BANK_LOCKS offsetof(SlruSharedData, bank_locks)
_Static_assert(!offsetof(SlruSharedData, num_slots) &&
		       offsetof(SlruSharedData, buffer_locks) + 8 == BANK_LOCKS,
	       "SlruSharedData");
#else
#define BANK_LOCKS 0
#define LOCAL_XID offsetof(PGPROC, lxid)
#endif

#if PG_VERSION_NUM >= 140000
#define WAIT_EVENT_POINTER (&my_wait_event_info)
#define BUFFER_IO_EVENT (WAIT_EVENT_BUFFER_IO - PG_WAIT_IPC)
#define QUERY_ID offsetof(PgBackendStatus, st_query_id)
#define SUBXACT_OVERFLOWED offsetof(PGPROC, subxidStatus.overflowed)
#define PROC_OFFSET(member) offsetof(PGPROC, member)
_Static_assert(PROC_OFFSET(xmin) == PROC_OFFSET(xid) + 4, "xmin");
#else
#define WAIT_EVENT_POINTER NULL
#define BUFFER_IO_EVENT 0
#define QUERY_ID 0
#define SUBXACT_OVERFLOWED 0
#define PROC_OFFSET(member) 0
SAME_FIELD(pg_xact, xmin, PGXACT, xmin);
SAME_FIELD(pg_xact, flags, PGXACT, vacuumFlags);
SAME_FIELD(pg_xact, overflowed, PGXACT, overflowed);
#endif

#define ROW_LOCKS 5
#define ENTRY_BYTES 200
#define TABLE_ENTRIES 1000

void _PG_init(void);

static void request_locks(void)
{
	RequestNamedLWLockTranche("oracle_row", ROW_LOCKS);
	RequestNamedLWLockTranche("oracle_one", 1);
	RequestAddinShmemSpace(2 << 20);
}

#if PG_VERSION_NUM >= 150000
static shmem_request_hook_type next_request_hook;

static void request_hook(void)
{
	if (next_request_hook)
		next_request_hook();
	request_locks();
}

void _PG_init(void)
{
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_hook;
}
#else
void _PG_init(void)
{
	request_locks();
}
#endif

static void add_layout(StringInfo out)
{
	const struct layout *layout = layout_of(PG_VERSION_NUM / 10000);

	appendStringInfo(out, "our_individual_lwlocks=%d ", layout->individual_lwlocks);
	appendStringInfo(out, "our_slru_bank_locks=%d ", layout->slru_bank_locks);
	appendStringInfo(out, "our_wait_event_pointer=%d ", layout->wait_event_pointer);
	appendStringInfo(out, "our_indexed_procs=%d ", layout->indexed_procs);
	appendStringInfo(out, "our_database_types=%u ", layout->database_types);
}

#define PAIR(ours, theirs) appendStringInfo(&out, #ours "=%d=%d\n", layout->ours, (int)(theirs))

/* A line of "name=ours=theirs" for each of the table's offsets and names. */
PG_FUNCTION_INFO_V1(oracle_pairs);
Datum oracle_pairs(PG_FUNCTION_ARGS)
{
	const struct layout *layout = layout_of(PG_VERSION_NUM / 10000);
	StringInfoData out;
	int type = 0;

	initStringInfo(&out);
	PAIR(proc.size, sizeof(PGPROC));
	PAIR(proc.pid, offsetof(PGPROC, pid));
	PAIR(proc.wait_event, offsetof(PGPROC, wait_event_info));
	PAIR(proc.lwlock_waiting, offsetof(PGPROC, lwWaiting));
	PAIR(proc.lwlock_waiting + 1, offsetof(PGPROC, lwWaitMode));
	PAIR(proc.lwlock_link, offsetof(PGPROC, lwWaitLink.next));
	PAIR(proc.lock_lists, offsetof(PGPROC, myProcLocks));
	PAIR(proc.proc_array_group, offsetof(PGPROC, procArrayGroupMember));
	PAIR(proc.proc_array_group + 4, offsetof(PGPROC, procArrayGroupNext));
	PAIR(proc.xact_group, offsetof(PGPROC, clogGroupMember));
	PAIR(proc.xact_group + 4, offsetof(PGPROC, clogGroupNext));
	PAIR(proc.fast_path_bits, offsetof(PGPROC, fpLockBits));
	PAIR(proc.local_xid, LOCAL_XID);
	PAIR(proc.subxact_overflowed, SUBXACT_OVERFLOWED);
	PAIR(proc.xid, PROC_OFFSET(xid));
	PAIR(proc.flags, PROC_OFFSET(statusFlags));
	PAIR(proc.group_leader, offsetof(PGPROC, lockGroupLeader));
	PAIR(entry_idle, STATE_IDLE);
	PAIR(checkpoint_time, offsetof(ControlFileData, checkPointCopy.time));
	PAIR(proc_count, offsetof(PROC_HDR, allProcCount));
	PAIR(entry_size, sizeof(PgBackendStatus));
	PAIR(entry_query_id, QUERY_ID);
	PAIR(content_lock, (uintptr_t)buffer_content_lock((BufferDesc *)0));
	PAIR(ipc.proc_array_group, WAIT_EVENT_PROCARRAY_GROUP_UPDATE - PG_WAIT_IPC);
	PAIR(ipc.xact_group, WAIT_EVENT_XACT_GROUP_UPDATE - PG_WAIT_IPC);
	PAIR(ipc.buffer_io, BUFFER_IO_EVENT);
	PAIR(spin_delay_event, SPIN_DELAY_EVENT);
	do
		appendStringInfo(&out, "type %d=%s=%s\n", type,
				 layout->backend_types[type] ?: "unknown process type",
				 GetBackendTypeDesc(type));
	while (layout->backend_types[type++]);
	PG_RETURN_TEXT_P(cstring_to_text(out.data));
}

#define FACT(name, value) appendStringInfo(&out, #name "=%lu ", (unsigned long)(value))

/* "name=number " for each. */
PG_FUNCTION_INFO_V1(oracle_facts);
Datum oracle_facts(PG_FUNCTION_ARGS)
{
	HASHCTL options = { .keysize = 4, .entrysize = 4 };
	StringInfoData out;

	initStringInfo(&out);
	add_layout(&out);
	FACT(individual_lwlocks, NUM_INDIVIDUAL_LWLOCKS);
	FACT(slru_bank_locks, BANK_LOCKS);
	FACT(wait_event_pointer, WAIT_EVENT_POINTER);
	FACT(database_types,
	     1 << B_INVALID | 1 << B_BACKEND | 1 << B_AUTOVAC_WORKER | 1 << B_BG_WORKER);
	FACT(first_user_tranche, LWTRANCHE_FIRST_USER_DEFINED);
	FACT(wal_insert_tranche, LWTRANCHE_WAL_INSERT);
	FACT(proc_array_group_event, WAIT_EVENT_PROCARRAY_GROUP_UPDATE);
	FACT(xact_group_event, WAIT_EVENT_XACT_GROUP_UPDATE);
	FACT(lwlock_class, PG_WAIT_LWLOCK);
	FACT(main_lwlocks, MainLWLockArray);
	FACT(proc_array_lock, ProcArrayLock);
	FACT(buffer_mapping, BufMappingPartitionLockByIndex(0));
	FACT(lock_manager, LockHashPartitionLockByIndex(0));
	FACT(predicate_lock_manager, &MainLWLockArray[PREDICATELOCK_MANAGER_LWLOCK_OFFSET]);
	FACT(row, GetNamedLWLockTranche("oracle_row"));
	FACT(one, GetNamedLWLockTranche("oracle_one"));
	FACT(shmem_lock, SHMEM_LOCK);
	FACT(proc_global, ProcGlobal);
#if PG_VERSION_NUM >= 190000
	FACT(free_procs_lock, &ProcGlobal->freeProcsLock);
#endif
	FACT(all_procs, ProcGlobal->allProcs);
	FACT(my_proc, MyProc);
	FACT(proc_count, ProcGlobal->allProcCount);
	FACT(lock_manager_tranche, LWTRANCHE_LOCK_MANAGER);
	FACT(buffer_content_tranche, CONTENT_TRANCHE);
	FACT(local_table, hash_create("oracle local", 8, &options, HASH_ELEM | HASH_BLOBS));
	FACT(server_string, GetBackendTypeDesc(B_CHECKPOINTER));
	FACT(library_string, __func__);
	FACT(buffers, pgBufferUsage.shared_blks_hit + pgBufferUsage.shared_blks_read +
			      pgBufferUsage.local_blks_hit + pgBufferUsage.local_blks_read);
	PG_RETURN_TEXT_P(cstring_to_text(out.data));
}

/* Shows a wait event in pg_stat_activity, and returns the pid to look for there. */
PG_FUNCTION_INFO_V1(oracle_report_wait);
Datum oracle_report_wait(PG_FUNCTION_ARGS)
{
	pgstat_report_wait_start(PG_GETARG_INT32(0));
	PG_RETURN_INT32(MyProcPid);
}

/* "type:name" as pg_stat_activity gets them. */
PG_FUNCTION_INFO_V1(oracle_name_wait);
Datum oracle_name_wait(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(
		cstring_to_text(psprintf("%s:%s", pgstat_get_wait_event_type(PG_GETARG_INT32(0)),
					 pgstat_get_wait_event(PG_GETARG_INT32(0)))));
}

/* Before 17 extensions share one event. */
PG_FUNCTION_INFO_V1(oracle_new_event);
Datum oracle_new_event(PG_FUNCTION_ARGS)
{
#if PG_VERSION_NUM >= 170000
	PG_RETURN_INT32(WaitEventExtensionNew(text_to_cstring(PG_GETARG_TEXT_PP(0))));
#else
	PG_RETURN_INT32(PG_WAIT_EXTENSION);
#endif
}

/* Until 19 this registers it in one process only, and nowhere if the name is empty. */
PG_FUNCTION_INFO_V1(oracle_new_tranche);
Datum oracle_new_tranche(PG_FUNCTION_ARGS)
{
	const char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	int tranche = tranche_new(name);

	if (name[0])
		tranche_register(tranche, MemoryContextStrdup(TopMemoryContext, name));
	PG_RETURN_INT32(tranche);
}

/* Leaves it out of the index if the name is empty. */
PG_FUNCTION_INFO_V1(oracle_allocate);
Datum oracle_allocate(PG_FUNCTION_ARGS)
{
	const char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	int size = PG_GETARG_INT32(1);
	bool found;

	PG_RETURN_INT64((int64)(name[0] ? ShmemInitStruct(name, size, &found) : ShmemAlloc(size)));
}

static HTAB *attach_table(const char *name, int max, Size size)
{
	HASHCTL options = { .keysize = sizeof(int), .entrysize = ENTRY_BYTES };

#if PG_VERSION_NUM >= 190000
	/* Attaching checks the size, which depends on that of the entries. */
	if (size)
		options.entrysize = 8;
	while (hash_estimate_size(max, options.entrysize) < size)
		options.entrysize += 8;
#endif
	return shared_table_init(name, 8, max, &options, HASH_ELEM | HASH_BLOBS);
}

/* Makes a shared table if need be, grows it to that many entries, and returns its HTAB. */
PG_FUNCTION_INFO_V1(oracle_fill_table);
Datum oracle_fill_table(PG_FUNCTION_ARGS)
{
	HTAB *table = attach_table(text_to_cstring(PG_GETARG_TEXT_PP(0)), TABLE_ENTRIES, 0);

	for (int key = 0; key < PG_GETARG_INT32(1); key++)
		hash_search(table, &key, HASH_ENTER, NULL);
	PG_RETURN_INT64((int64)table);
}

/* The addresses of the entries of a shared table, given its capacity and its bytes. */
PG_FUNCTION_INFO_V1(oracle_entries);
Datum oracle_entries(PG_FUNCTION_ARGS)
{
	HASH_SEQ_STATUS scan;
	StringInfoData out;

	initStringInfo(&out);
	hash_seq_init(&scan, attach_table(text_to_cstring(PG_GETARG_TEXT_PP(0)), PG_GETARG_INT32(1),
					  PG_GETARG_INT32(2)));
	for (void *entry; (entry = hash_seq_search(&scan));)
		appendStringInfo(&out, "%lu ", (unsigned long)entry);
	PG_RETURN_TEXT_P(cstring_to_text(out.data));
}

PG_FUNCTION_INFO_V1(oracle_new_segment);
Datum oracle_new_segment(PG_FUNCTION_ARGS)
{
	dsm_segment *segment = dsm_create(8192, 0);

	dsm_pin_mapping(segment);
	PG_RETURN_INT64((int64)dsm_segment_address(segment));
}

/* The lock of the nth bank of the SLRU at an address. */
PG_FUNCTION_INFO_V1(oracle_bank_lock);
Datum oracle_bank_lock(PG_FUNCTION_ARGS)
{
#if PG_VERSION_NUM >= 170000
	SlruShared shared = (SlruShared)PG_GETARG_INT64(0);

	PG_RETURN_INT64((int64)&shared->bank_locks[PG_GETARG_INT32(1)]);
#else
	PG_RETURN_NULL();
#endif
}

/* Holds the first two locks of the row, exclusive and shared, until the backend exits. */
PG_FUNCTION_INFO_V1(oracle_hold);
Datum oracle_hold(PG_FUNCTION_ARGS)
{
	LWLockPadded *row = GetNamedLWLockTranche("oracle_row");

	LWLockAcquire(&row[0].lock, LW_EXCLUSIVE);
	LWLockAcquire(&row[1].lock, LW_SHARED);
	PG_RETURN_VOID();
}

/* The content lock of a block of a relation. */
PG_FUNCTION_INFO_V1(oracle_content_lock);
Datum oracle_content_lock(PG_FUNCTION_ARGS)
{
	Relation relation = relation_open(PG_GETARG_OID(0), AccessShareLock);
	Buffer buffer = ReadBuffer(relation, PG_GETARG_INT32(1));

	ReleaseBuffer(buffer);
	relation_close(relation, AccessShareLock);
	PG_RETURN_INT64((int64)buffer_content_lock(GetBufferDescriptor(buffer - 1)));
}
