// SPDX-License-Identifier: MIT
/* Keeps locks from one statement to the next, or leaks them. Each backend loads it for itself. */
#include "postgres.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/relation.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/dsm.h"
#include "storage/lwlock.h"
#include "storage/spin.h"

PG_MODULE_MAGIC;

#define FUNCTION(name)                                                                             \
	PG_FUNCTION_INFO_V1(name);                                                                 \
	Datum name(PG_FUNCTION_ARGS)

#define ARGUMENT(type) ((type *)PG_GETARG_INT64(0))

/* The address of an LWLock that no backend needs in order to log in. */
FUNCTION(plain_lock)
{
	PG_RETURN_INT64((int64)SyncScanLock);
}

/* take(address, shared) */
FUNCTION(take)
{
	LWLockAcquire(ARGUMENT(LWLock), PG_GETARG_BOOL(1) ? LW_SHARED : LW_EXCLUSIVE);
	PG_RETURN_VOID();
}

FUNCTION(give_back)
{
	LWLockRelease(ARGUMENT(LWLock));
	PG_RETURN_VOID();
}

FUNCTION(take_for_ever)
{
	for (;;) {
		LWLockAcquire(ARGUMENT(LWLock), LW_EXCLUSIVE);
		LWLockRelease(ARGUMENT(LWLock));
	}
}

/* leak(address, shared) counts one more holder in the lock, which no process knows of. */
FUNCTION(leak)
{
	LWLock model;
	uint32 unlocked;

	LWLockInitialize(&model, 0);
	unlocked = pg_atomic_read_u32(&model.state);
	LWLockAcquire(&model, PG_GETARG_BOOL(1) ? LW_SHARED : LW_EXCLUSIVE);
	pg_atomic_fetch_add_u32(&ARGUMENT(LWLock)->state,
				(int32)(pg_atomic_read_u32(&model.state) - unlocked));
	LWLockRelease(&model);
	PG_RETURN_VOID();
}

FUNCTION(leak_spinlock)
{
	*ARGUMENT(volatile slock_t) = 1;
	PG_RETURN_VOID();
}

static void sleep_for_good(int number)
{
	for (;;)
		pg_usleep(1000000);
}

/* hold_in_handler(address) takes a spinlock, and a signal then keeps it from letting go. */
FUNCTION(hold_in_handler)
{
	slock_t *lock = ARGUMENT(slock_t);

	sigaction(SIGRTMIN, &(struct sigaction){ .sa_handler = sleep_for_good }, NULL);
	SpinLockAcquire(lock);
	kill(MyProcPid, SIGRTMIN);
	SpinLockRelease(lock);
	PG_RETURN_VOID();
}

/* take_under_spinlock(address, LWLock's address) */
FUNCTION(take_under_spinlock)
{
	slock_t *lock = ARGUMENT(slock_t);

	SpinLockAcquire(lock);
	LWLockAcquire((LWLock *)PG_GETARG_INT64(1), LW_EXCLUSIVE);
	SpinLockRelease(lock);
	PG_RETURN_VOID();
}

/* Makes a dynamic segment that starts with an LWLock, and returns its handle. */
FUNCTION(make_segment)
{
	dsm_segment *segment = dsm_create(sizeof(LWLock), 0);
	dsm_handle handle = dsm_segment_handle(segment);

	LWLockInitialize(dsm_segment_address(segment), LWTRANCHE_PARALLEL_APPEND);
	dsm_pin_segment(segment);
	dsm_detach(segment);
	PG_RETURN_INT64(handle);
}

/* attach(handle, pages) returns the segment's address, after using up that many free pages. */
FUNCTION(attach)
{
	dsm_segment *segment;

	for (int i = 0; i < PG_GETARG_INT32(1); i++)
		if (mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
			elog(ERROR, "cannot map a page: %m");
	segment = dsm_attach(PG_GETARG_INT64(0));
	dsm_pin_mapping(segment);
	PG_RETURN_INT64((int64)dsm_segment_address(segment));
}

/* take_page(relation, fork, block) touches a page, and keeps it locked while a file exists. */
FUNCTION(take_page)
{
	Relation relation = relation_open(PG_GETARG_OID(0), AccessShareLock);
	Buffer buffer = ReadBufferExtended(relation, PG_GETARG_INT32(1), PG_GETARG_INT32(2),
					   RBM_NORMAL, NULL);
	const volatile char *bytes = BufferGetPage(buffer);

	(void)(bytes[0] + bytes[BLCKSZ - 1]);
	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	relation_close(relation, NoLock);
	close(creat(psprintf("has_page.%d", MyProcPid), S_IRUSR));
	while (access("keep_pages", F_OK) == 0)
		pg_usleep(10000);
	UnlockReleaseBuffer(buffer);
	PG_RETURN_VOID();
}
