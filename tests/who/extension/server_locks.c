// SPDX-License-Identifier: MIT
/* Holds the server's own locks on cue, and takes locks from known callers and as known queries. */
#include "postgres.h"

#include <unistd.h>

#include "access/relation.h"
#include "fmgr.h"
#include "pgstat.h"
#include "storage/buf_internals.h"
#include "storage/fd.h"
#include "storage/lock.h"
#include "storage/spin.h"

#include "../../extension/versions.h"

PG_MODULE_MAGIC;

#define CUE_FILE "holding"
#define NAP_US 1000

/* Makes a file in the data directory, and returns once the test has removed it. */
static void hold_on_cue(void)
{
	close(creat(CUE_FILE, 0600));
	while (!access(CUE_FILE, F_OK))
		pg_usleep(NAP_US);
}

/* hold_page(relation, block, header): its content lock, or else the lock in its header. */
PG_FUNCTION_INFO_V1(hold_page);
Datum hold_page(PG_FUNCTION_ARGS)
{
	Relation relation = relation_open(PG_GETARG_OID(0), AccessShareLock);
	Buffer buffer = ReadBuffer(relation, PG_GETARG_INT32(1));
	BufferDesc *descriptor = GetBufferDescriptor(buffer - 1);

	if (PG_GETARG_BOOL(2)) {
		uint64 state = LockBufHdr(descriptor);

		hold_on_cue();
		buffer_header_unlock(descriptor, state);
	} else {
		LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
		hold_on_cue();
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	}
	ReleaseBuffer(buffer);
	relation_close(relation, AccessShareLock);
	PG_RETURN_VOID();
}

/* hold_io(relation) makes its first page look as if this backend were still reading it. */
PG_FUNCTION_INFO_V1(hold_io);
Datum hold_io(PG_FUNCTION_ARGS)
{
	Relation relation = relation_open(PG_GETARG_OID(0), AccessShareLock);
	Buffer buffer = ReadBuffer(relation, 0);
	BufferDesc *descriptor = GetBufferDescriptor(buffer - 1);
	pg_atomic_uint32 *flags = (pg_atomic_uint32 *)&descriptor->state;

	pg_atomic_fetch_or_u32(flags, (uint32)BM_IO_IN_PROGRESS);
	pg_atomic_fetch_and_u32(flags, ~(uint32)BM_VALID);
	hold_on_cue();
	pg_atomic_fetch_or_u32(flags, (uint32)BM_VALID);
	pg_atomic_fetch_and_u32(flags, ~(uint32)BM_IO_IN_PROGRESS);
#if PG_VERSION_NUM >= 140000
	ConditionVariableBroadcast(BufferDescriptorGetIOCV(descriptor));
#endif
	ReleaseBuffer(buffer);
	relation_close(relation, AccessShareLock);
	PG_RETURN_VOID();
}

static void hold_main_locks(int first, int count)
{
	for (int i = first; i < first + count; i++)
		LWLockAcquire(&MainLWLockArray[i].lock, LW_EXCLUSIVE);
	hold_on_cue();
	for (int i = first; i < first + count; i++)
		LWLockRelease(&MainLWLockArray[i].lock);
}

PG_FUNCTION_INFO_V1(hold_lock_manager);
Datum hold_lock_manager(PG_FUNCTION_ARGS)
{
	hold_main_locks(LOCK_MANAGER_LWLOCK_OFFSET, NUM_LOCK_PARTITIONS);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(hold_wal_buffers);
Datum hold_wal_buffers(PG_FUNCTION_ARGS)
{
	hold_main_locks((LWLockPadded *)WALBufMappingLock - MainLWLockArray, 1);
	PG_RETURN_VOID();
}

static __attribute__((noipa)) void first_caller(void)
{
	LWLockAcquire(AutoFileLock, LW_SHARED);
	LWLockRelease(AutoFileLock);
}

static __attribute__((noipa)) void second_caller(void)
{
	LWLockAcquire(AutoFileLock, LW_SHARED);
	LWLockRelease(AutoFileLock);
}

/* acquire_from_callers(first, second): how often each of them takes AutoFile. */
PG_FUNCTION_INFO_V1(acquire_from_callers);
Datum acquire_from_callers(PG_FUNCTION_ARGS)
{
	for (int i = 0; i < PG_GETARG_INT32(0); i++)
		first_caller();
	for (int i = 0; i < PG_GETARG_INT32(1); i++)
		second_caller();
	PG_RETURN_VOID();
}

/* spin_as_queries(count). To the tracer, each call of s_lock is a contended acquisition. */
PG_FUNCTION_INFO_V1(spin_as_queries);
Datum spin_as_queries(PG_FUNCTION_ARGS)
{
	static slock_t lock;

	for (int id = 1; id <= PG_GETARG_INT32(0); id++) {
#if PG_VERSION_NUM >= 140000
		pgstat_report_query_id(id, true);
#endif
		s_lock(&lock, "server_locks.c", __LINE__, __func__);
		SpinLockRelease(&lock);
	}
	PG_RETURN_VOID();
}
