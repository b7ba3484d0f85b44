// SPDX-License-Identifier: MIT
/* Draws who waits behind the holder of a heavyweight lock. Waiters that are alike share a line. */
#include "pgstall/report/blockers_tree.h"

#include "base/alloc.h"
#include "base/units.h"
#include "base/util.h"
#include "pgstall/model/rows/lock_roots.h"
#include "pgstall/report/lock_roots.h"

#define PIDS_SHOWN 4
#define OTHER_HOLDERS_SHOWN 4
#define LOCKS_SHOWN 4
#define BRANCHES_SHOWN 4
#define LINES_SHOWN 24
#define DEEPEST 8

struct tree {
	FILE *out;
	const struct blockers *blockers;
	const struct graph_proc *root;
	size_t locks, lines, shown; /* the last counts waiters */
};

bool heavy_tree_exists(const struct lock_graph *graph, const struct graph_proc *root)
{
	for_each_proc(waiter, graph->waiters)
		if (waiter->root == root)
			return true;
	return false;
}

static struct label object_of(const struct tree *tree, const struct graph_proc *waiter)
{
	return heavy_object_label(&tree->blockers->context, waiter->cause, &waiter->object);
}

/* "AccessShareLock on orders", or "rows of orders" where the mode is PostgreSQL's own affair. */
static struct label claim_label(const struct tree *tree, const struct graph_proc *waiter,
				enum heavy_mode mode)
{
	struct label object = object_of(tree, waiter), label = { "" };

	if (mode && heavy_modes_matter(waiter->cause))
		label_add(&label, "%s on ", heavy_mode_names[mode]);
	label_add(&label, "%s", object.text);
	return label;
}

static bool are_alike(const struct graph_proc *a, const struct graph_proc *b)
{
	return a->awaited == b->awaited && a->who.mode == b->who.mode && a->cause == b->cause &&
	       !memcmp(&a->object, &b->object, sizeof(a->object));
}

static void waiters_write(struct tree *tree, const struct graph_procs *alike, int depth)
{
	const struct graph_proc *first = alike->list[0];
	struct label who = { "" }, since = { "" };
	uint64_t longest_ns = 0;

	if (alike->count == 1)
		who = heavy_locker_label(&first->who, NULL);
	for (size_t i = 0; alike->count > 1 && i < MIN(alike->count, PIDS_SHOWN); i++)
		label_add(&who, "%s%s", i ? ", " : "pid ",
			  format_pid(alike->list[i]->who.pid, alike->list[i]->who.inner_pid).text);
	if (alike->count > PIDS_SHOWN)
		label_add(&who, " and %zu more", alike->count - PIDS_SHOWN);
	for_each_proc(waiter, *alike)
		longest_ns = MAX(longest_ns, waiter->wait_ns);
	if (longest_ns)
		label_add(&since, " (%s%s)", alike->count > 1 ? "up to " : "",
			  format_ns((double)longest_ns).text);
	write_wrapped(tree->out, 4 + 3 * depth, "`- %s %s%s for %s%s", who.text,
		      graph_hold_against(first, NULL) ? "wait" : "queue",
		      alike->count > 1 ? "" : "s", claim_label(tree, first, first->who.mode).text,
		      since.text);
	tree->lines++;
	tree->shown += alike->count;
}

/* Moves the waiters that can share a line with the first out of `rest`, and returns them. */
static struct graph_procs alike_take(struct graph_procs *rest)
{
	const struct graph_proc *first = rest->list[0];
	bool branches = first->leader->is_blocker;
	struct graph_procs alike = { 0 };
	size_t kept = 0;

	for_each_proc(waiter, *rest) {
		if (are_alike(waiter, first) &&
		    (waiter->leader == first->leader || (!branches && !waiter->leader->is_blocker)))
			graph_procs_add(&alike, waiter);
		else
			rest->list[kept++] = waiter;
	}
	rest->count = kept;
	return alike;
}

/* Those directly behind a leader: for one lock, or for any if that is NULL. */
/* NOLINTNEXTLINE(misc-no-recursion): it stops at DEEPEST. */
static void branches_write(struct tree *tree, const struct graph_proc *leader,
			   const struct graph_lock *lock, int depth)
{
	struct graph_procs rest = { 0 };

	for_each_proc(waiter, tree->blockers->graph.waiters)
		if (waiter->blocker == leader && waiter->root == tree->root &&
		    (!lock || waiter->awaited == lock))
			graph_procs_add(&rest, waiter);
	for (int i = 0; rest.count && i < BRANCHES_SHOWN && tree->lines < LINES_SHOWN; i++) {
		struct graph_procs alike = alike_take(&rest);

		waiters_write(tree, &alike, depth);
		/* A cycle ends where it began. */
		if (depth < DEEPEST && alike.list[0]->leader != tree->root)
			branches_write(tree, alike.list[0]->leader, NULL, depth + 1);
		free(alike.list);
	}
	free(rest.list);
}

/* The further roots that a waiter needs gone, whose transactions are younger. */
static void other_holders_write(const struct tree *tree, const struct graph_proc *waiter)
{
	size_t count = 0;

	for_each_hold(hold, waiter->awaited->holds) {
		const struct graph_proc *other = hold->proc;
		struct label state = heavy_locker_state(&other->who);

		if (other == tree->root || other->leader != other || other->group_waiters.count ||
		    !(hold->modes & heavy_conflicts(waiter->who.mode)))
			continue;
		if (count++ < OTHER_HOLDERS_SHOWN)
			write_wrapped(tree->out, 4, "Also held by %s%s%s",
				      heavy_locker_label(&other->who, other->gid).text,
				      state.text[0] ? ", " : "", state.text);
	}
	if (count > OTHER_HOLDERS_SHOWN)
		fprintf(tree->out, "    and by %zu more\n", count - OTHER_HOLDERS_SHOWN);
}

static const struct graph_proc *first_behind(const struct graph_lock *lock,
					     const struct graph_proc *root)
{
	for_each_proc(waiter, lock->queue)
		if (waiter->blocker == root && waiter->root == root)
			return waiter;
	return NULL;
}

/* The locks that the root holds, or else those for which it is only ahead in the queue. */
static void locks_write(struct tree *tree, bool held)
{
	const struct graph_lock *lock;

	for_each_row(lock, tree->blockers->graph.locks) {
		const struct graph_proc *first = first_behind(lock, tree->root);
		const struct graph_hold *hold =
			first ? graph_hold_against(first, tree->root) : NULL;
		const char *verb = held ? "Holds" : "Is ahead in the queue for";

		if (!first || !hold == held || tree->locks++ >= LOCKS_SHOWN ||
		    tree->lines >= LINES_SHOWN)
			continue;
		write_wrapped(
			tree->out, 2, "%s %s",
			first->cause == CAUSE_TRANSACTION ? "Others await" : verb,
			claim_label(tree, first, heavy_strongest(hold ? hold->modes : 0)).text);
		other_holders_write(tree, first);
		branches_write(tree, tree->root, lock, 0);
	}
}

void heavy_tree_write(FILE *out, const struct blockers *blockers, const struct graph_proc *root)
{
	struct tree tree = { .out = out, .blockers = blockers, .root = root };
	size_t behind = 0;

	locks_write(&tree, true);
	locks_write(&tree, false);
	for_each_proc(waiter, blockers->graph.waiters)
		behind += waiter->root == root;
	if (behind > tree.shown)
		fprintf(out, "    and %zu more, which --format json lists\n", behind - tree.shown);
}

/* The waiter that most others merely queue behind, as readers do behind an ALTER TABLE; or NULL. */
static const struct graph_proc *queue_head_of(const struct graph_proc *root)
{
	for_each_hold(hold, root->group_holds)
		for_each_proc(waiter, hold->lock->queue)
			if (waiter->root == root && waiter->first->awaited == hold->lock &&
			    waiter->blocker == waiter->first->leader &&
			    !graph_hold_against(waiter, NULL))
				return waiter->blocker;
	return NULL;
}

static uint64_t longest_wait_ns(const struct graph_proc *root)
{
	uint64_t longest = 0;

	for_each_hold(hold, root->group_holds)
		longest = MAX(longest, graph_waiter_against(hold)->wait_ns);
	return longest;
}

/* What to say of a root that no SQL should end, or NULL. */
static const char *advice_to_leave(const struct graph_proc *root)
{
	uint64_t age_ns = MAX(MAX(root->who.transaction_ns, root->state_ns), longest_wait_ns(root));

	if (root->who.state == LOCKER_DEADLOCKED)
		return "PostgreSQL breaks the cycle once one of them has waited for deadlock_timeout.";
	if (root->who.state == LOCKER_UNKNOWN)
		return "What it is doing could not be read, and it may have let go. Look again.";
	if (age_ns && age_ns < ROOT_LASTING_NS)
		return "It has not held the lock for long. Look again: if the pid changes, the lock is busy, not stuck, and pgstall trace measures it.";
	if (!strcmp(root->who.backend_type, "startup"))
		return "It holds the lock for a transaction on the primary, until it has replayed the end of that.";
	return NULL;
}

/* SQL runs inside the server's PID namespace. */
void heavy_advice_write(FILE *out, const struct graph_proc *root)
{
	const struct graph_proc *head = queue_head_of(root);

	if (advice_to_leave(root)) {
		write_wrapped(out, 2, "%s", advice_to_leave(root));
		return;
	}
	if (root->who.state == LOCKER_PREPARED)
		write_wrapped(
			out, 2,
			"Only COMMIT PREPARED or ROLLBACK PREPARED ends it, not even a restart. Ask its transaction manager which.");
	else if (root->who.state == LOCKER_ACTIVE)
		write_wrapped(out, 2,
			      "Let its work finish, or give that up: SELECT pg_cancel_backend(%d).",
			      root->server_pid);
	else
		write_wrapped(
			out, 2,
			"Have its client %s, or end the session: SELECT pg_terminate_backend(%d).",
			root->who.state == LOCKER_IDLE ? "release the lock" : "end the transaction",
			root->server_pid);
	if (head)
		write_wrapped(
			out, 2,
			"Those that only queue go on if pid %s gives up: SELECT pg_cancel_backend(%d).",
			format_pid(head->who.pid, head->who.inner_pid).text, head->server_pid);
}

void heavy_rootless_write(FILE *out, const struct blockers *blockers)
{
	struct tree tree = { .out = out, .blockers = blockers };
	const struct graph_proc *example = NULL;
	size_t count = 0;

	for_each_proc(waiter, blockers->graph.waiters) {
		count += !waiter->root;
		if (!waiter->root && (!example || waiter->behind > example->behind))
			example = waiter;
	}
	if (!example)
		return;
	fputc('\n', out);
	write_wrapped(
		out, 0,
		"%zu waiting for locks that changed hands as they were read, such as %s: busy, not stuck. pgstall trace measures them.",
		count, object_of(&tree, example).text);
}
