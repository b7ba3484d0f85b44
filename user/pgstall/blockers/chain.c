// SPDX-License-Identifier: MIT
/* Follows holders that are themselves waiting, down to those that wait for nobody. */
#include "pgstall/blockers/scan.h"

#include "base/alloc.h"

/* A breadth-first walk from one lock. Its arrays are indexed like the backends. */
struct walk {
	const struct blockers *blockers;
	struct backend **reached; /* in order */
	size_t count;
	struct backend **via; /* the waiter that led to each; NULL for the lock's own holders */
	bool *seen;
};

static size_t index_of(const struct walk *walk, const struct backend *backend)
{
	return backend - walk->blockers->backends;
}

static void walk_holders(struct walk *walk, const struct contended_lock *lock, struct backend *via)
{
	for_each_locker(holder, lock->holders) {
		size_t index = index_of(walk, holder->backend);

		if (walk->seen[index])
			continue;
		walk->seen[index] = true;
		walk->via[index] = via;
		walk->reached[walk->count++] = holder->backend;
	}
}

static void walk_from(struct walk *walk, const struct contended_lock *lock)
{
	memset(walk->seen, 0, walk->blockers->backend_count * sizeof(*walk->seen));
	walk->count = 0;
	walk_holders(walk, lock, NULL);
	for (size_t i = 0; i < walk->count; i++)
		if (walk->reached[i]->waits_for)
			walk_holders(walk, walk->reached[i]->waits_for, walk->reached[i]);
}

/* Whether it waits for a lock that it holds itself, or that one on the way to it holds. */
static bool closes_cycle(const struct walk *walk, const struct backend *last)
{
	for (const struct backend *link = last; link && last->waits_for;
	     link = walk->via[index_of(walk, link)])
		if (locker_find(&last->waits_for->holders, link->task.pid))
			return true;
	return false;
}

/* How unlikely a wait is to end, if this is as far as it leads. 0 if it leads further. */
static int severity(const struct walk *walk, const struct backend *backend)
{
	static const int by_state[HOLDER_STATE_COUNT] = {
		[HOLDER_UNKNOWN] = 1,	[HOLDER_RUNNING] = 2,  [HOLDER_PREEMPTED] = 3,
		[HOLDER_THROTTLED] = 4, [HOLDER_SLEEPING] = 5, [HOLDER_FAULTING] = 6,
		[HOLDER_STOPPED] = 7,
	};
	const struct contended_lock *next = backend->waits_for;

	if (!next)
		return by_state[backend->task.state];
	if (closes_cycle(walk, backend))
		return by_state[HOLDER_STOPPED] + 2;
	if (next->holders.count)
		return 0;
	return next->status == STATUS_NO_HOLDER ? by_state[HOLDER_STOPPED] + 1 : 1;
}

static void chain_build(const struct walk *walk, struct contended_lock *lock)
{
	struct backend *last = NULL;
	int worst = -1;

	for (size_t i = 0; i < walk->count; i++) {
		int value = severity(walk, walk->reached[i]);

		if (value > worst) {
			worst = value;
			last = walk->reached[i];
		}
	}
	for (const struct backend *link = last; link; link = walk->via[index_of(walk, link)])
		lock->chain_length++;
	lock->chain = xcalloc(lock->chain_length, sizeof(struct backend *));
	/* With no end anywhere, there is a cycle even if the shortest ways do not run along it. */
	lock->deadlock = last && (!worst || closes_cycle(walk, last));
	for (size_t i = lock->chain_length; i--; last = walk->via[index_of(walk, last)])
		lock->chain[i] = last;
}

static int by_waiters(const void *first, const void *second)
{
	const struct contended_lock *a = *(void *const *)first, *b = *(void *const *)second;

	if (a->waiters.count != b->waiters.count)
		return a->waiters.count < b->waiters.count ? 1 : -1;
	return strcmp(a->key.name, b->key.name) ?: a->key.partition - b->key.partition;
}

static int by_blocked(const void *first, const void *second)
{
	const struct backend *a = *(void *const *)first, *b = *(void *const *)second;

	if (a->blocked != b->blocked)
		return a->blocked < b->blocked ? 1 : -1;
	return a->task.pid - b->task.pid;
}

void blockers_link(struct blockers *blockers)
{
	size_t count = blockers->backend_count;
	struct walk walk = { .blockers = blockers,
			     .reached = xcalloc(count, sizeof(struct backend *)),
			     .via = xcalloc(count, sizeof(struct backend *)),
			     .seen = xcalloc(count, sizeof(bool)) };

	for (size_t i = 0; i < blockers->lock_count; i++) {
		struct contended_lock *lock = blockers->locks[i];

		walk_from(&walk, lock);
		chain_build(&walk, lock);
		for (size_t j = 0; j < walk.count; j++)
			if (!walk.reached[j]->waits_for)
				walk.reached[j]->blocked += lock->waiters.count;
	}
	blockers->roots = xcalloc(count, sizeof(struct backend *));
	for_each_backend(backend, blockers)
		if (backend->blocked)
			blockers->roots[blockers->root_count++] = backend;
	if (blockers->lock_count)
		qsort(blockers->locks, blockers->lock_count, sizeof(struct contended_lock *),
		      by_waiters);
	qsort(blockers->roots, blockers->root_count, sizeof(struct backend *), by_blocked);
	free(walk.reached);
	free(walk.via);
	free(walk.seen);
}
