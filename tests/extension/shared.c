// SPDX-License-Identifier: MIT
/* Makes the extension's locks, and finds the one that a test means. */
#include "known_waits.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "access/relation.h"
#include "access/slru.h"
#include "catalog/namespace.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/buf_internals.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

#define MAX_PIDS (4 << 20)
#define TABLE_ENTRIES 16
#define SPARE_SHARED_BYTES 65536

PG_MODULE_MAGIC;

struct shared *shared;
slock_t *hostile_spinlock;
HTAB *shared_table;

static shmem_startup_hook_type next_startup;

static void request_memory(void)
{
	RequestAddinShmemSpace(sizeof(struct shared) + SPARE_SHARED_BYTES);
	RequestNamedLWLockTranche("known_waits", LOCK_COUNT);
	RequestNamedLWLockTranche(HOSTILE_NAME, 1);
}

#if PG_VERSION_NUM >= 150000
static shmem_request_hook_type next_request;

static void request_hook(void)
{
	if (next_request)
		next_request();
	request_memory();
}
#endif

static void initialize_tranche(LWLock *locks, int count, const char *name)
{
	int tranche = tranche_new(name);

	for (int i = 0; i < count; i++)
		LWLockInitialize(&locks[i], tranche);
}

/* Runs in the postmaster, on memory that is still zero. Backends inherit the pointers. */
static void startup_hook(void)
{
	HASHCTL control = { .keysize = sizeof(int), .entrysize = sizeof(int) };
	bool found;

	if (next_startup)
		next_startup();
	shared = ShmemInitStruct("known_waits", sizeof(*shared), &found);
	hostile_spinlock = ShmemInitStruct(HOSTILE_NAME, sizeof(slock_t), &found);
	shared_table = shared_table_init("known_waits shared", TABLE_ENTRIES, TABLE_ENTRIES,
					 &control, HASH_ELEM | HASH_BLOBS);
	initialize_tranche(shared->dynamic_lwlocks, LOCK_COUNT, "known_waits dynamic");
	initialize_tranche(shared->crowd_lwlocks, CROWD_COUNT, "known_waits crowd");
	tranche_register(shared->crowd_lwlocks[0].tranche, "known_waits crowd");
}

PGDLLEXPORT void _PG_init(void);
void _PG_init(void)
{
#if PG_VERSION_NUM >= 150000
	next_request = shmem_request_hook;
	shmem_request_hook = request_hook;
#else
	request_memory();
#endif
	next_startup = shmem_startup_hook;
	shmem_startup_hook = startup_hook;
}

#define SEGMENTS_START (1UL << 40)

volatile uint8 *my_cue(void)
{
	static uint8 *cues;

	if (!cues) {
		int fd = open("cues", O_RDWR);
		void *map = mmap(NULL, MAX_PIDS, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

		if (map == MAP_FAILED)
			elog(ERROR, "cannot map the file of cues: %m");
		close(fd);
		cues = map;
	}
	/* Take the page fault now, not with a lock held. */
	__atomic_fetch_or(&cues[MyProcPid], 0, __ATOMIC_RELAXED);
	return &cues[MyProcPid];
}

/* A spinlock that each process maps at an address of its own, as it does a dynamic segment. */
static slock_t *segment_spinlock(void)
{
	static slock_t *lock;

	if (!lock) {
		int fd = open("cues", O_RDWR);

		/* No process has the pid 0, so nothing else uses the first cue. */
		lock = mmap((void *)(SEGMENTS_START + (uintptr_t)MyProcPid * PAGE_BYTES),
			    PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
		if (lock == MAP_FAILED)
			elog(ERROR, "cannot map the file of cues: %m");
		close(fd);
	}
	return lock;
}

volatile char *fresh_pages(size_t count)
{
	void *pages = mmap(NULL, count * PAGE_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		elog(ERROR, "cannot map pages: %m");
	madvise(pages, count * PAGE_BYTES, MADV_NOHUGEPAGE);
	return pages;
}

bool argument_is(FunctionCallInfo fcinfo, int number, const char *word)
{
	return strcmp(text_to_cstring(PG_GETARG_TEXT_PP(number)), word) == 0;
}

#if PG_VERSION_NUM >= 190000
/* The size of an SLRU can no longer be asked for, so the server's own view is. */
static char *shared_structure(const char *name)
{
	int64 distance;
	bool is_null;

	SPI_connect();
	SPI_execute(
		psprintf(
			"SELECT it.off - ours.off FROM pg_shmem_allocations it, pg_shmem_allocations ours"
			" WHERE it.name = '%s' AND ours.name = 'known_waits'",
			name),
		true, 1);
	distance = DatumGetInt64(
		SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &is_null));
	SPI_finish();
	return (char *)shared + distance;
}
#endif

/* The lock over the first page of commit status. */
static LWLock *commit_status_lock(void)
{
#if PG_VERSION_NUM >= 190000
	SlruShared status = (SlruShared)shared_structure("transaction");

	return &status->bank_locks[0].lock;
#elif PG_VERSION_NUM >= 170000
	/* The index of shared memory leads to it, given the size: clog.c has an LSN to 32 xacts. */
	Size size = SimpleLruShmemSize(transaction_buffers, BLCKSZ * 4 / 32);
	bool found;

	return &((SlruShared)ShmemInitStruct("transaction", size, &found))->bank_locks[0].lock;
#else
	return XactSLRULock;
#endif
}

/* LW_FLAG_LOCKED, which is private to lwlock.c. */
#define WAIT_LIST_BIT (PG_VERSION_NUM >= 180000 ? 1U << 29 : 1U << 28)

/* A block of the table "pages", which the test makes. */
static Buffer page_pin(int block)
{
	Relation relation = relation_open(RelnameGetRelid("pages"), AccessShareLock);
	Buffer buffer = ReadBuffer(relation, block);

	relation_close(relation, NoLock);
	return buffer;
}

void target_unpin(const struct target *target)
{
	if (target->page)
		ReleaseBuffer(target->page);
}

struct target target_of(FunctionCallInfo fcinfo)
{
	struct target target = { 0 };
	int number = PG_GETARG_INT32(1);

	if (number < 0 || number >= LOCK_COUNT)
		elog(ERROR, "there is no lock %d", number);

	if (argument_is(fcinfo, 0, "spinlock")) {
		target.address = target.spinlock = &shared->spinlocks[number];
	} else if (argument_is(fcinfo, 0, "segment_spinlock")) {
		target.address = target.spinlock = segment_spinlock();
	} else if (argument_is(fcinfo, 0, "lwlock")) {
		target.address = target.lwlock = &GetNamedLWLockTranche("known_waits")[number].lock;
	} else if (argument_is(fcinfo, 0, "dynamic")) {
		/* Until 19 the postmaster never learns this name. */
		target.address = target.lwlock = &shared->dynamic_lwlocks[number];
		tranche_register(target.lwlock->tranche, "known_waits dynamic");
	} else if (argument_is(fcinfo, 0, "hostile")) {
		target.address = target.lwlock = &GetNamedLWLockTranche(HOSTILE_NAME)->lock;
	} else if (argument_is(fcinfo, 0, "predicate")) {
		target.address = target.lwlock =
			&MainLWLockArray[PREDICATELOCK_MANAGER_LWLOCK_OFFSET + number].lock;
	} else if (argument_is(fcinfo, 0, "proc_array")) {
		target.address = target.lwlock = ProcArrayLock;
	} else if (argument_is(fcinfo, 0, "xact")) {
		target.address = target.lwlock = commit_status_lock();
	} else if (argument_is(fcinfo, 0, "wait_list")) {
		target.address = target.lwlock = &GetNamedLWLockTranche("known_waits")[number].lock;
		target.word = &target.lwlock->state;
		target.bit = WAIT_LIST_BIT;
	} else if (argument_is(fcinfo, 0, "buffer_header")) {
		/* The last buffers are the last to be used. */
		target.buffer = GetBufferDescriptor(NBuffers - 1 - number);
		target.address = target.word = (pg_atomic_uint32 *)&target.buffer->state;
		target.bit = BM_LOCKED;
	} else if (argument_is(fcinfo, 0, "content")) {
		target.page = page_pin(number);
		target.address = buffer_content_lock(GetBufferDescriptor(target.page - 1));
	} else {
		elog(ERROR, "there is no such kind of lock");
	}
	return target;
}

PG_FUNCTION_INFO_V1(address_of);
Datum address_of(PG_FUNCTION_ARGS)
{
	struct target target = target_of(fcinfo);

	target_unpin(&target);
	PG_RETURN_INT64((int64)target.address);
}
