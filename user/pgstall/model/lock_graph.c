// SPDX-License-Identifier: MIT
/*
 * Follows waits for heavyweight locks to their roots. A queue of n waiters can stand for n * n
 * pairs of a waiter and its blocker, so the walks here go along queues and never list the pairs.
 */
#include "pgstall/model/lock_graph.h"

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/model/row_table.h"

#define MODE_BIT(name) (1U << HEAVY_##name)
#define MODES_FROM(name) ((1U << HEAVY_MODE_COUNT) - MODE_BIT(name))

uint32_t heavy_conflicts(enum heavy_mode mode)
{
	static const uint32_t conflicts[HEAVY_MODE_COUNT] = {
		[HEAVY_ACCESS_SHARE] = MODES_FROM(ACCESS_EXCLUSIVE),
		[HEAVY_ROW_SHARE] = MODES_FROM(EXCLUSIVE),
		[HEAVY_ROW_EXCLUSIVE] = MODES_FROM(SHARE),
		[HEAVY_SHARE_UPDATE_EXCLUSIVE] = MODES_FROM(SHARE_UPDATE_EXCLUSIVE),
		[HEAVY_SHARE] = MODES_FROM(ROW_EXCLUSIVE) & ~MODE_BIT(SHARE),
		[HEAVY_SHARE_ROW_EXCLUSIVE] = MODES_FROM(ROW_EXCLUSIVE),
		[HEAVY_EXCLUSIVE] = MODES_FROM(ROW_SHARE),
		[HEAVY_ACCESS_EXCLUSIVE] = MODES_FROM(ACCESS_SHARE),
	};

	return conflicts[mode];
}

enum heavy_mode heavy_strongest(uint32_t modes)
{
	enum heavy_mode mode = HEAVY_ACCESS_EXCLUSIVE;

	while (mode && !(modes >> mode & 1))
		mode--;
	return mode;
}

void graph_procs_add(struct graph_procs *procs, struct graph_proc *proc)
{
	procs->list = array_grow(procs->list, procs->count, sizeof(struct graph_proc *));
	procs->list[procs->count++] = proc;
}

struct graph_lock *lock_graph_lock(struct lock_graph *graph, uint64_t address)
{
	struct graph_lock *lock;

	HASH_FIND(hh, graph->locks, &address, sizeof(address), lock);
	if (!lock) {
		lock = xcalloc(1, sizeof(*lock));
		lock->address = address;
		HASH_ADD(hh, graph->locks, address, sizeof(address), lock);
	}
	return lock;
}

struct graph_proc *lock_graph_proc(struct lock_graph *graph, uint64_t address)
{
	struct graph_proc *proc;

	HASH_FIND(hh, graph->procs, &address, sizeof(address), proc);
	if (!proc) {
		proc = xcalloc(1, sizeof(*proc));
		proc->address = address;
		proc->leader = proc;
		HASH_ADD(hh, graph->procs, address, sizeof(address), proc);
	}
	return proc;
}

void lock_graph_add_waiter(struct lock_graph *graph, struct graph_lock *lock,
			   struct graph_proc *proc)
{
	proc->awaited = lock;
	proc->position = lock->queue.count;
	graph_procs_add(&lock->queue, proc);
	graph_procs_add(&proc->leader->group_waiters, proc);
	graph_procs_add(&graph->waiters, proc);
}

void lock_graph_add_hold(struct graph_hold hold)
{
	struct graph_holds *of_group = &hold.proc->leader->group_holds;

	*ARRAY_APPEND(hold.lock->holds.list, hold.lock->holds.count) = hold;
	*ARRAY_APPEND(of_group->list, of_group->count) = hold;
}

const struct graph_hold *graph_hold_against(const struct graph_proc *waiter,
					    const struct graph_proc *leader)
{
	for_each_hold(hold, leader ? leader->group_holds : waiter->awaited->holds)
		if (hold->lock == waiter->awaited && hold->proc->leader != waiter->leader &&
		    hold->modes & heavy_conflicts(waiter->who.mode))
			return hold;
	return NULL;
}

struct graph_proc *graph_waiter_against(const struct graph_hold *hold)
{
	for_each_proc(waiter, hold->lock->queue)
		if (waiter->leader != hold->proc->leader &&
		    hold->modes & heavy_conflicts(waiter->who.mode))
			return waiter;
	return hold->lock->queue.list[0];
}

static bool graph_procs_have(const struct graph_procs *procs, const struct graph_proc *proc)
{
	for_each_proc(each, *procs)
		if (each == proc)
			return true;
	return false;
}

struct graph_procs graph_blockers_of(const struct graph_proc *waiter, size_t most)
{
	const struct graph_lock *lock = waiter->awaited;
	uint32_t conflicts = heavy_conflicts(waiter->who.mode);
	struct graph_procs found = { 0 };

	for (size_t i = 0; i < lock->holds.count + waiter->position && found.count < most; i++) {
		bool holds = i < lock->holds.count;
		const struct graph_proc *other =
			holds ? lock->holds.list[i].proc : lock->queue.list[i - lock->holds.count];
		uint32_t modes = holds ? lock->holds.list[i].modes : 1U << other->who.mode;

		if (modes & conflicts && other->leader != waiter->leader &&
		    !graph_procs_have(&found, other->leader))
			graph_procs_add(&found, other->leader);
	}
	return found;
}

void lock_graph_find_roots(struct lock_graph *graph)
{
	struct graph_proc *proc;

	for_each_row(proc, graph->procs)
		if (proc->group_holds.count && !proc->group_waiters.count)
			graph_procs_add(&graph->roots, proc);
}

/* A breadth-first walk over groups, from blockers to those that they block. */
struct walk {
	struct lock_graph *graph;
	struct graph_procs reached; /* leaders */
	size_t next;		    /* the first of those that is still to be followed */
	size_t waiters;		    /* in the groups that were reached from another */
	bool links;		    /* whether to note in each waiter how it was reached */
	struct graph_proc *root;
};

static struct walk walk_begin(struct lock_graph *graph, bool links)
{
	struct graph_lock *lock;

	graph->visit++;
	for_each_row(lock, graph->locks)
		for (int mode = 0; mode < HEAVY_MODE_COUNT; mode++)
			lock->walked_from[mode] = lock->queue.count;
	return (struct walk){ .graph = graph, .links = links };
}

static bool walk_reach(struct walk *walk, struct graph_proc *leader)
{
	if (leader->visit == walk->graph->visit)
		return false;
	leader->visit = walk->graph->visit;
	graph_procs_add(&walk->reached, leader);
	return true;
}

static void group_link(struct graph_proc *leader, struct graph_proc *root,
		       struct graph_proc *blocker, struct graph_proc *first)
{
	if (blocker)
		blocker->is_blocker = true;
	for_each_proc(member, leader->group_waiters) {
		member->root = root;
		member->blocker = blocker;
		member->first = first;
		first->behind++;
	}
}

/* Reaches the waiters from `from` on that conflict with a mode which `blocker` has or wants. */
static void walk_queue(struct walk *walk, struct graph_proc *blocker, struct graph_lock *lock,
		       size_t from, enum heavy_mode mode)
{
	for (size_t i = from; i < lock->walked_from[mode]; i++) {
		struct graph_proc *waiter = lock->queue.list[i];

		if (!(heavy_conflicts(mode) >> waiter->who.mode & 1) ||
		    !walk_reach(walk, waiter->leader))
			continue;
		walk->waiters += waiter->leader->group_waiters.count;
		if (walk->links)
			group_link(waiter->leader, walk->root, blocker,
				   blocker == walk->root ? waiter
							 : blocker->group_waiters.list[0]->first);
	}
	lock->walked_from[mode] = MIN(lock->walked_from[mode], from);
}

static void walk_on(struct walk *walk)
{
	while (walk->next < walk->reached.count) {
		struct graph_proc *leader = walk->reached.list[walk->next++];

		for_each_hold(hold, leader->group_holds)
			for (int mode = 0; mode < HEAVY_MODE_COUNT; mode++)
				if (hold->modes >> mode & 1)
					walk_queue(walk, leader, hold->lock, 0, mode);
		for_each_proc(member, leader->group_waiters)
			walk_queue(walk, leader, member->awaited, member->position + 1,
				   member->who.mode);
	}
}

size_t lock_graph_count_behind(struct lock_graph *graph, const struct graph_procs *leaders)
{
	struct walk walk = walk_begin(graph, false);

	for_each_proc(leader, *leaders)
		walk_reach(&walk, leader);
	walk_on(&walk);
	free(walk.reached.list);
	return walk.waiters;
}

/* Some leader that a group waits for, or NULL. */
static struct graph_proc *group_blocker(const struct graph_proc *leader)
{
	for_each_proc(member, leader->group_waiters) {
		struct graph_procs found = graph_blockers_of(member, 1);
		struct graph_proc *blocker = found.count ? found.list[0] : NULL;

		free(found.list);
		if (blocker)
			return blocker;
	}
	return NULL;
}

/* The blockers of a group that no root leads to end in a cycle, or in a group that has none. */
static struct graph_proc *way_end(struct graph_proc *leader)
{
	while (!leader->blocker) {
		leader->blocker = group_blocker(leader);
		if (!leader->blocker)
			return leader;
		leader = leader->blocker;
	}
	for (struct graph_proc *link = leader; !link->in_cycle; link = link->blocker)
		link->in_cycle = true;
	return leader;
}

static int by_age(const void *first, const void *second)
{
	const struct graph_proc *a = *(void *const *)first, *b = *(void *const *)second;

	return DESCENDING(a->who.transaction_ns, b->who.transaction_ns)
		       ?: DESCENDING(b->address, a->address);
}

void lock_graph_link(struct lock_graph *graph)
{
	struct walk walk = walk_begin(graph, true);

	if (graph->roots.count)
		qsort(graph->roots.list, graph->roots.count, sizeof(struct graph_proc *), by_age);
	for_each_proc(root, graph->roots) {
		walk.root = root;
		walk_reach(&walk, root);
		walk_on(&walk);
	}
	for_each_proc(waiter, graph->waiters) {
		struct graph_proc *end;

		if (waiter->first)
			continue;
		end = way_end(waiter->leader);
		walk.root = end->in_cycle ? end : NULL;
		if (walk.root)
			graph_procs_add(&graph->roots, end);
		group_link(end, walk.root, end->blocker, end->group_waiters.list[0]);
		walk_reach(&walk, end);
		walk_on(&walk);
	}
	free(walk.reached.list);
}

static void lock_free(struct graph_lock *lock)
{
	free(lock->holds.list);
	free(lock->queue.list);
	free(lock);
}

static void proc_free(struct graph_proc *proc)
{
	free(proc->group_holds.list);
	free(proc->group_waiters.list);
	free(proc->gid);
	free(proc);
}

void lock_graph_free(struct lock_graph *graph)
{
	rows_free(graph->locks, lock_free);
	rows_free(graph->procs, proc_free);
	free(graph->waiters.list);
	free(graph->roots.list);
	*graph = (struct lock_graph){ 0 };
}
