/* SPDX-License-Identifier: MIT */
/* Asks the kernel what each process of a cluster is doing. */
#ifndef BLOCKERS_TASKS_H
#define BLOCKERS_TASKS_H

#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"
#include "bpf/shared/blockers.h"

struct blockers_bpf;

struct task_list {
	struct task_sample *samples; /* by pid; the caller frees them */
	size_t count;
};

/* NULL on failure. */
struct blockers_bpf *tasks_open(pid_t postmaster, struct error *error);
void tasks_close(struct blockers_bpf *bpf);

int tasks_list(const struct blockers_bpf *bpf, struct task_list *list, struct error *error);
const struct task_sample *tasks_find(const struct task_list *list, pid_t pid);

#endif
