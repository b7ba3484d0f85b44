// SPDX-License-Identifier: MIT
/*
 * Puts the waits for heavyweight locks at each poll down to their roots. It reads the server's
 * memory, and only while some process has lately been seen in such a wait.
 */
#include "base/alloc.h"
#include "base/text.h"
#include "base/util.h"
#include "pgstall/model/labels.h"
#include "pgstall/server/heavy_locks.h"
#include "pgstall/server/layout.h"
#include "pgstall/trace/source.h"

/*
 * Reading only when the process list has just shown a waiter would miss most short waits, which
 * would have to be seen twice. So it goes on for this many polls after the last waiter.
 */
#define POLLS_AFTER_WAITER 20

/* A status or a row takes a few system calls, and a name up to a hundred. */
#define STATUS_READS_PER_POLL 512
#define ROW_READS_PER_POLL 256
#define NAME_READS_PER_POLL 24
#define STRAY_NAME_READS_PER_POLL 4

/* Relations can be renamed, and there is no end to their number. */
#define NAMES_KEPT_NS (60 * NS_PER_S)

struct heavy_sampler {
	uint64_t sampled_ns;
	unsigned int polls_left;
	struct snapshot names; /* of relations, and nothing else */
	uint64_t names_since_ns;
};

/* What one poll found for one row. */
struct poll_row {
	UT_hash_handle hh;
	struct lock_root_key key;
	uint64_t blocked, doing[ROOT_DOING_COUNT];
	struct graph_proc *first; /* the one with most waiters behind it */
};

static bool heavy_probe(struct trace *trace, void *state)
{
	const char *problem = heavy_locks_problem(trace->server);

	if (problem)
		conditions_lack(&trace->conditions, "roots of heavyweight lock waits", problem);
	trace->conditions.has_lock_roots = !problem;
	return !problem;
}

static int heavy_start(struct trace *trace, void *state, struct error *error)
{
	struct heavy_sampler *sampler = state;

	sampler->sampled_ns = clock_ns(CLOCK_MONOTONIC);
	sampler->polls_left = 1;
	return 0;
}

static bool anybody_waits(const struct process_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->processes[i].now.event >> 24 == WAIT_CLASS_LOCK)
			return true;
	return false;
}

/* Names are compared without case, which 17 changed. */
static enum root_doing active_doing(const struct graph_proc *root)
{
	const char *event = root->who.wait_event;

	if (!root->wait_event)
		return ROOT_RUNNING;
	if (!strcasecmp(event, "LWLock:WALWrite") || !strncasecmp(event, "IO:WAL", 6))
		return ROOT_FLUSHING_WAL;
	if (!strcasecmp(event, "IPC:SyncRep"))
		return ROOT_AWAITING_STANDBY;
	switch (root->wait_event >> 24) {
	case WAIT_CLASS_IO:
		return ROOT_IN_IO;
	case WAIT_CLASS_LWLOCK:
		return ROOT_IN_LWLOCK;
	case WAIT_CLASS_LOCK:
		/* It has been granted a lock, and has yet to run. */
		return ROOT_RUNNING;
	default:
		return ROOT_IN_OTHER_WAIT;
	}
}

static enum root_doing doing_of(const struct graph_proc *root)
{
	static const enum root_doing by_state[LOCKER_STATE_COUNT] = {
		[LOCKER_IDLE_IN_TRANSACTION] = ROOT_IDLE_IN_TRANSACTION,
		[LOCKER_IDLE] = ROOT_IDLE,
		[LOCKER_PREPARED] = ROOT_PREPARED,
		[LOCKER_DEADLOCKED] = ROOT_DEADLOCKED,
	};

	if (!root)
		return ROOT_UNKNOWN;
	return root->who.state == LOCKER_ACTIVE ? active_doing(root) : by_state[root->who.state];
}

/*
 * A long transaction may take the lock to extend a relation a thousand times a second, so for that
 * and NOTIFY's the wait has to be long too.
 */
static bool has_lasted(const struct graph_proc *first)
{
	const struct graph_proc *root = first->root;

	if (first->cause == CAUSE_EXTEND || first->cause == CAUSE_NOTIFY)
		return root && first->wait_ns >= ROOT_LASTING_NS;
	return root && MAX(MAX(root->who.transaction_ns, root->state_ns), first->wait_ns) >=
			       ROOT_LASTING_NS;
}

static struct lock_root_key key_of(const struct graph_proc *first)
{
	struct lock_root_key key = { .cause = first->cause, .object = first->object };

	if (has_lasted(first)) {
		key.pid = first->root->who.pid;
		key.prepared_xid = first->root->prepared_xid;
	} else if (first->cause == CAUSE_TRANSACTION) {
		/* Each short transaction is another object. */
		memset(key.object.fields, 0, sizeof(key.object.fields));
	}
	return key;
}

static struct poll_row *poll_rows_make(struct heavy_reader *reader, const struct lock_graph *graph)
{
	struct poll_row *rows = NULL, *row;

	for_each_proc(first, graph->waiters) {
		struct lock_root_key key;

		if (!first->behind)
			continue;
		heavy_wait_explain(reader, first);
		key = key_of(first);
		HASH_FIND(hh, rows, &key, sizeof(key), row);
		if (!row) {
			row = xcalloc(1, sizeof(*row));
			row->key = key;
			row->first = first;
			HASH_ADD(hh, rows, key, sizeof(key), row);
		}
		row->blocked += first->behind;
		row->doing[doing_of(first->root)] += first->behind;
		if (first->behind > row->first->behind)
			row->first = first;
	}
	return rows;
}

static struct lock_root_peak peak_of(struct heavy_reader *reader, struct graph_proc *first)
{
	const struct graph_proc *root = first->root;
	const struct graph_hold *hold = root ? graph_hold_against(first, root) : NULL;
	const struct graph_lock *lock = first->awaited;
	struct lock_root_peak peak = { 0 };
	uint32_t held = 0;

	heavy_proc_describe(reader, first);
	peak.first = first->who;
	if (!root)
		return peak;
	peak.root = root->who;
	peak.root.mode = heavy_strongest(hold ? hold->modes : 0);
	if (root->gid)
		text_clean(peak.gid, sizeof(peak.gid), root->gid, GID_SIZE);
	for_each_hold(each, lock->holds) {
		const struct graph_proc *leader = each->proc->leader;

		held |= each->modes;
		peak.other_roots += each->proc == leader && leader != root &&
				    !leader->group_waiters.count &&
				    each->modes & heavy_conflicts(first->who.mode);
	}
	for_each_proc(waiter, lock->queue)
		peak.behind_first += waiter->first == first && waiter->leader != first->leader &&
				     !(held & heavy_conflicts(waiter->who.mode));
	return peak;
}

static void poll_row_count(struct heavy_reader *reader, const struct poll_row *found,
			   uint64_t elapsed_ns, struct snapshot *snapshot)
{
	struct lock_root_row *row = row_get(&lock_root_rows, snapshot, &found->key);
	struct name_key key;

	if (name_key_of_tag(&row->key.object, &key) && snapshot_name(reader->names, key))
		snapshot_set_name(snapshot, &key, snapshot_name(reader->names, key));
	row->wait_ns += found->blocked * elapsed_ns;
	for (int doing = 0; doing < ROOT_DOING_COUNT; doing++)
		row->doing_ns[doing] += found->doing[doing] * elapsed_ns;
	row->blocking_ns += elapsed_ns;
	row->polls++;
	row->blocked_now = found->blocked;
	/* A poll that saw the root is worth more than a greater one that did not. */
	if (!row->peak.root.state ||
	    (found->blocked >= row->most_blocked && doing_of(found->first->root)))
		row->peak = peak_of(reader, found->first);
	row->most_blocked = MAX(row->most_blocked, found->blocked);
}

static void waits_sample(struct trace *trace, struct heavy_sampler *sampler, uint64_t elapsed_ns,
			 struct snapshot *snapshot)
{
	const struct process_list *list = &trace->process_list;
	struct heavy_reader reader = { .server = trace->server,
				       .names = &sampler->names,
				       .status_reads = STATUS_READS_PER_POLL,
				       .row_reads = ROW_READS_PER_POLL,
				       .name_reads = NAME_READS_PER_POLL,
				       .stray_name_reads = STRAY_NAME_READS_PER_POLL };
	struct lock_graph graph = { 0 };
	struct poll_row *rows, *found;

	for (size_t i = 0; i < list->count; i++)
		*ARRAY_APPEND(reader.pids, reader.pid_count) =
			(struct pid_pair){ (pid_t)list->processes[i].now.inner_pid,
					   (pid_t)list->processes[i].now.pid };
	heavy_locks_read(&reader, &graph);
	if (graph.waiters.count)
		sampler->polls_left = POLLS_AFTER_WAITER;
	rows = poll_rows_make(&reader, &graph);
	for_each_row(found, rows)
		poll_row_count(&reader, found, elapsed_ns, snapshot);
	rows_free(rows, free);
	lock_graph_free(&graph);
	free(reader.pids);
}

static void heavy_sample(struct trace *trace, void *state, struct snapshot *snapshot)
{
	struct heavy_sampler *sampler = state;
	uint64_t now = clock_ns(CLOCK_MONOTONIC), elapsed_ns = now - sampler->sampled_ns;
	struct lock_root_row *row;

	sampler->sampled_ns = now;
	for_each_row(row, snapshot->lock_roots)
		row->blocked_now = 0;
	if (anybody_waits(&trace->process_list))
		sampler->polls_left = POLLS_AFTER_WAITER;
	if (!sampler->polls_left)
		return;
	sampler->polls_left--;
	if (now - sampler->names_since_ns > NAMES_KEPT_NS) {
		snapshot_clear(&sampler->names);
		sampler->names_since_ns = now;
	}
	waits_sample(trace, sampler, elapsed_ns, snapshot);
}

static void heavy_stop(struct trace *trace, void *state)
{
	struct heavy_sampler *sampler = state;

	snapshot_clear(&sampler->names);
}

const struct source heavy_source = {
	.name = "heavy",
	.size = sizeof(struct heavy_sampler),
	.probe = heavy_probe,
	.start = heavy_start,
	.sample = heavy_sample,
	.stop = heavy_stop,
};
