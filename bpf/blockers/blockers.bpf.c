// SPDX-License-Identifier: GPL-2.0
/* Lists the registers and scheduler state of a postmaster and its children, stopping none. */
#include "bpf/lib/barrier.h"
#include "bpf/lib/sched.h"
#include "bpf/lib/task_registers.h"
#include "bpf/shared/blockers.h"

char LICENSE[] SEC("license") = "GPL";

const volatile __s32 postmaster;

/* Only one listing runs at a time, and the stack is too small for these. */
static struct task_sample sample;
static struct pt_regs regs;

/* A task's pid in the namespace at some depth, or 0 if it is not that deep. */
static __always_inline __s32 pid_at(struct task_struct *task, unsigned int level)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	const struct upid *number = (const void *)pid + bpf_core_field_offset(pid->numbers) +
				    (__u64)level * bpf_core_type_size(struct upid);

	if (level > BPF_CORE_READ(pid, level))
		return 0;
	return BPF_CORE_READ(number, nr);
}

/* A weakly ordered processor has no barrier without atomics. The next listing shows most slips. */
static __always_inline void reads_order(void)
{
	barrier_compiler();
	if (kernel_has(KERNEL_ATOMICS))
		barrier_acquire();
}

SEC("iter/task")
int list_tasks(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task, *reader = task_current_untyped();
	unsigned int level = BPF_CORE_READ(reader, thread_pid, level);
	__u32 state;
	bool on_cpu;

	if (!task || task->pid != task->tgid || !task->mm)
		return 0;
	kernel_stack_measure();
	sample.pid = pid_at(task, level);
	if (sample.pid != postmaster && pid_at(task->real_parent, level) != postmaster)
		return 0;
	sample.inner_pid = pid_at(task, task->thread_pid->level);
	/*
	 * The count of switches is read first. If the task runs while the rest is read, the next
	 * listing then shows it on a CPU or with a higher count.
	 */
	sample.switches = task->nvcsw + task->nivcsw;
	reads_order();
	on_cpu = task_on_cpu(task);
	state = task_sched_state(task);
	reads_order();
	if (!task_registers_read(&regs, task))
		return 0;
	sample.state =
		on_cpu ? HOLDER_RUNNING : absence_reason(task, state, regs_syscall(&regs) < 0);
	registers_copy(sample.regs, &regs);
	bpf_seq_write(context->meta->seq, &sample, sizeof(sample));
	return 0;
}
