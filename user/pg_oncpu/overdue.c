// SPDX-License-Identifier: MIT
/*
 * Finds waiters that have queued for too long.
 *
 * A release does not hand the lock to the waiter that it wakes. If a spinner has taken it by the
 * time that the waiter runs, the waiter goes back to the tail of the queue, and that could go on
 * for ever. Everything here is read without a lock: a wrong answer only starts or stops a spin.
 */
#include "postgres.h"

#include "storage/proc.h"

#include "oncpu/lib/oncpu.h"
#include "pg_oncpu/lwlock_policy.h"
#include "pg_oncpu/overdue.h"
#include "pg_oncpu/shared.h"
#include "pg_oncpu/wait_classes.h"

#define WAIT_CLASS_MASK 0xff000000U

void overdue_note_queueing(const void *lock, uint64_t now)
{
	/* Only a process with a PGPROC can wait, which PostgreSQL is about to check. */
	if (MyProc)
		shared->queued[(MyProc - ProcGlobal->allProcs) % QUEUED_SLOTS] =
			(struct queued){ .lock = lock, .since_ns = now };
}

/* A waiter that has been woken keeps its wait event until it runs. */
static bool is_waiting(uint32 number)
{
	uint32 class =
		((volatile PGPROC *)ProcGlobal->allProcs)[number].wait_event_info & WAIT_CLASS_MASK;

#if PG_VERSION_NUM >= 190000
	if (class == PG_WAIT_BUFFER)
		return true;
#endif
	return class == PG_WAIT_LWLOCK;
}

static bool is_overdue(uint32 number, const void *lock, uint64_t now)
{
	const volatile struct queued *queued = &shared->queued[number % QUEUED_SLOTS];

	return number < ProcGlobal->allProcCount && queued->lock == lock &&
	       queued->since_ns + PATIENCE_NS < now && is_waiting(number);
}

bool overdue_waiter_exists(const void *lock, const volatile proclist_head *waiters, uint64_t now)
{
	/* Waking takes a waiter off the list before it has the lock, so it is remembered here. */
	volatile uint32 *known = &shared->overdue[ONCPU_BUCKET((uintptr_t)lock) % OVERDUE_SLOTS];
	uint32 head;

	if (is_overdue(*known, lock, now))
		return true;
	head = waiters->head;
	if (!is_overdue(head, lock, now))
		return false;
	*known = head;
	return true;
}
