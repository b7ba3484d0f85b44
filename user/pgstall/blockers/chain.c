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

/* What lies behind a process by way of light locks. */
struct behind {
	size_t waiters;
	struct graph_procs leaders; /* of those waiters that are stuck and in the graph */
};

static void behind_add(struct behind *behind, const struct contended_lock *lock)
{
	behind->waiters += lock->waiters.count;
	for_each_locker(waiter, lock->waiters)
		if (waiter->backend->stuck && waiter->backend->heavy)
			graph_procs_add(&behind->leaders, waiter->backend->heavy->leader);
}

static void root_add(struct blockers *blockers, struct backend *backend, struct graph_proc *heavy,
		     struct behind *behind)
{
	struct root root = { backend, heavy, behind->waiters, behind->waiters };

	/* A member of a parallel group is not what holds up those who wait for the group. */
	if (heavy && heavy->leader == heavy)
		graph_procs_add(&behind->leaders, heavy);
	root.blocked += lock_graph_count_behind(&blockers->graph, &behind->leaders);
	if (heavy && heavy->in_cycle && heavy->who.state == LOCKER_DEADLOCKED)
		root.blocked += heavy->group_waiters.count;
	*ARRAY_APPEND(blockers->roots, blockers->root_count) = root;
	free(behind->leaders.list);
}

/* Whether a process is stuck on a light lock whose chain ends in a root blocker. */
static bool leads_further(const struct backend *backend)
{
	const struct contended_lock *lock = backend->stuck ? backend->waits_for : NULL;

	return lock && lock->chain_length && !lock->chain[lock->chain_length - 1]->waits_for;
}

static int by_blocked(const void *first, const void *second)
{
	const struct root *a = first, *b = second;

	return DESCENDING(a->blocked, b->blocked) ?:
	       DESCENDING(a->heavy ? a->heavy->who.transaction_ns : 0, b->heavy ? b->heavy->who.transaction_ns : 0) ?:
	       DESCENDING(b->backend ? b->backend->task.pid : 0, a->backend ? a->backend->task.pid : 0);
}

static void roots_list(struct blockers *blockers, struct behind *behind)
{
	for_each_backend(backend, blockers)
		if (behind[backend - blockers->backends].waiters)
			root_add(blockers, backend, backend->heavy,
				 &behind[backend - blockers->backends]);
	for_each_proc(root, blockers->graph.roots) {
		struct backend *backend = backend_find(blockers, root->who.pid);

		if (!backend ||
		    (!behind[backend - blockers->backends].waiters && !leads_further(backend)))
			root_add(blockers, backend, root, &(struct behind){ 0 });
	}
	if (blockers->root_count)
		qsort(blockers->roots, blockers->root_count, sizeof(struct root), by_blocked);
}

void blockers_link(struct blockers *blockers)
{
	size_t count = blockers->backend_count;
	struct behind *behind = xcalloc(count, sizeof(*behind));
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
				behind_add(&behind[index_of(&walk, walk.reached[j])], lock);
	}
	roots_list(blockers, behind);
	if (blockers->lock_count)
		qsort(blockers->locks, blockers->lock_count, sizeof(struct contended_lock *),
		      by_waiters);
	free(behind);
	free(walk.reached);
	free(walk.via);
	free(walk.seen);
}
