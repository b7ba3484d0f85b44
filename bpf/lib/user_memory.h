/* SPDX-License-Identifier: GPL-2.0 */
/* Reads a task's user memory. */
#ifndef BPF_LIB_USER_MEMORY_H
#define BPF_LIB_USER_MEMORY_H

#include "bpf/lib/features.h"

/* An object that reads other tasks defines this: see bpf/trace/lent_memory.h. */
extern inline __attribute__((always_inline, gnu_inline)) bool
lent_read(void *to, __u32 size, __u64 from, struct task_struct *remote);

/* `remote` is NULL for the current task. Only a task iterator can read another. */
static __always_inline bool user_read(void *to, __u32 size, __u64 from, struct task_struct *remote)
{
	if (__builtin_constant_p(remote == NULL) && remote == NULL)
		return !bpf_probe_read_user(to, size, (const void *)from);
	if (!kernel_has(KERNEL_REMOTE_READS))
		return remote && lent_read(to, size, from, remote);
	return !bpf_copy_from_user_task(to, size, (const void *)from, remote, 0);
}

#endif
