// SPDX-License-Identifier: MIT
/* Loads and runs the BPF task iterator. */
#include "pgstall/blockers/tasks.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "blockers.skel.h"
#include "base/alloc.h"
#include "kernel/features.h"

struct blockers_bpf *tasks_open(pid_t postmaster, struct error *error)
{
	struct blockers_bpf *bpf = blockers_bpf__open();
	int result;

	if (!bpf)
		out_of_memory();
	bpf->rodata->postmaster = postmaster;
	bpf->rodata->lacking_features =
		kernel_lacks(KERNEL_FEATURE(TASK_REGISTERS) | KERNEL_FEATURE(ATOMICS));
	result = blockers_bpf__load(bpf) ?: blockers_bpf__attach(bpf);
	if (!result)
		return bpf;
	error_bpf(error, "load a task iterator", result);
	tasks_close(bpf);
	return NULL;
}

void tasks_close(struct blockers_bpf *bpf)
{
	blockers_bpf__destroy(bpf);
}

static int by_pid(const void *first, const void *second)
{
	const struct task_sample *a = first, *b = second;

	return (a->pid > b->pid) - (a->pid < b->pid);
}

int tasks_list(const struct blockers_bpf *bpf, struct task_list *list, struct error *error)
{
	int fd = bpf_iter_create(bpf_link__fd(bpf->links.list_tasks)), problem = errno;
	struct task_sample batch[128];
	ssize_t got = -1;

	*list = (struct task_list){ 0 };
	while (fd >= 0 && (got = read(fd, batch, sizeof(batch)))) {
		problem = errno;
		/* EAGAIN: it has passed over many tasks of other programs, and can go on. */
		if (got < 0 && problem != EAGAIN && problem != EINTR)
			break;
		for (ssize_t i = 0; i < got / (ssize_t)sizeof(*batch); i++)
			*ARRAY_APPEND(list->samples, list->count) = batch[i];
	}
	if (fd >= 0)
		close(fd);
	if (list->count)
		qsort(list->samples, list->count, sizeof(*list->samples), by_pid);
	return got ? error_bpf(error, "list the server's processes", -problem) : 0;
}

const struct task_sample *tasks_find(const struct task_list *list, pid_t pid)
{
	const struct task_sample wanted = { .pid = pid };

	return list->count ? bsearch(&wanted, list->samples, list->count, sizeof(wanted), by_pid)
			   : NULL;
}
