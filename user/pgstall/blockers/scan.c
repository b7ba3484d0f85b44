// SPDX-License-Identifier: MIT
/*
 * Scans the server until two scans agree. Nothing is stopped, so what is read of a process
 * counts only if the process did not run meanwhile, or if it is read twice.
 */
#include "pgstall/blockers/scan.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/util.h"
#include "pgstall/blockers/tasks.h"
#include "pgstall/model/labels.h"
#include "pgstall/server/pages.h"
#include "pgstall/server/procfs.h"
#include "pgstall/server/relcache.h"

/* A server that is at work never gives the same answer twice. */
#define MOST_SCANS 4

/* Long enough for a timer tick, which renews the saved registers of a process that is on a CPU. */
#define PAUSE_US 12000

/* Of the locks with most waiters. */
#define PAGES_NAMED 32

struct contended_lock *contended_lock_find(const struct blockers *blockers, enum lock_kind kind,
					   struct place place)
{
	for (size_t i = 0; i < blockers->lock_count; i++)
		if (blockers->locks[i]->key.kind == kind &&
		    same_place(blockers->locks[i]->place, place))
			return blockers->locks[i];
	return NULL;
}

struct contended_lock *contended_lock_add(struct blockers *blockers, const struct lock_key *key,
					  struct place place)
{
	struct contended_lock *lock = xcalloc(1, sizeof(*lock));

	*lock = (struct contended_lock){ .key = *key, .place = place };
	blockers->locks = array_grow(blockers->locks, blockers->lock_count, sizeof(void *));
	blockers->locks[blockers->lock_count++] = lock;
	return lock;
}

static void contended_lock_free(struct contended_lock *lock)
{
	free(lock->holders.list);
	free(lock->waiters.list);
	free(lock->chain);
	free(lock);
}

struct locker *locker_add(struct lockers *lockers, struct backend *backend, uint64_t address,
			  enum wait_mode mode)
{
	struct locker *locker = ARRAY_APPEND(lockers->list, lockers->count);

	*locker = (struct locker){ backend, address, mode, .sleeps = -1 };
	return locker;
}

const struct locker *locker_find(const struct lockers *lockers, pid_t pid)
{
	for_each_locker(locker, *lockers)
		if (locker->backend->task.pid == pid)
			return locker;
	return NULL;
}

void blockers_free(struct blockers *blockers)
{
	for (size_t i = 0; i < blockers->lock_count; i++)
		contended_lock_free(blockers->locks[i]);
	free(blockers->locks);
	free(blockers->backends);
	free(blockers->procs);
	free(blockers->roots);
	lock_graph_free(&blockers->graph);
	snapshot_clear(&blockers->context);
	*blockers = (struct blockers){ 0 };
}

static bool did_not_run(const struct task_sample *before, const struct task_sample *after)
{
	return after && before->switches == after->switches && before->state != HOLDER_RUNNING &&
	       after->state != HOLDER_RUNNING;
}

static int scan_once(struct scan *scan, const struct blockers_bpf *bpf, struct error *error)
{
	struct blockers *found = scan->found;
	struct task_list tasks;
	int result = tasks_list(bpf, &tasks, error);

	found->time_ns = clock_ns(CLOCK_REALTIME);
	for (size_t i = 0; i < tasks.count; i++)
		*ARRAY_APPEND(found->backends, found->backend_count) = (struct backend){
			.task = tasks.samples[i],
			.inner_pid =
				scan->spaces->cluster->inner_pid ? tasks.samples[i].inner_pid : 0,
		};
	free(tasks.samples);
	if (result)
		return -1;
	scan_lwlocks(scan);
	scan_spinlocks(scan);

	result = tasks_list(bpf, &tasks, error);
	for_each_backend(backend, found) {
		const struct task_sample *after = tasks_find(&tasks, backend->task.pid);

		backend->still = did_not_run(&backend->task, after);
		if (!backend->still && backend->task.pid != scan->spaces->cluster->pid)
			spaces_forget(scan->spaces, backend->task.pid);
		backend->task.state = after ? after->state : HOLDER_UNKNOWN;
	}
	free(tasks.samples);
	for (size_t i = 0; i < found->lock_count; i++)
		if (found->locks[i]->key.kind == LOCK_LWLOCK)
			lwlock_confirm(scan, found->locks[i]);
	return result;
}

static bool lockers_agree(const struct lockers *now, const struct lockers *before)
{
	for_each_locker(locker, *now)
		if (!locker_find(before, locker->backend->task.pid))
			return false;
	return now->count == before->count;
}

/* Whether a waiter has been in one and the same wait since the earlier scan. */
static bool has_lasted(const struct locker *now, const struct contended_lock *old)
{
	const struct locker *before = locker_find(&old->waiters, now->backend->task.pid);

	if (!before)
		return false;
	if (old->key.kind == LOCK_LWLOCK || now->sleeps < 0 || before->sleeps < 0)
		return now->backend->task.switches == before->backend->task.switches ||
		       (old->key.kind != LOCK_LWLOCK && now->backend->task.state == HOLDER_RUNNING);
	return now->sleeps >= before->sleeps;
}

static bool has_lasting_waiter(const struct contended_lock *lock, const struct contended_lock *old)
{
	for_each_locker(waiter, lock->waiters)
		if (has_lasted(waiter, old))
			return true;
	return false;
}

static bool scans_agree(const struct blockers *now, const struct blockers *before)
{
	for (size_t i = 0; i < now->lock_count; i++) {
		const struct contended_lock *lock = now->locks[i];
		const struct contended_lock *old =
			contended_lock_find(before, lock->key.kind, lock->place);

		if (!old || old->status != lock->status ||
		    !lockers_agree(&lock->holders, &old->holders) ||
		    !lockers_agree(&lock->waiters, &old->waiters))
			return false;
		/* A signal can wake a waiter briefly. Another scan tells that from progress. */
		if (lock->status == STATUS_NO_HOLDER && !has_lasting_waiter(lock, old))
			return false;
	}
	return now->lock_count == before->lock_count;
}

/* Keeps those that did not run while they were read, and those that were there before too. */
static void lockers_confirm(struct lockers *now, const struct lockers *before)
{
	size_t kept = 0;

	for_each_locker(locker, *now)
		if (locker->backend->still || locker_find(before, locker->backend->task.pid))
			now->list[kept++] = *locker;
	now->count = kept;
}

static void drop_doubtful_holders(struct contended_lock *lock, const struct contended_lock *old)
{
	size_t kept = 0;

	for_each_locker(holder, lock->holders)
		if (!holder->inferred || locker_find(&old->holders, holder->backend->task.pid))
			lock->holders.list[kept++] = *holder;
	lock->holders.count = kept;
	if (!kept && lock->status == STATUS_HELD)
		lock->status = STATUS_CHANGING;
}

/* Returns whether there are any. */
static bool lasting_waiters_mark(const struct contended_lock *lock,
				 const struct contended_lock *old)
{
	bool any = false;

	for_each_locker(waiter, lock->waiters)
		if (has_lasted(waiter, old))
			any = waiter->backend->stuck = true;
	return any;
}

static bool has_absent_holder(const struct contended_lock *lock)
{
	for_each_locker(holder, lock->holders)
		if (holder->backend->task.state != HOLDER_RUNNING &&
		    holder->backend->task.state != HOLDER_PREEMPTED)
			return true;
	return false;
}

/* Returns whether what is left of the lock is worth reporting. */
static bool contended_lock_settle(struct contended_lock *lock, const struct blockers *before)
{
	static const struct contended_lock nothing = { .status = STATUS_CHANGING };
	const struct contended_lock *old =
		contended_lock_find(before, lock->key.kind, lock->place) ?: &nothing;
	bool lasting;

	/* An LWLock's lists were in shared memory. The rest rely on stacks or on several reads. */
	if (lock->key.kind != LOCK_LWLOCK) {
		lockers_confirm(&lock->holders, &old->holders);
		lockers_confirm(&lock->waiters, &old->waiters);
		if (lock->holders.count)
			lock->status = STATUS_HELD;
		/* Two cannot have held it at one moment. */
		if (lock->holders.count > 1)
			lock->holders.count = 0;
	}
	drop_doubtful_holders(lock, old);
	lasting = lasting_waiters_mark(lock, old);
	if (lock->status == STATUS_NO_HOLDER &&
	    (!lasting || old->status != STATUS_NO_HOLDER || old->holders.count))
		lock->status = STATUS_CHANGING;
	lock->unseen_holders = lasting ? MIN(lock->unseen_holders, old->unseen_holders) : 0;
	if (lock->key.kind == LOCK_LWLOCK && !lock->key.address && !lasting)
		lock->status = STATUS_CHANGING;
	return lock->waiters.count || (lock->key.kind == LOCK_SPINLOCK && has_absent_holder(lock));
}

static const char *wait_type(const struct server *server, const struct server_proc *proc)
{
	/* By the top byte of a wait event. */
	static const char *const types[] = { NULL,	  "LWLock",   NULL,	"Lock",
					     "BufferPin", "Activity", "Client", "Extension",
					     "IPC",	  "Timeout",  "IO" };
	uint32_t class = proc ? proc->wait_event >> 24 : WAIT_CLASS_NONE;

	if (class == WAIT_CLASS_BUFFER && server_facts(server)->own_content_locks)
		return "Buffer";
	return class < ARRAY_SIZE(types) ? types[class] : NULL;
}

void backend_identify(const struct server *server, struct backend *backend)
{
	char *function = backend->kernel_function;
	int fd;

	if (backend->identified)
		return;
	backend->identified = true;
	backend->wait_type = wait_type(server, backend->proc);
	if (!server_read_identity(server, backend->task.pid, &backend->identity))
		backend->identity = (struct backend_identity){ 0 };
	if (backend->waits_for ||
	    (backend->task.state != HOLDER_SLEEPING && backend->task.state != HOLDER_FAULTING))
		return;
	fd = procfs_open(backend->task.pid, "wchan", O_RDONLY);
	if (fd < 0)
		return;
	if (read(fd, function, sizeof(backend->kernel_function) - 1) < 0 || !strcmp(function, "0"))
		function[0] = '\0';
	text_clean(function, sizeof(backend->kernel_function), function, strlen(function));
	close(fd);
}

static void settle(const struct server *server, struct blockers *now, const struct blockers *before)
{
	size_t kept = 0;

	for (size_t i = 0; i < now->lock_count; i++) {
		struct contended_lock *lock = now->locks[i];

		if (!contended_lock_settle(lock, before)) {
			contended_lock_free(lock);
			continue;
		}
		now->locks[kept++] = lock;
		lock->page_kind = server_page_kind(server, lock->key.address, &lock->key.page);
		for_each_locker(waiter, lock->waiters) {
			/* Else it may have waited at one moment and held at another. */
			if (waiter->backend->still || lock->key.kind != LOCK_LWLOCK)
				waiter->backend->waits_for = lock;
		}
	}
	now->lock_count = kept;
	for (size_t i = 0; i < kept; i++) {
		for_each_locker(holder, now->locks[i]->holders)
			backend_identify(server, holder->backend);
		for_each_locker(waiter, now->locks[i]->waiters)
			backend_identify(server, waiter->backend);
	}
}

static int scan_until_sure(struct scan *scan, struct error *error)
{
	struct blockers_bpf *bpf = tasks_open(scan->spaces->cluster->pid, error);
	struct blockers before = { 0 }, *now = scan->found;
	int result;

	if (!bpf)
		return -1;
	result = scan_once(scan, bpf, error);
	for (int scans = 1; !result && scans < MOST_SCANS; scans++) {
		usleep(PAUSE_US);
		blockers_free(&before);
		before = *now;
		*now = (struct blockers){ 0 };
		result = scan_once(scan, bpf, error);
		if (scans_agree(now, &before))
			break;
	}
	settle(scan->spaces->server, now, &before);
	blockers_free(&before);
	tasks_close(bpf);
	return result;
}

/* Whoever waits for a page has opened its relation. */
static void pages_name(const struct server *server, struct blockers *blockers)
{
	for (size_t i = 0; i < MIN(blockers->lock_count, PAGES_NAMED); i++) {
		const struct contended_lock *lock = blockers->locks[i];
		struct name_key key = name_key_of_cached_page(&lock->key.page);
		char name[RELATION_NAME_SIZE];

		if (key.id && lock->waiters.count && !snapshot_name(&blockers->context, key) &&
		    relcache_name_of_page(server, lock->waiters.list[0].backend->task.pid,
					  &lock->key.page, name))
			snapshot_set_name(&blockers->context, &key, name);
	}
}

static void note_lacks(struct conditions *conditions, const struct server *server,
		       const char *spin_problem)
{
	static const enum server_check needed[] = { CHECK_VERSION,	 CHECK_PROCS,
						    CHECK_HELD_LWLOCKS,	 CHECK_PINNED_BUFFERS,
						    CHECK_BACKEND_ENTRY, CHECK_TRANCHE_NAMES };

	for (size_t i = 0; i < ARRAY_SIZE(needed); i++) {
		const struct check_result *check = server_check(server, needed[i]);

		if (check->problem[0])
			conditions_lack(conditions, check->unavailable, check->problem);
	}
	if (spin_problem)
		conditions_lack(conditions, "spinlock waiters", spin_problem);
}

int blockers_find(const struct cluster *cluster, struct blockers *blockers, struct error *error)
{
	struct spaces spaces = { .cluster = cluster, .server = server_open(cluster, error) };
	struct scan scan = { .spaces = &spaces, .found = blockers };
	struct probe_plan plan;
	int result;

	*blockers = (struct blockers){ 0 };
	if (!spaces.server)
		return -1;
	plan_build(cluster->image, &plan);
	scan.spin = plan.spin_problem ? NULL : &plan.spin;
	if (cluster->major >= FIRST_MAJOR_WITHOUT_SITES)
		scan.symbols = symbols_open(cluster, spaces.server);
	result = scan_until_sure(&scan, error);
	if (!result && !blockers->backend_count)
		result = error_set(error, "the server (pid %d) has exited", cluster->pid);
	cluster_describe(cluster, &blockers->context.conditions);
	note_lacks(&blockers->context.conditions, spaces.server, plan.spin_problem);
	scan_heavy_locks(&scan);
	blockers_link(blockers);
	pages_name(spaces.server, blockers);
	if (scan.symbols)
		symbols_close(scan.symbols);
	spaces_close(&spaces);
	server_close(spaces.server);
	return result;
}
