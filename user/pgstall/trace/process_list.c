// SPDX-License-Identifier: MIT
/* Runs the BPF task iterator and keeps its results. */
#include "pgstall/trace/process_list.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/util.h"
#include "kernel/features.h"
#include "pgstall/trace/drain.h"
#include "pgstall/trace/lent_memory.h"

/* By this age a process has settled on what it is, and most connections of a storm have gone. */
#define CLASSIFIED_AGE_NS (200 * NS_PER_MS)

/* The kernel runs the program again for a task whose entry does not fit its buffer of 32 KB. */
#define ENTRIES_EACH_READ (30000 / sizeof(struct process_entry))

/* A process that there was no memory to follow gets another chance this often. */
#define READINGS_PER_SEARCH 32

static int by_pid(const void *first, const void *second)
{
	const struct process *a = first, *b = second;

	return (a->now.pid > b->now.pid) - (a->now.pid < b->now.pid);
}

/* The iterator goes by pid. Stops after `most` entries. Returns a negative errno. */
static int processes_read(struct bpf_link *link, size_t most, struct process **processes,
			  size_t *count)
{
	int fd = bpf_iter_create(bpf_link__fd(link)), result;
	struct process_entry entries[ENTRIES_EACH_READ];
	ssize_t got = 0;

	if (fd < 0)
		return fd;
	/* EAGAIN: the iterator went through many tasks without writing, and can go on. */
	while (*count < most &&
	       ((got = read(fd, entries,
			    MIN(most - *count, ENTRIES_EACH_READ) * sizeof(*entries))) > 0 ||
		(got < 0 && (errno == EAGAIN || errno == EINTR))))
		for (ssize_t i = 0; i < got / (ssize_t)sizeof(*entries); i++)
			ARRAY_APPEND(*processes, *count)->now = entries[i];
	result = got < 0 ? -errno : 0;
	close(fd);
	return result;
}

/*
 * Visits only the processes of the last reading, if there can be no others. Returns false if there
 * can, or if one has gone.
 */
static bool known_processes_read(struct process_list *process_list, const struct probes *probes,
				 struct process **processes, size_t *count)
{
	struct known_processes *known = &probes->bpf->bss->known_processes;
	size_t wanted = process_list->count;
	bool complete;

	if (!process_list->by_pid || !wanted || wanted > KNOWN_PROCESSES ||
	    process_list->forks_at_search != probes->bpf->bss->totals.forks ||
	    ++process_list->readings % READINGS_PER_SEARCH == 0)
		return false;
	for (size_t i = 0; i < wanted; i++)
		known->pids[i] = process_list->processes[i].now.kernel_pid;
	known->count = wanted;
	complete =
		!processes_read(process_list->link, wanted, processes, count) && *count == wanted;
	known->count = 0;
	if (!complete)
		*count = 0;
	return complete;
}

int process_list_read(struct process_list *process_list, const struct probes *probes,
		      struct error *error)
{
	const struct process *before = process_list->processes;
	const struct process *end = before ? before + process_list->count : NULL;
	struct process *processes = NULL;
	size_t count = 0;
	int result = 0;

	if (!known_processes_read(process_list, probes, &processes, &count)) {
		process_list->forks_at_search = probes->bpf->bss->totals.forks;
		result = processes_read(process_list->link, SIZE_MAX, &processes, &count);
	}
	probes->bpf->bss->auxiliaries_found = false;
	lent_memory_serve(probes, process_list->server);
	if (result) {
		free(processes);
		return error_bpf(error, "list the server's processes", result);
	}
	for (struct process *process = processes; count && process < processes + count; process++) {
		bool is_known;

		while (before != end && by_pid(before, process) < 0)
			before++;
		is_known = before != end && !by_pid(before, process) &&
			   before->now.alive_ns <= process->now.alive_ns;
		process->recent_cpu_ns =
			process->now.cpu_ns -
			(is_known ? MIN(before->now.cpu_ns, process->now.cpu_ns) : 0);
		process->classified = is_known && before->classified;
	}
	free(process_list->processes);
	process_list->processes = processes;
	process_list->count = count;
	return 0;
}

static uint64_t sum_take(__u64 *sum)
{
	return __atomic_exchange_n(sum, 0, __ATOMIC_RELAXED);
}

int process_list_cut(struct process_list *process_list, const struct probes *probes,
		     struct error *error)
{
	struct trace_totals *totals = &probes->bpf->bss->totals;
	struct epoch_clocks *clocks = &totals->clocks[probes->control->epoch];

	probes->control->cut_wanted = true;
	if (process_list_read(process_list, probes, error))
		return -1;
	process_list->cpu_ns += sum_take(&clocks->cpu_ns);
	process_list->backend_ns += sum_take(&clocks->backends.alive_ns);
	process_list->backend_cpu_ns += sum_take(&clocks->backends.cpu_ns);
	process_list->backend_runqueue_ns += sum_take(&clocks->backends.runqueue_ns);
	process_list->forks = totals->forks;
	return 0;
}

static void process_classify(struct process *process, const struct probes *probes,
			     const struct server *server)
{
	if (!server_is_auxiliary(server, (pid_t)process->now.pid))
		return;
	probes->bpf->bss->auxiliaries_found = true;
	if (bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.auxiliaries), &process->now.pid,
				&(__u8){ 1 }, BPF_ANY))
		map_failure_note();
}

void process_list_classify(struct process_list *process_list, const struct probes *probes,
			   const struct server *server)
{
	for (size_t i = 0; i < process_list->count; i++) {
		struct process *process = &process_list->processes[i];

		if (process->classified || process->now.alive_ns < CLASSIFIED_AGE_NS)
			continue;
		process_classify(process, probes, server);
		process->classified = true;
	}
}

int process_list_adopt(const struct process_list *process_list, struct error *error)
{
	struct process *unused = NULL;
	size_t count = 0, rounds = 0;
	int result;

	do
		result = processes_read(process_list->adopt_link, SIZE_MAX, &unused, &count);
	while (lent_memory_serve(process_list->probes, process_list->server) && !result &&
	       ++rounds < LENT_ROUNDS);
	free(unused);
	return result ? error_bpf(error, "examine the server's processes", result) : 0;
}

void process_list_plan(struct process_list *process_list, const struct probes *probes)
{
	process_list->by_pid = kernel_has(KERNEL_TASK_LOOKUP);
	bpf_program__set_autoload(probes->bpf->progs.process_list, !process_list->by_pid);
	bpf_program__set_autoload(probes->bpf->progs.process_list_by_pid, process_list->by_pid);
}

int process_list_open(struct process_list *process_list, struct probes *probes,
		      const struct server *server, struct error *error)
{
	process_list->probes = probes;
	process_list->server = server;
	process_list->link = bpf_program__attach_iter(
		process_list->by_pid ? probes->bpf->progs.process_list_by_pid
				     : probes->bpf->progs.process_list,
		NULL);
	process_list->adopt_link =
		bpf_program__attach_iter(probes->bpf->progs.process_list_adopt, NULL);
	if (!process_list->link || !process_list->adopt_link)
		return error_bpf(error, "attach the task iterator", -errno);
	/* The first finds the postmaster, and the second its children, whatever their order. */
	for (int pass = 0; pass < 2 + lent_memory_listings(); pass++)
		if (process_list_read(process_list, probes, error))
			return -1;
	if (!probes->control->postmaster)
		return error_set(error,
				 "the server (pid %d) exited while we were attaching; try again",
				 probes->cluster->pid);
	for (size_t i = 0; i < process_list->count; i++) {
		process_classify(&process_list->processes[i], probes, server);
		process_list->processes[i].classified = true;
	}
	return 0;
}

void process_list_close(struct process_list *process_list)
{
	bpf_link__destroy(process_list->link);
	bpf_link__destroy(process_list->adopt_link);
	free(process_list->processes);
	*process_list = (struct process_list){ 0 };
}
