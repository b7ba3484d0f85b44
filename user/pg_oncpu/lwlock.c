// SPDX-License-Identifier: MIT
/*
 * What the server calls in place of the functions that take an LWLock.
 *
 * Only PostgreSQL's own functions take a lock, and a contender that gives up jumps to the one that
 * was called, so a waiter's stack is as without the extension.
 *
 * LWLockAcquireOrWait is left alone. It serves commits that wait for the WAL to be written, where
 * spinning gains nothing with fsync off, and loses with it on.
 */
#include "postgres.h"

#include "storage/buf_internals.h"
#include "storage/bufmgr.h"
#include "storage/lwlock.h"

#include "pg_oncpu/arch/call.h"
#include "pg_oncpu/contend.h"
#include "pg_oncpu/lwlock.h"
#include "pg_oncpu/provider.h"
#include "pg_oncpu/shared.h"

/* LW_VAL_EXCLUSIVE, which is private to lwlock.c. The count of sharers lies below it. */
#if PG_VERSION_NUM >= 180000
#define STATE_EXCLUSIVE (1U << 18)
#else
#define STATE_EXCLUSIVE (1U << 24)
#endif

/* Acquisitions between checks of the membership, for processes that run no statements. */
#define TENDING_PERIOD 256

/* LWLockAcquire's first instruction, and the one that pgstall probes to count its calls. */
static uintptr_t probe_points[2];

static inline bool policy_spins(void)
{
	int policy = shared->policy;

	return (policy == POLICY_HINT || policy == POLICY_BLIND) && shared->max_lwlock_spin_us;
}

static bool lwlock_is_free(void *lock, int mode)
{
	uint32 conflicts = mode == LW_SHARED ? STATE_EXCLUSIVE : 2 * STATE_EXCLUSIVE - 1;

	return !(pg_atomic_read_u32(&((LWLock *)lock)->state) & conflicts);
}

static bool lwlock_take_if_free(void *lock, int mode)
{
	return lwlock_is_free(lock, mode) && LWLockConditionalAcquire(lock, mode);
}

/* Not inlined: a caller with the contender in its frame could not end in a jump. */
static pg_noinline bool lwlock_contend(LWLock *lock, LWLockMode mode, bool (*look)(void *, int))
{
	return contend(&(struct contender){ .lock = lock,
					    .name = lock,
					    .mode = mode,
					    .row = Min(lock->tranche, TRANCHE_ROW_OTHERS),
					    .waiters = &lock->waiters,
					    .look = look });
}

/* A tracer that counts the calls of LWLockAcquire must see each, so this spin only watches. */
static bool acquire_probed(LWLock *lock, LWLockMode mode)
{
	if (!lwlock_is_free(lock, mode))
		lwlock_contend(lock, mode, lwlock_is_free);
	return LWLockAcquire(lock, mode);
}

/*
 * Even the first attempt is conditional. A hot lock that was seen to be free is so often taken by
 * the time that LWLockAcquire tries, and queues, that nothing would be gained.
 */
static bool acquire_hook(LWLock *lock, LWLockMode mode)
{
	static int until_tending;

	if (unlikely(--until_tending < 0))
		until_tending = provider_tend() ? TENDING_PERIOD : 0;
	if (!policy_spins())
		return LWLockAcquire(lock, mode);
	if (unlikely(code_is_probed(probe_points[0]) || code_is_probed(probe_points[1])))
		return acquire_probed(lock, mode);
	if (likely(LWLockConditionalAcquire(lock, mode)))
		return true;
	/* False says that there was a wait, which sends a WAL inserter to another lock next time.
	 */
	if (lwlock_contend(lock, mode, lwlock_take_if_free))
		return false;
	return LWLockAcquire(lock, mode);
}

#if PG_VERSION_NUM >= 190000
static bool content_is_free(void *state, int mode)
{
	uint64 conflicts = BM_LOCK_VAL_EXCLUSIVE;

	if (mode == BUFFER_LOCK_SHARE_EXCLUSIVE)
		conflicts |= BM_LOCK_VAL_SHARE_EXCLUSIVE;
	if (mode == BUFFER_LOCK_EXCLUSIVE)
		conflicts = BM_LOCK_MASK;
	return !(pg_atomic_read_u64(state) & conflicts);
}

static bool content_take_if_free(void *state, int mode)
{
	BufferDesc *descriptor = (BufferDesc *)((char *)state - offsetof(BufferDesc, state));

	return content_is_free(state, mode) &&
	       ConditionalLockBuffer(BufferDescriptorGetBuffer(descriptor));
}

static pg_noinline bool content_contend(BufferDesc *descriptor, BufferLockMode mode,
					bool (*look)(void *, int))
{
	uintptr_t name = CONTENT_LOCK_BASE + BufferDescriptorGetBuffer(descriptor);

	return contend(&(struct contender){ .lock = &descriptor->state,
					    .name = (const void *)name,
					    .mode = mode,
					    .row = TRANCHE_ROW_CONTENT,
					    .waiters = &descriptor->lock_waiters,
					    .look = look });
}

/* The server exports a conditional function only for the exclusive mode. */
static void lock_buffer_hook(Buffer buffer, BufferLockMode mode)
{
	if (policy_spins() && !BufferIsLocal(buffer)) {
		BufferDesc *descriptor = GetBufferDescriptor(buffer - 1);

		if (mode == BUFFER_LOCK_EXCLUSIVE) {
			if (ConditionalLockBuffer(buffer) ||
			    content_contend(descriptor, mode, content_take_if_free))
				return;
		} else if (!content_is_free(&descriptor->state, mode)) {
			content_contend(descriptor, mode, content_is_free);
		}
	}
	LockBufferInternal(buffer, mode);
}
#endif

int lwlock_hooks_install(struct scan *scan, struct error *error)
{
	if (!scan->held_lwlocks)
		return error_set(error, "unknown server binary: held_lwlocks was not found");
	probe_points[0] = scan->takers[TAKER_ACQUIRE].function;
	probe_points[1] = scan->acquire_probe ? scan->acquire_probe : probe_points[0];
	scan->takers[TAKER_ACQUIRE].hook = (uintptr_t)acquire_hook;
#if PG_VERSION_NUM >= 190000
	scan->takers[TAKER_LOCK_BUFFER].hook = (uintptr_t)lock_buffer_hook;
	return redirect_apply(scan->takers, TAKERS, error);
#else
	return redirect_apply(scan->takers, TAKER_LOCK_BUFFER, error);
#endif
}
