// SPDX-License-Identifier: MIT
/* Runs the BPF task iterator and keeps its results. */
#include "pgstall/trace/process_list.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/util.h"

/* By this age a process has settled on what it is, and most connections of a storm have gone. */
#define CLASSIFIED_AGE_NS (200 * NS_PER_MS)

static int by_pid(const void *first, const void *second)
{
	const struct process *a = first, *b = second;

	return (a->now.pid > b->now.pid) - (a->now.pid < b->now.pid);
}

/* Returns a negative errno. */
static int processes_read(struct bpf_link *link, struct process **processes, size_t *count)
{
	int fd = bpf_iter_create(bpf_link__fd(link)), result;
	struct process_entry entries[256];
	ssize_t got;

	if (fd < 0)
		return fd;
	/* EAGAIN: the iterator went through many tasks without writing, and can go on. */
	while ((got = read(fd, entries, sizeof(entries))) > 0 ||
	       (got < 0 && (errno == EAGAIN || errno == EINTR)))
		for (ssize_t i = 0; i < got / (ssize_t)sizeof(*entries); i++)
			ARRAY_APPEND(*processes, *count)->now = entries[i];
	result = got ? -errno : 0;
	close(fd);
	return result;
}

int process_list_read(struct process_list *process_list, const struct probes *probes,
		      struct error *error)
{
	/* Read first: a process that exits meanwhile is then counted late, not twice. */
	struct trace_totals totals = probes->bpf->bss->totals;
	uint64_t backend_ns = totals.exited_alive_ns, cpu_ns = totals.exited_cpu_ns;
	uint64_t backend_cpu_ns = totals.exited_backend_cpu_ns,
		 runqueue_ns = totals.exited_runqueue_ns;
	struct process *processes = NULL;
	size_t count = 0;
	int result;

	result = processes_read(process_list->link, &processes, &count);
	if (result) {
		free(processes);
		return error_bpf(error, "list the server's processes", result);
	}
	if (count)
		qsort(processes, count, sizeof(*processes), by_pid);
	for (struct process *process = processes; count && process < processes + count; process++) {
		const struct process *before =
			process_list->count ? bsearch(process, process_list->processes,
						      process_list->count, sizeof(*process), by_pid)
					    : NULL;

		process->recent_cpu_ns =
			process->now.cpu_ns -
			(before ? MIN(before->now.cpu_ns, process->now.cpu_ns) : 0);
		process->classified = before && before->classified &&
				      before->now.alive_ns <= process->now.alive_ns;
		cpu_ns += process->now.cpu_ns;
		if (process->now.auxiliary && before && !before->now.auxiliary) {
			process_list->misfiled.alive_ns += before->now.alive_ns;
			process_list->misfiled.cpu_ns += before->now.cpu_ns;
			process_list->misfiled.runqueue_ns += before->now.runqueue_ns;
		}
		if (process->now.auxiliary)
			continue;
		backend_ns += process->now.alive_ns;
		backend_cpu_ns += process->now.cpu_ns;
		runqueue_ns += process->now.runqueue_ns;
	}
	free(process_list->processes);
	process_list->processes = processes;
	process_list->count = count;
	backend_ns += process_list->misfiled.alive_ns;
	backend_cpu_ns += process_list->misfiled.cpu_ns;
	runqueue_ns += process_list->misfiled.runqueue_ns;
	process_list->backend_ns = MAX(process_list->backend_ns, backend_ns);
	process_list->backend_cpu_ns = MAX(process_list->backend_cpu_ns, backend_cpu_ns);
	process_list->backend_runqueue_ns = MAX(process_list->backend_runqueue_ns, runqueue_ns);
	process_list->cpu_ns = MAX(process_list->cpu_ns, cpu_ns);
	return 0;
}

static void process_classify(struct process *process, const struct probes *probes,
			     const struct server *server)
{
	if (server_is_auxiliary(server, (pid_t)process->now.pid))
		bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.auxiliaries), &process->now.pid,
				    &(__u8){ 1 }, BPF_ANY);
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

static int iterator_run(struct bpf_link *link, struct error *error)
{
	struct process *unused = NULL;
	int result = processes_read(link, &unused, &(size_t){ 0 });

	free(unused);
	return result ? error_bpf(error, "examine the server's processes", result) : 0;
}

int process_list_adopt(const struct process_list *process_list, struct error *error)
{
	return iterator_run(process_list->adopt_link, error);
}

int process_list_find_sleepers(const struct process_list *process_list, struct error *error)
{
	return iterator_run(process_list->link, error);
}

int process_list_open(struct process_list *process_list, struct probes *probes,
		      const struct server *server, struct error *error)
{
	process_list->link = bpf_program__attach_iter(probes->bpf->progs.process_list, NULL);
	process_list->adopt_link =
		bpf_program__attach_iter(probes->bpf->progs.process_list_adopt, NULL);
	if (!process_list->link || !process_list->adopt_link)
		return error_bpf(error, "attach the task iterator", -errno);
	/* The first finds the postmaster, and the second its children, whatever their order. */
	for (int pass = 0; pass < 2; pass++)
		if (process_list_read(process_list, probes, error))
			return -1;
	if (!probes->bpf->bss->postmaster_tgid)
		return error_set(error,
				 "the server (pid %d) exited while we were attaching; try again",
				 probes->cluster->pid);
	for (size_t i = 0; i < process_list->count; i++) {
		process_classify(&process_list->processes[i], probes, server);
		process_list->processes[i].classified = true;
	}
	return process_list_read(process_list, probes, error);
}

void process_list_close(struct process_list *process_list)
{
	bpf_link__destroy(process_list->link);
	bpf_link__destroy(process_list->adopt_link);
	free(process_list->processes);
	*process_list = (struct process_list){ 0 };
}
