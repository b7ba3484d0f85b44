// SPDX-License-Identifier: MIT
/* Adds the heavyweight locks to a scan. */
#include <unistd.h>

#include "base/alloc.h"
#include "pgstall/blockers/scan.h"
#include "pgstall/model/labels.h"
#include "pgstall/server/heavy_locks.h"

/* A lock that changes hands as it is read leaves waiters without a root, so it is read again. */
#define MOST_READINGS 4
#define PAUSE_US 1000

#define NAME_READS 256

static bool all_have_roots(const struct lock_graph *graph)
{
	for_each_proc(waiter, graph->waiters)
		if (!waiter->root || !waiter->root->who.state)
			return false;
	return true;
}

static bool graph_read(struct heavy_reader *reader, struct lock_graph *graph)
{
	for (int readings = 1; heavy_locks_read(reader, graph); readings++) {
		if (readings == MOST_READINGS || all_have_roots(graph))
			return true;
		lock_graph_free(graph);
		usleep(PAUSE_US);
	}
	return false;
}

static int by_waiters(const struct graph_lock *a, const struct graph_lock *b)
{
	return DESCENDING(a->queue.count, b->queue.count);
}

/* A holder of a light lock gets a place in the graph too, since that is what describes a session.
 */
static void light_holders_add(struct blockers *found)
{
	for (size_t i = 0; i < found->lock_count; i++) {
		for_each_locker(holder, found->locks[i]->holders) {
			const struct backend *backend = holder->backend;
			struct graph_proc *proc;

			if (!backend->proc)
				continue;
			proc = lock_graph_proc(&found->graph, backend->proc->address);
			proc->server_pid = backend->proc->pid;
			proc->who.pid = backend->task.pid;
			proc->who.inner_pid = backend->inner_pid;
		}
	}
}

void scan_heavy_locks(struct scan *scan)
{
	struct blockers *found = scan->found;
	struct heavy_reader reader = { .server = scan->spaces->server,
				       .names = &found->context,
				       .status_reads = SIZE_MAX,
				       .row_reads = SIZE_MAX,
				       .name_reads = NAME_READS,
				       .stray_name_reads = NAME_READS };
	const char *problem = heavy_locks_problem(reader.server);
	struct graph_proc *proc;

	for_each_backend(backend, found)
		*ARRAY_APPEND(reader.pids, reader.pid_count) =
			(struct pid_pair){ backend->inner_pid, backend->task.pid };
	if (!problem && !graph_read(&reader, &found->graph))
		problem = "the PGPROC array could not be read";
	if (problem)
		conditions_lack(&found->context.conditions, "heavyweight locks", problem);
	else
		light_holders_add(found);

	HASH_SORT(found->graph.locks, by_waiters);
	for_each_proc(waiter, found->graph.waiters)
		heavy_wait_explain(&reader, waiter);
	for_each_row(proc, found->graph.procs) {
		struct backend *backend = backend_find(found, proc->who.pid);

		heavy_proc_describe(&reader, proc);
		if (!backend)
			continue;
		backend->heavy = proc;
		backend_identify(reader.server, backend);
	}
	free(reader.pids);
}
