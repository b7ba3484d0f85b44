// SPDX-License-Identifier: MIT
/* Finds the LWLocks that have waiters, their holders, and the groups that wait for a leader. */
#include "pgstall/blockers/scan.h"

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/server/symbols/lock_names.h"

/* From the futex call up to LWLockAcquire takes under half of this. */
#define STACK_WORDS 96

/* The frame of LWLockAcquire alone. */
#define LEAF_WORDS 12

#define STEADY_READS 200

struct lwlock_search {
	struct scan *scan;
	struct server *server;
	struct backend **by_proc; /* NULL for a PGPROC that is not in use */
	bool *listed;		  /* the PGPROC was found on a wait list */
};

static bool lwlock_read(const struct scan *scan, pid_t pid, uint64_t address,
			struct lwlock_state *lock)
{
	return address && address % sizeof(uint32_t) == 0 &&
	       server_read_lwlock(scan->spaces->server, pid, address, lock);
}

/* A waiter retries its lock after the sleep, so it has the address in one of these. */
static size_t pointers_near(const struct scan *scan, const struct backend *backend,
			    uint64_t words[USER_REG_IP + STACK_WORDS])
{
	const struct task_sample *task = &backend->task;
	bool readable = space_read(scan->spaces, task->pid, task->regs[USER_REG_SP],
				   words + USER_REG_IP, STACK_WORDS * sizeof(*words));

	memcpy(words, task->regs, USER_REG_IP * sizeof(*words));
	return USER_REG_IP + (readable ? STACK_WORDS : 0);
}

static bool is_proc(const struct blockers *found, int32_t number)
{
	return number >= 0 && (size_t)number < found->proc_count;
}

static bool sleeps_on_tranche(const struct server_proc *proc, uint16_t tranche)
{
	return proc->awaited_tranche == tranche;
}

/* Whether the list that a lock heads is whole, is of its tranche, and has `member` on it. */
static bool list_has(const struct blockers *found, const struct lwlock_state *lock, int32_t member)
{
	int32_t previous = -1, number = lock->first_waiter;
	bool has = false;

	/* Each link is checked backwards, so the walk cannot go in a circle. */
	while (is_proc(found, number) && found->procs[number].previous_waiter == previous &&
	       found->procs[number].lwlock_waiting) {
		has |= number == member;
		previous = number;
		number = found->procs[number].next_waiter;
	}
	return has && number == -1 && previous == lock->last_waiter &&
	       sleeps_on_tranche(&found->procs[member], lock->tranche);
}

static void add_waiter(struct lwlock_search *search, struct contended_lock *lock, int32_t number)
{
	enum wait_mode mode = search->scan->found->procs[number].lwlock_mode;

	if (search->by_proc[number] && !search->listed[number])
		locker_add(&lock->waiters, search->by_proc[number], 0, mode);
	search->listed[number] = true;
}

static void find_lock_of(struct lwlock_search *search, int32_t member)
{
	struct scan *scan = search->scan;
	const struct backend *backend = search->by_proc[member];
	uint64_t words[USER_REG_IP + STACK_WORDS];
	size_t count = pointers_near(scan, backend, words);
	pid_t pid = backend->task.pid;

	/* The pointer is to the lock or to its state. */
	for (size_t i = 0; i < 2 * count; i++) {
		uint64_t address = words[i / 2] - i % 2 * offsetof(struct pg_lwlock, state);
		struct contended_lock *lock;
		struct lwlock_state raw;
		struct lock_key key;
		struct place place;

		if (backend->proc->awaited_tranche == CONTENT_LOCK_TRANCHE)
			address = server_content_lock_near(search->server, address);
		if (!lwlock_read(scan, pid, address, &raw) || !list_has(scan->found, &raw, member))
			continue;
		place = space_place(scan->spaces, pid, address);
		name_lwlock(search->server, LOCK_LWLOCK, address, raw.tranche, pid, &key);
		server_read_page(search->server, address, &key.page);
		lock = contended_lock_find(scan->found, LOCK_LWLOCK, place)
			       ?: contended_lock_add(scan->found, &key, place);
		lock->witness = pid;
		lock->key.address = address;
		for (int32_t n = raw.first_waiter; n >= 0; n = scan->found->procs[n].next_waiter)
			add_waiter(search, lock, n);
		return;
	}
}

/* It is on no list that can be found: perhaps whoever took it off has not got to waking it. */
static void add_unlisted(struct lwlock_search *search, int32_t number)
{
	struct blockers *found = search->scan->found;
	uint16_t tranche = found->procs[number].awaited_tranche;
	struct place nowhere = { 0, tranche };
	struct contended_lock *lock = contended_lock_find(found, LOCK_LWLOCK, nowhere);
	struct lock_key key;

	if (!lock) {
		name_lwlock(search->server, LOCK_LWLOCK, 0, tranche,
			    search->by_proc[number]->task.pid, &key);
		lock = contended_lock_add(found, &key, nowhere);
		lock->status = STATUS_UNKNOWN;
	}
	add_waiter(search, lock, number);
}

bool sleeps_for_lwlock(const struct server_proc *proc)
{
	return proc && proc->lwlock_waiting && proc->awaited_tranche >= 0;
}

static bool is_unlisted_sleeper(const struct lwlock_search *search, int32_t number)
{
	return search->by_proc[number] && !search->listed[number] &&
	       sleeps_for_lwlock(search->by_proc[number]->proc);
}

static void find_holds(struct scan *scan, struct backend *backend)
{
	struct held_lock held[MOST_HELD];
	pid_t pid = backend->task.pid;
	size_t count = server_read_holds(scan->spaces->server, pid, held);

	for (size_t i = 0; i < count; i++) {
		struct contended_lock *lock = contended_lock_find(
			scan->found, LOCK_LWLOCK, space_place(scan->spaces, pid, held[i].address));

		if (lock && lock->key.address && !locker_find(&lock->holders, pid))
			locker_add(&lock->holders, backend, held[i].address, held[i].mode);
	}
}

/* The members of a group form a list that ends at its leader. -1 if that is being taken apart. */
static int32_t leader_of(const struct blockers *found, bool proc_array, int32_t number)
{
	for (size_t steps = 0; steps < found->proc_count && is_proc(found, number); steps++) {
		const struct server_proc *proc = &found->procs[number];
		struct proc_group group = proc_array ? proc->proc_array_group : proc->xact_group;

		if (!group.member)
			break;
		if (group.next < 0)
			return number;
		number = group.next;
	}
	return -1;
}

static void find_leader(struct lwlock_search *search, bool proc_array, int32_t number)
{
	struct blockers *found = search->scan->found;
	/* The server says how many PGPROCs it has, so only those of real processes are followed. */
	int32_t leader = search->by_proc[number] ? leader_of(found, proc_array, number) : -1;
	struct contended_lock *lock;
	struct lock_key key;
	struct place place;

	if (leader < 0 || leader == number || !search->by_proc[leader])
		return;
	place = (struct place){ 0, found->procs[leader].address };
	lock = contended_lock_find(found, LOCK_GROUP_UPDATE, place);
	if (!lock) {
		lock_key_init(&key, LOCK_GROUP_UPDATE,
			      server_group_update_name(search->server, proc_array));
		lock = contended_lock_add(found, &key, place);
		locker_add(&lock->holders, search->by_proc[leader], 0, MODE_EXCLUSIVE);
	}
	locker_add(&lock->waiters, search->by_proc[number], 0, MODE_UNKNOWN);
}

/* A PGPROC keeps the pid of a process that has gone, so the process is asked which is its own. */
static void match_procs(struct lwlock_search *search)
{
	struct blockers *found = search->scan->found;
	uint64_t first = found->procs[0].address, size = found->procs[1].address - first;

	for_each_backend(backend, found) {
		uint64_t number =
			(server_proc_of(search->server, backend->task.pid) - first) / size;

		if (number >= found->proc_count ||
		    found->procs[number].pid != backend->task.inner_pid)
			continue;
		backend->proc = &found->procs[number];
		search->by_proc[number] = backend;
	}
}

void scan_lwlocks(struct scan *scan)
{
	struct lwlock_search search = { scan, scan->spaces->server, NULL, NULL };
	struct blockers *found = scan->found;
	int32_t count;

	found->procs = server_read_procs(search.server, &found->proc_count);
	if (!found->procs || found->proc_count < 2)
		return;
	count = (int32_t)found->proc_count;
	search.by_proc = xcalloc(count, sizeof(struct backend *));
	search.listed = xcalloc(count, sizeof(*search.listed));
	match_procs(&search);
	for (int32_t number = 0; number < count; number++)
		if (is_unlisted_sleeper(&search, number))
			find_lock_of(&search, number);
	for (int32_t number = 0; number < count; number++) {
		if (is_unlisted_sleeper(&search, number))
			add_unlisted(&search, number);
		find_leader(&search, true, number);
		find_leader(&search, false, number);
	}
	if (found->lock_count)
		for_each_backend(backend, found)
			find_holds(scan, backend);
	free(search.by_proc);
	free(search.listed);
}

static bool still_holds(const struct scan *scan, const struct locker *holder)
{
	struct held_lock held[MOST_HELD];
	size_t count = server_read_holds(scan->spaces->server, holder->backend->task.pid, held);

	for (size_t i = 0; i < count; i++)
		if (held[i].address == holder->address)
			return true;
	return false;
}

/* Whether one of a process's registers, or of the first words of its stack, is in the lock. */
static bool points_at(struct scan *scan, const struct backend *backend,
		      const struct contended_lock *lock, size_t stack_words)
{
	uint64_t words[USER_REG_IP + STACK_WORDS];
	size_t count = MIN(pointers_near(scan, backend, words), USER_REG_IP + stack_words);

	for (size_t i = 0; i < count; i++) {
		uint64_t address =
			server_content_lock_near(scan->spaces->server, words[i]) ?: words[i];
		struct place place = space_place(scan->spaces, backend->task.pid, address);

		if (place.object == lock->place.object &&
		    place.offset - lock->place.offset <= offsetof(struct pg_lwlock, state))
			return true;
	}
	return false;
}

/* A release wakes nobody while an earlier one's waiter has not run, however long that takes. */
static void find_woken(struct scan *scan, struct contended_lock *lock, uint16_t tranche)
{
	for_each_backend(backend, scan->found)
		if (backend->still && backend->proc && !backend->proc->lwlock_waiting &&
		    sleeps_on_tranche(backend->proc, tranche) &&
		    points_at(scan, backend, lock, STACK_WORDS))
			locker_add(&lock->holders, backend, 0, MODE_UNKNOWN)->woken = true;
}

static bool is_halted_at(struct scan *scan, const struct backend *backend,
			 const struct contended_lock *lock)
{
	const struct task_sample *task = &backend->task;
	uint64_t bias;

	return backend->still && task->state != HOLDER_SLEEPING &&
	       !locker_find(&lock->holders, task->pid) &&
	       space_module(scan->spaces, task->pid, task->regs[USER_REG_IP], &bias) &&
	       bias == scan->spaces->cluster->bias && points_at(scan, backend, lock, LEAF_WORDS);
}

/*
 * A process lists a lock a few instructions after taking it, and strikes it off a few before the
 * release. Interrupts tend to land just there, beside the atomic instruction. Returns whether the
 * processes halted with the lock in hand are few enough to be the holders that are missing.
 */
static bool infer_holders(struct scan *scan, struct contended_lock *lock, enum wait_mode mode)
{
	size_t listed = lock->holders.count;

	for_each_backend(backend, scan->found)
		if (is_halted_at(scan, backend, lock))
			locker_add(&lock->holders, backend, 0, mode)->inferred = true;
	if (lock->holders.count - listed > lock->unseen_holders) {
		lock->holders.count = listed;
		return false;
	}
	lock->unseen_holders -= lock->holders.count - listed;
	return true;
}

/* Holders that come and go would otherwise pass for one that cannot be found. */
static bool is_steady(const struct scan *scan, const struct contended_lock *lock,
		      const struct lwlock_state *first)
{
	struct lwlock_state again;

	for (int i = 0; i < STEADY_READS; i++)
		if (!lwlock_read(scan, lock->witness, lock->key.address, &again) ||
		    again.exclusive != first->exclusive || again.shared != first->shared)
			return false;
	return true;
}

static enum lock_status status_of(struct scan *scan, struct contended_lock *lock, size_t shared)
{
	size_t listed = lock->holders.count, owners;
	struct lwlock_state raw = { 0 };
	bool readable = lwlock_read(scan, lock->witness, lock->key.address, &raw);

	owners = raw.exclusive ? 1 : raw.shared;
	if (!readable || listed > owners || shared != (raw.exclusive ? 0 : listed)) {
		lock->holders.count = 0;
		return STATUS_CHANGING;
	}
	if (!owners) {
		find_woken(scan, lock, raw.tranche);
		return STATUS_FREE;
	}
	if (!server_facts(scan->spaces->server)->held_lwlocks)
		return STATUS_UNKNOWN;
	lock->unseen_holders = owners - listed;
	if (lock->unseen_holders &&
	    !(is_steady(scan, lock, &raw) &&
	      infer_holders(scan, lock, raw.exclusive ? MODE_EXCLUSIVE : MODE_SHARED)))
		lock->unseen_holders = 0;
	if (lock->holders.count)
		return STATUS_HELD;
	/* A backend with many pins may have noted its hold where we do not look. */
	if (lock->unseen_holders && raw.tranche == CONTENT_LOCK_TRANCHE) {
		lock->unseen_holders = 0;
		return STATUS_UNKNOWN;
	}
	return lock->unseen_holders ? STATUS_NO_HOLDER : STATUS_CHANGING;
}

void lwlock_confirm(struct scan *scan, struct contended_lock *lock)
{
	size_t kept = 0, shared = 0;

	if (!lock->key.address)
		return;
	for_each_locker(holder, lock->holders) {
		if (!still_holds(scan, holder))
			continue;
		shared += holder->mode != MODE_EXCLUSIVE;
		lock->holders.list[kept++] = *holder;
	}
	lock->holders.count = kept;
	lock->status = status_of(scan, lock, shared);
}
