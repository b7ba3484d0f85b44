// SPDX-License-Identifier: MIT
/* Holds a lock, in a chosen manner, until the test takes back the cue. */
#include "known_waits.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "storage/proc.h"
#include "storage/procarray.h"

#define NAP_US 1000
#define LONG_NAP_US 100000

/* Callers keep to the calling convention, as they would for a function in another file. */
#define opaque __attribute__((noipa))

static opaque void sleep_on_cue(volatile uint8 *cue, long nap_us)
{
	*cue = CUE_HOLDING;
	while (*cue == CUE_HOLDING)
		pg_usleep(nap_us);
}

static pg_attribute_always_inline void run_on_cue(volatile uint8 *cue)
{
	*cue = CUE_HOLDING;
	while (*cue == CUE_HOLDING)
		;
}

static opaque void run_on_cue_in_call(volatile uint8 *cue)
{
	run_on_cue(cue);
}

/* Each critical section is a function of its own, like most of the server's. */
static pg_noinline void hold_running(slock_t *lock, volatile uint8 *cue)
{
	SpinLockAcquire(lock);
	run_on_cue(cue);
	SpinLockRelease(lock);
}

static pg_noinline void hold_calling(slock_t *lock, volatile uint8 *cue, long nap_us)
{
	SpinLockAcquire(lock);
	if (nap_us)
		sleep_on_cue(cue, nap_us);
	else
		run_on_cue_in_call(cue);
	SpinLockRelease(lock);
}

static opaque void run_on_cue_in_callback(volatile uint8 *cue)
{
	run_on_cue(cue);
}

static opaque void hold_calling_back(slock_t *lock, volatile uint8 *cue,
				     void (*callback)(volatile uint8 *))
{
	SpinLockAcquire(lock);
	callback(cue);
	SpinLockRelease(lock);
}

static pg_noinline void hold_writing(slock_t *lock, volatile uint8 *cue, volatile char *pages,
				     int count)
{
	SpinLockAcquire(lock);
	*cue = CUE_HOLDING;
	for (int i = 0; i < count; i++)
		pages[i * PAGE_BYTES] = 1;
	SpinLockRelease(lock);
}

/* A fault on a userfaultfd's page blocks until the descriptor closes, which a child sees to. */
static void hold_faulting(slock_t *lock, volatile uint8 *cue)
{
	volatile char *page = fresh_pages(1);
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register range = { .range = { (uintptr_t)page, PAGE_BYTES },
					 .mode = UFFDIO_REGISTER_MODE_MISSING };
	int fd = syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
	pid_t child;

	if (fd < 0 || ioctl(fd, UFFDIO_API, &api) || ioctl(fd, UFFDIO_REGISTER, &range))
		elog(ERROR, "no userfaultfd: %m");
	child = fork();
	if (child < 0)
		elog(ERROR, "cannot fork: %m");
	if (child == 0) {
		struct uffd_msg fault;

		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (read(fd, &fault, sizeof(fault)) > 0)
			while (*cue == CUE_HOLDING)
				pg_usleep(NAP_US);
		_exit(0);
	}
	close(fd);
	hold_writing(lock, cue, page, 1);
	waitpid(child, NULL, 0);
}

/* hold(kind, number, manner) */
PG_FUNCTION_INFO_V1(hold);
Datum hold(PG_FUNCTION_ARGS)
{
	struct target target = target_of(fcinfo);
	volatile uint8 *cue = my_cue();
	bool runs = argument_is(fcinfo, 2, "running");
	long nap_us = argument_is(fcinfo, 2, "slumbering") ? LONG_NAP_US : NAP_US;

	if (target.word) {
		pg_atomic_fetch_or_u32(target.word, target.bit);
		sleep_on_cue(cue, nap_us);
		pg_atomic_fetch_and_u32(target.word, ~target.bit);
	} else if (target.lwlock) {
		LWLockAcquire(target.lwlock,
			      argument_is(fcinfo, 2, "shared") ? LW_SHARED : LW_EXCLUSIVE);
		if (runs)
			run_on_cue(cue);
		else
			sleep_on_cue(cue, nap_us);
		LWLockRelease(target.lwlock);
	} else if (target.page) {
		LockBuffer(target.page, argument_is(fcinfo, 2, "shared") ? BUFFER_LOCK_SHARE
									 : BUFFER_LOCK_EXCLUSIVE);
		if (runs)
			run_on_cue(cue);
		else
			sleep_on_cue(cue, nap_us);
		UnlockReleaseBuffer(target.page);
	} else if (runs) {
		hold_running(target.spinlock, cue);
	} else if (argument_is(fcinfo, 2, "calling_back")) {
		hold_calling_back(target.spinlock, cue, run_on_cue_in_callback);
	} else if (argument_is(fcinfo, 2, "faulting")) {
		hold_faulting(target.spinlock, cue);
	} else {
		hold_calling(target.spinlock, cue, argument_is(fcinfo, 2, "calling") ? 0 : nap_us);
	}
	PG_RETURN_VOID();
}

/* unlock(kind, number) frees a spinlock that nobody will come back to. */
PG_FUNCTION_INFO_V1(unlock);
Datum unlock(PG_FUNCTION_ARGS)
{
	SpinLockRelease(target_of(fcinfo).spinlock);
	PG_RETURN_VOID();
}

/* fault(kind, number, pages): that many faults with the spinlock held, and as many without. */
PG_FUNCTION_INFO_V1(fault);
Datum fault(PG_FUNCTION_ARGS)
{
	slock_t *lock = target_of(fcinfo).spinlock;
	int count = PG_GETARG_INT32(2);
	volatile char *pages = fresh_pages(2 * count);
	uint8 unused_cue;

	hold_writing(lock, &unused_cue, pages, count);
	for (int i = count; i < 2 * count; i++)
		pages[i * PAGE_BYTES] = 1;
	PG_RETURN_VOID();
}

/* pretend(kind, number) naps under an LWLock's wait event, as no stock server does. */
PG_FUNCTION_INFO_V1(pretend);
Datum pretend(PG_FUNCTION_ARGS)
{
	volatile uint8 *cue = my_cue();

	pgstat_report_wait_start(PG_WAIT_LWLOCK | target_of(fcinfo).lwlock->tranche);
	sleep_on_cue(cue, LONG_NAP_US);
	pgstat_report_wait_end();
	PG_RETURN_VOID();
}

/* post_semaphore(pid) wakes a backend without taking it off any wait list. */
PG_FUNCTION_INFO_V1(post_semaphore);
Datum post_semaphore(PG_FUNCTION_ARGS)
{
	PGSemaphoreUnlock(BackendPidGetProc(PG_GETARG_INT32(0))->sem);
	PG_RETURN_VOID();
}
