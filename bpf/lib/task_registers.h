/* SPDX-License-Identifier: GPL-2.0 */
/* Finds a task's user registers, with or without bpf_task_pt_regs. */
#ifndef BPF_LIB_TASK_REGISTERS_H
#define BPF_LIB_TASK_REGISTERS_H

#include "bpf/lib/features.h"

#define SMALLEST_KERNEL_STACK (16 << 10)

/* The registers lie at the top of a task's kernel stack, whose size is a build option. */
__u64 kernel_stack_size;

static __always_inline struct task_struct *task_current_untyped(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

/*
 * For a task iterator to call first. It runs near the top of its reader's stack, so the size is the
 * next power of two above its own place there.
 */
static __always_inline void kernel_stack_measure(void)
{
	/* The verifier forgets that what went through here is a pointer. */
	static volatile __u64 here;
	volatile char local = 0;
	struct task_struct *current = task_current_untyped();

	if (kernel_has(KERNEL_TASK_REGISTERS) || kernel_stack_size)
		return;
	here = (__u64)&local;
	for (__u64 size = 4 * SMALLEST_KERNEL_STACK; size >= SMALLEST_KERNEL_STACK; size /= 2)
		if (here - (__u64)BPF_CORE_READ(current, stack) < size)
			kernel_stack_size = size;
	here = 0;
}

static __always_inline bool task_registers_read(struct pt_regs *to, struct task_struct *task)
{
	const void *from;

	if (kernel_has(KERNEL_TASK_REGISTERS))
		return !bpf_probe_read_kernel(to, sizeof(*to), (void *)bpf_task_pt_regs(task));
	from = BPF_CORE_READ(task, stack) + kernel_stack_size - bpf_core_type_size(struct pt_regs);
	return kernel_stack_size && !bpf_probe_read_kernel(to, sizeof(*to), from);
}

#endif
