// SPDX-License-Identifier: MIT
/*
 * Reads the process array between two listings. Only a backend sets its own wait event, so for one
 * that did not run meanwhile both sides describe the same instant, and they must agree exactly.
 */
#include "pgstall/trace/cross_check.h"

#include <stdio.h>
#include <unistd.h>

#include "base/util.h"
#include "pgstall/server/procfs.h"
#include "pgstall/server/procs.h"

#define ROUNDS 20
#define PAUSE_US 25000

struct round {
	struct server *server;
	struct server_proc *procs;
	size_t proc_count;
	uint64_t elapsed_ns; /* since the first listing */
};

static const struct server_proc *proc_of(const struct round *round,
					 const struct process_entry *entry)
{
	uint64_t address = server_proc_of(round->server, (pid_t)entry->pid);

	for (size_t i = 0; i < round->proc_count; i++)
		if (round->procs[i].address == address)
			return &round->procs[i];
	return NULL;
}

static bool is_reported(const struct round *round, const struct server_proc *proc,
			const struct process_entry *entry)
{
	if (!entry->wait_ns)
		return false;
	if (proc->in_spin_delay)
		return entry->wait.kind <= WAIT_SPIN_LOOP;
	/* A listing opens a wait for any sleeper that it finds, so the hook has missed a young one.
	 */
	if (entry->lower_bound && entry->wait_ns < round->elapsed_ns)
		return false;
	if (proc->in_group_update)
		return entry->wait.kind > WAIT_LWLOCK;
	return entry->wait.kind == WAIT_LWLOCK && entry->wait.tranche == proc->awaited_tranche;
}

static void miss_note(const struct round *round, const struct server_proc *proc, pid_t pid,
		      struct cross_check *result)
{
	struct lwlock_name lock = { .name = "a group update" };

	if (proc->in_spin_delay)
		snprintf(lock.name, sizeof(lock.name), "a spinlock");
	else if (!proc->in_group_update)
		server_name_lwlock(round->server, pid, 0, proc->awaited_tranche, &lock);
	snprintf(result->missed_lock, sizeof(result->missed_lock), "%s", lock.name);
	result->missed_pid = pid;
	result->missed++;
}

static void process_check(const struct round *round, const struct process *process,
			  struct cross_check *result)
{
	const struct process_entry *entry = &process->now;
	const struct server_proc *proc;
	struct procfs_status status;

	if (!entry->asleep || process->recent_cpu_ns)
		return;
	proc = proc_of(round, entry);
	if (!proc || (proc->awaited_tranche < 0 && !proc->in_group_update && !proc->in_spin_delay))
		return;
	/* A spinner's sleep meets a probe only as it begins, which may be before we attached. */
	if (proc->in_spin_delay && !entry->wait_ns && entry->off_ns >= round->elapsed_ns)
		return;
	/* A stopped or faulting backend may show the event before or after its real sleep. */
	if (!is_reported(round, proc, entry)) {
		if (!procfs_status((pid_t)entry->pid, &status) || status.state != 'S')
			return;
		miss_note(round, proc, (pid_t)entry->pid, result);
	}
	result->sleepers++;
}

int cross_check_run(struct process_list *process_list, const struct probes *probes,
		    struct server *server, struct cross_check *result, struct error *error)
{
	const struct check_result *version = server_check(server, CHECK_VERSION);
	const struct check_result *array = server_check(server, CHECK_PROCS);
	struct round round = { .server = server };
	uint64_t first_ns;

	*result = (struct cross_check){ .possible = !version->problem[0] && !array->problem[0] };
	if (process_list_read(process_list, probes, error))
		return -1;
	first_ns = clock_ns(CLOCK_MONOTONIC);
	for (int i = 0; i < ROUNDS && result->possible; i++) {
		int failed;

		usleep(PAUSE_US);
		if (process_list_read(process_list, probes, error))
			return -1;
		round.procs = server_read_procs(server, &round.proc_count);
		round.elapsed_ns = clock_ns(CLOCK_MONOTONIC) - first_ns;
		failed = process_list_read(process_list, probes, error);
		for (size_t n = 0; !failed && n < process_list->count; n++)
			process_check(&round, &process_list->processes[n], result);
		free(round.procs);
		if (failed)
			return -1;
	}
	result->impossible = probes->bpf->bss->totals.lost[LOST_IMPOSSIBLE_VALUES];
	return 0;
}
