// SPDX-License-Identifier: MIT
/* Who blocks whom, for people: the causes first, then each lock. */
#include <inttypes.h>
#include <stdarg.h>

#include "base/units.h"
#include "base/util.h"
#include "pgstall/report/blockers.h"
#include "pgstall/report/blockers_tree.h"
#include "pgstall/report/lock_roots.h"

/* The text lists at most this many of a lock's holders, and of its waiters. JSON lists them all. */
#define LOCKERS_SHOWN 8

struct line {
	char text[1024];
};

__attribute__((format(printf, 2, 3))) static void add(struct line *line, const char *format, ...)
{
	size_t length = strlen(line->text);
	va_list args;

	va_start(args, format);
	vsnprintf(line->text + length, sizeof(line->text) - length, format, args);
	va_end(args);
}

static const char *processes(size_t count)
{
	return count == 1 ? "process" : "processes";
}

static void add_backend(struct line *line, const char *before, const struct backend *backend)
{
	add(line, "%s%s", before, format_pid(backend->task.pid, backend->inner_pid).text);
}

static struct line describe(const struct backend *backend)
{
	const struct backend_identity *who = &backend->identity;
	struct line line = { "" };

	add_backend(&line, "pid ", backend);
	add(&line, ", %s", holder_state_names[backend->task.state]);
	if (backend->waits_for)
		add(&line, ", waiting for %s", lock_label(&backend->waits_for->key).text);
	else if (backend->kernel_function[0])
		add(&line, " in %s", backend->kernel_function);
	if (backend->wait_type && !backend->waits_for)
		add(&line, ", wait type %s", backend->wait_type);
	if (who->backend_type[0])
		add(&line, "; %s", who->backend_type);
	if (who->query_id)
		add(&line, ", query id %" PRId64, (int64_t)who->query_id);
	return line;
}

static const char *advice(const struct backend *root)
{
	switch (root->task.state) {
	case HOLDER_STOPPED:
		return "A signal, a debugger or a cgroup freezer has stopped it. Let it go on: kill -CONT, detach or thaw.";
	case HOLDER_THROTTLED:
		return "Its cgroup has used up its CPU quota. Raise the limit.";
	case HOLDER_FAULTING:
		return "It waits for a page of memory. Look at swap and memory pressure.";
	case HOLDER_SLEEPING:
		return "If it is still there in a second look, find what it sleeps on: /proc/PID/stack, the storage, an extension.";
	default:
		return "It is able to run. Look again: if it is still there, it is looping or starved of CPU.";
	}
}

static void write_light_root(FILE *out, const struct root *root)
{
	struct line line = describe(root->backend);

	if (root->heavy && root->heavy->who.application[0])
		add(&line, ", application \"%s\"", root->heavy->who.application);
	if (root->heavy && root->heavy->who.transaction_ns)
		add(&line, ", transaction age %s",
		    format_ns((double)root->heavy->who.transaction_ns).text);
	write_wrapped(out, 2, "%s", line.text);
	write_wrapped(out, 2, "%s", advice(root->backend));
}

/* Until such a process goes on, it can neither let go nor be made to. */
static bool is_stopped(const struct backend *backend)
{
	return backend && backend->task.state == HOLDER_STOPPED;
}

static void write_heavy_root(FILE *out, const struct root *root)
{
	const struct graph_proc *proc = root->heavy;
	const struct backend *backend = root->backend;
	struct label state = heavy_locker_state(&proc->who);
	struct line line = { "" };

	add(&line, "%s%s%s", heavy_locker_label(&proc->who, proc->gid).text,
	    state.text[0] ? ", " : "", state.text);
	if (proc->state_ns &&
	    (proc->who.state == LOCKER_IDLE || proc->who.state == LOCKER_IDLE_IN_TRANSACTION))
		add(&line, ", silent for %s", format_ns((double)proc->state_ns).text);
	if (is_stopped(backend))
		add(&line, "; stopped");
	if (proc->who.query_id)
		add(&line, "; query id %" PRId64, (int64_t)proc->who.query_id);
	write_wrapped(out, 2, "%s", line.text);
	if (is_stopped(backend))
		write_wrapped(out, 2, "%s", advice(backend));
	else
		heavy_advice_write(out, proc);
}

static void write_root(FILE *out, const struct blockers *blockers, const struct root *root)
{
	bool deadlock = root->heavy && root->heavy->who.state == LOCKER_DEADLOCKED;

	fprintf(out, "\n%s %zu %s:\n", deadlock ? "Deadlock that holds up" : "Root blocker of",
		root->blocked, processes(root->blocked));
	if (root->holds_light_lock)
		write_light_root(out, root);
	else
		write_heavy_root(out, root);
	if (root->heavy)
		heavy_tree_write(out, blockers, root->heavy);
}

static bool is_root(const struct blockers *blockers, const struct graph_proc *proc)
{
	for (size_t i = 0; i < blockers->root_count; i++)
		if (blockers->roots[i].heavy == proc)
			return true;
	return false;
}

static void write_causes(FILE *out, const struct blockers *blockers)
{
	size_t shown = 0, omitted = 0;

	/* One whose waiters all stand under an older root is listed there, beside that. */
	for (size_t i = 0; i < blockers->root_count; i++) {
		const struct root *root = &blockers->roots[i];

		if (!root->holds_light_lock && !heavy_tree_exists(&blockers->graph, root->heavy))
			continue;
		if (shown++ < LOCKERS_SHOWN)
			write_root(out, blockers, root);
		else
			omitted++;
	}
	if (omitted)
		fprintf(out, "\n%zu more root blockers hold up fewer.\n", omitted);

	shown = 0;
	for_each_proc(proc, blockers->graph.roots) {
		const struct backend *backend = backend_find(blockers, proc->who.pid);

		if (!backend || !backend->waits_for || is_root(blockers, proc) ||
		    !heavy_tree_exists(&blockers->graph, proc) || shown++ >= LOCKERS_SHOWN)
			continue;
		fputc('\n', out);
		write_wrapped(out, 0, "Behind %s, which waits for %s:",
			      heavy_locker_label(&proc->who, NULL).text,
			      lock_label(&backend->waits_for->key).text);
		heavy_tree_write(out, blockers, proc);
	}
	heavy_rootless_write(out, blockers);
}

static void write_holders(FILE *out, const struct contended_lock *lock)
{
	size_t shown = MIN(lock->holders.count, LOCKERS_SHOWN);

	for (const struct locker *holder = lock->holders.list; holder != lock->holders.list + shown;
	     holder++) {
		const char *role = holder->mode == MODE_SHARED ? "Shared by" : "Held by";

		if (holder->woken)
			role = "Free, but next in turn is";
		else if (holder->inferred)
			role = "Being taken or released, to judge by its registers, by";
		else if (lock_kinds[lock->key.kind].has_leader)
			role = "Led by";
		write_wrapped(out, 2, "%s %s", role, describe(holder->backend).text);
	}
	if (lock->holders.count > shown)
		fprintf(out, "  and by %zu more\n", lock->holders.count - shown);
	if (lock->unseen_holders)
		fprintf(out, "  For %zu more of its shared holds, no holder found.\n",
			lock->unseen_holders);
}

static const char *absence(const struct contended_lock *lock, bool lacks)
{
	if (lock->status == STATUS_NO_HOLDER && lock_kinds[lock->key.kind].held_in_code)
		return "Locked, but no holder found: it was leaked, or is held in code that cannot be analysed.";
	if (lock->status == STATUS_NO_HOLDER)
		return "Locked, but no holder found: it seems to have been leaked. If that lasts, only a restart frees it.";
	if (lock->status == STATUS_FREE)
		return "Free at this moment: its waiters have yet to run.";
	if (lock->status == STATUS_CHANGING)
		return "Changing hands: it is busy, not stuck. pgstall trace measures it.";
	if (!lock_kinds[lock->key.kind].held_in_list)
		return "Holder unknown: this kind of lock leaves no trace in the process that holds it.";
	if (lock->key.page.relfilenode && !lacks)
		return "Holder unknown: it has too many buffers pinned for its hold to be found, or has leaked the lock.";
	return lock->key.address ? "Holder unknown: see what is unavailable, below."
				 : "Holder unknown: these sleep on no wait list that can be found.";
}

static void write_waiters(FILE *out, const struct contended_lock *lock)
{
	size_t shown = MIN(lock->waiters.count, LOCKERS_SHOWN);
	struct line line = { "" };
	int sleeps = 0;

	for (size_t i = 0; i < shown; i++) {
		const struct locker *waiter = &lock->waiters.list[i];

		add_backend(&line, i ? ", " : "", waiter->backend);
		if (waiter->mode == MODE_SHARED)
			add(&line, " (shared)");
	}
	if (lock->waiters.count > shown)
		add(&line, " and %zu more", lock->waiters.count - shown);
	if (shown)
		write_wrapped(out, 2, "Waiting: pid %s", line.text);
	for_each_locker(waiter, lock->waiters)
		sleeps = MAX(sleeps, waiter->sleeps);
	if (sleeps && lock->status != STATUS_FREE && lock->status != STATUS_CHANGING)
		fprintf(out,
			"  One waiter is in sleep %d. After %d the server will PANIC and restart.\n",
			sleeps, SLEEPS_BEFORE_PANIC);
}

static void write_chain(FILE *out, const struct contended_lock *lock)
{
	const struct backend *last =
		lock->chain_length ? lock->chain[lock->chain_length - 1] : NULL;
	struct line line = { "" };

	if (!last || (lock->chain_length == 1 && !last->waits_for))
		return;
	for (size_t i = 0; i < lock->chain_length; i++) {
		const struct backend *link = lock->chain[i];

		add_backend(&line, " -> pid ", link);
		if (link->waits_for)
			add(&line, " -> %s", lock_label(&link->waits_for->key).text);
	}
	if (lock->deadlock)
		add(&line,
		    ": a deadlock, which PostgreSQL does not detect. Only a restart ends it.");
	else if (!last->waits_for)
		add(&line, ", the root blocker");
	else if (last->waits_for->status == STATUS_NO_HOLDER)
		add(&line, ", with no holder found");
	write_wrapped(out, 2, "Chain: %s%s", lock_label(&lock->key).text, line.text);
}

static void write_lock(FILE *out, const struct blockers *blockers,
		       const struct contended_lock *lock)
{
	const struct page *page = &lock->key.page;

	fputc('\n', out);
	write_wrapped(out, 0, "%s, %s: %zu waiting", lock_label(&lock->key).text,
		      lock_place(&lock->key).text, lock->waiters.count);
	if (page->relfilenode)
		write_wrapped(out, 2, "For %s%s%s", page_label(&blockers->context, page).text,
			      lock->page_kind ? ": " : "", page_kind_names[lock->page_kind] ?: "");
	if (lock->holders.count)
		write_holders(out, lock);
	else
		write_wrapped(out, 2, "%s",
			      absence(lock, blockers->context.conditions.unavailable_count));
	write_waiters(out, lock);
	write_chain(out, lock);
}

void blockers_write_text(FILE *out, const struct blockers *blockers)
{
	const struct conditions *conditions = &blockers->context.conditions;
	struct cell pid = format_pid(blockers->context.conditions.pid,
				     blockers->context.conditions.inner_pid);
	size_t waiting = blockers->graph.waiters.count;

	for (size_t i = 0; i < blockers->lock_count; i++)
		waiting += blockers->locks[i]->waiters.count;
	fprintf(out, "PostgreSQL %s, pid %s, at %s: %zu of %zu processes waiting\n",
		blockers->context.conditions.version, pid.text,
		format_instant(blockers->time_ns).text, waiting, blockers->backend_count);
	if (!blockers->lock_count && !waiting && !conditions->unavailable_count)
		fputs("Nobody waits for a heavyweight lock, an LWLock or a spinlock.\n", out);
	write_causes(out, blockers);
	for (size_t i = 0; i < blockers->lock_count; i++)
		write_lock(out, blockers, blockers->locks[i]);
	for (size_t i = 0; i < conditions->unavailable_count; i++) {
		fputc('\n', out);
		write_wrapped(out, 0, "Unavailable: %s, because %s.",
			      conditions->unavailable[i].what, conditions->unavailable[i].reason);
	}
}
