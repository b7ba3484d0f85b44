// SPDX-License-Identifier: MIT
/* A PostgreSQL extension that puts pg_oncpu in hard situations. It is preloaded first. */
#include "postgres.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "storage/lwlock.h"
#include "storage/spin.h"
#include "utils/builtins.h"

#include "../../extension/processor.h"

#define PAGE_BYTES 4096
#define SECTION_TURNS 200 /* so that holders are often preempted */
#define FRAME_WORDS 32	  /* s_lock's frame is far smaller */

#define PAIR_LOCK AutoFileLock /* which only ALTER SYSTEM takes */

PG_MODULE_MAGIC;

static struct {
	slock_t lock;
	volatile int64 value;
	volatile int64 pair[2]; /* equal, for whoever holds PAIR_LOCK */
} * counter;

/* count_up(times) gives the counter's value. Without the lock, it would lose updates. */
PG_FUNCTION_INFO_V1(count_up);
Datum count_up(PG_FUNCTION_ARGS)
{
	for (int i = PG_GETARG_INT32(0); i > 0; i--) {
		int64 value;

		SpinLockAcquire(&counter->lock);
		value = counter->value;
		for (volatile int turn = 0; turn < SECTION_TURNS; turn++)
			;
		counter->value = value + 1;
		SpinLockRelease(&counter->lock);
	}
	PG_RETURN_INT64(counter->value);
}

/*
 * About a third of a microsecond. The count stays in a register: through memory, a turn takes one
 * cycle or five on Ice Lake, depending on the code that ran before, and so on pg_oncpu's policy.
 */
static void linger(void)
{
	for (int turn = 0; turn < 5 * SECTION_TURNS; turn++)
		__asm__ volatile("");
}

/* write_pair(times) adds that much to the pair, and read_pair(times) checks it. Both give it. */
PG_FUNCTION_INFO_V1(write_pair);
Datum write_pair(PG_FUNCTION_ARGS)
{
	for (int i = PG_GETARG_INT32(0); i > 0; i--) {
		LWLockAcquire(PAIR_LOCK, LW_EXCLUSIVE);
		counter->pair[0] = counter->pair[1] + 1;
		linger();
		counter->pair[1] = counter->pair[0];
		LWLockRelease(PAIR_LOCK);
	}
	PG_RETURN_INT64(counter->pair[1]);
}

PG_FUNCTION_INFO_V1(read_pair);
Datum read_pair(PG_FUNCTION_ARGS)
{
	int64 first = 0;

	for (int i = PG_GETARG_INT32(0); i > 0; i--) {
		LWLockAcquire(PAIR_LOCK, LW_SHARED);
		first = counter->pair[0];
		linger();
		if (counter->pair[1] != first)
			elog(ERROR, "a sharer and an exclusive holder had the lock at once");
		LWLockRelease(PAIR_LOCK);
		linger();
	}
	PG_RETURN_INT64(first);
}

/*
 * hold_and_nap(times, number) takes one of 16 locks that often, and sleeps as briefly as it can in
 * the last hold. Only serializable transactions have another use for these locks.
 */
PG_FUNCTION_INFO_V1(hold_and_nap);
Datum hold_and_nap(PG_FUNCTION_ARGS)
{
	int number = PG_GETARG_UINT32(1) % NUM_PREDICATELOCK_PARTITIONS;
	LWLock *lock = &MainLWLockArray[PREDICATELOCK_MANAGER_LWLOCK_OFFSET + number].lock;

	for (int i = PG_GETARG_INT32(0); i > 0; i--) {
		LWLockAcquire(lock, LW_EXCLUSIVE);
		if (i == 1)
			pg_usleep(1);
		LWLockRelease(lock);
		linger();
	}
	PG_RETURN_VOID();
}

/* lock_addresses() lists the counter's spinlock and the server's fixed LWLocks. */
PG_FUNCTION_INFO_V1(lock_addresses);
Datum lock_addresses(PG_FUNCTION_ARGS)
{
	StringInfo list = makeStringInfo();

	appendStringInfo(list, "%p", &counter->lock);
	for (int i = 0; i < NUM_FIXED_LWLOCKS; i++)
		appendStringInfo(list, " %p", &MainLWLockArray[i].lock);
	PG_RETURN_TEXT_P(cstring_to_text(list->data));
}

static const char stuck_file[] = "stuck.c";
static uint64 *stuck_stack;
static int stuck_age;

static void age_wait(int number)
{
	for (size_t i = sizeof(SpinDelayStatus) / sizeof(uint64); i < FRAME_WORDS; i++) {
		SpinDelayStatus *status = (SpinDelayStatus *)(stuck_stack - i);

		if (status->file == stuck_file)
			status->delays += stuck_age;
	}
}

/*
 * get_stuck(sleeps, address) waits for the held spinlock at that address, or with 0 for one that
 * nobody holds or will release. SIGRTMIN ages the wait by that many of PostgreSQL's own sleeps.
 */
PG_FUNCTION_INFO_V1(get_stuck);
Datum get_stuck(PG_FUNCTION_ARGS)
{
	static slock_t abandoned = 1;
	slock_t *lock = PG_GETARG_INT64(1) ? (slock_t *)PG_GETARG_INT64(1) : &abandoned;

	stuck_age = PG_GETARG_INT32(0);
	sigaction(SIGRTMIN, &(struct sigaction){ .sa_handler = age_wait }, NULL);
	STACK_POINTER_READ(stuck_stack);
	PG_RETURN_INT64(s_lock(lock, stuck_file, 1, __func__));
}

/* The environment names a place in the server by its link-time address. */
static char *server_address(const char *text)
{
	Dl_info server;

	dladdr(s_lock, &server);
	return (char *)server.dli_fbase + strtoul(text, NULL, 0);
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))

/* Refuses PROT_EXEC to one page, or with NULL to all, as systemd's MemoryDenyWriteExecute does. */
static void forbid(const char *address)
{
	uint32 page = TYPEALIGN_DOWN(PAGE_BYTES, address);
	struct sock_filter filter[] = {
		LOAD(nr),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mprotect, 0, 5),
		LOAD(args[2]),
		BPF_JUMP(BPF_JMP | BPF_JSET, PROT_EXEC, 0, 3),
		LOAD(args[0]),
		BPF_JUMP(BPF_JMP | BPF_JEQ, page, 0, address ? 1 : 0),
		BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { lengthof(filter), filter };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		elog(FATAL, "cannot install the filter: %m");
}

/* Points a call at another function that takes the same argument, as a rival hook would. */
static void redirect(char *displacement)
{
	char *page = (char *)TYPEALIGN_DOWN(PAGE_BYTES, displacement);
	char *end = displacement + sizeof(int32);
	int32 value = call_tail(displacement, (char *)finish_spin_delay);

	if (mprotect(page, end - page, PROT_READ | PROT_WRITE | PROT_EXEC))
		elog(FATAL, "cannot change the server: %m");
	memcpy(displacement, &value, sizeof(value));
	__builtin___clear_cache(displacement, end);
	mprotect(page, end - page, PROT_READ | PROT_EXEC);
}

PGDLLEXPORT void _PG_init(void);
void _PG_init(void)
{
	const char *forbidden = getenv("TRIALS_FORBID"), *redirected = getenv("TRIALS_REDIRECT");

	counter = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (counter == MAP_FAILED)
		elog(FATAL, "cannot map the counter: %m");
	if (forbidden)
		forbid(strcmp(forbidden, "all") == 0 ? NULL : server_address(forbidden));
	if (redirected)
		redirect(server_address(redirected));
}
