// SPDX-License-Identifier: GPL-2.0
/* Lists the registers and scheduler state of a postmaster and its children, stopping none. */
#include "bpf/lib/barrier.h"
#include "bpf/lib/sched.h"
#include "bpf/shared/blockers.h"

struct task_struct___blockers {
	unsigned long nvcsw, nivcsw;
} __attribute__((preserve_access_index));

char LICENSE[] SEC("license") = "GPL";

const volatile __s32 postmaster;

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

static __always_inline enum holder_state state_of(struct task_struct *task, bool in_syscall)
{
	return task_on_cpu(task) ? HOLDER_RUNNING
				 : absence_reason(task, task->__state, !in_syscall);
}

SEC("iter/task")
int list_tasks(struct bpf_iter__task *context)
{
	unsigned int level = bpf_get_current_task_btf()->thread_pid->level;
	struct task_struct *task = context->task;
	struct task_struct___blockers *more = (void *)task;
	struct task_sample sample = {};
	const struct pt_regs *regs;

	if (!task || task->pid != task->tgid || !task->mm)
		return 0;
	sample.pid = pid_at(task, level);
	if (sample.pid != postmaster && pid_at(task->real_parent, level) != postmaster)
		return 0;
	regs = (const struct pt_regs *)bpf_task_pt_regs(task);
	sample.inner_pid = pid_at(task, task->thread_pid->level);
	/*
	 * The count of switches is read first. If the task runs while the rest is read, the next
	 * listing then shows it on a CPU or with a higher count.
	 */
	sample.switches = BPF_CORE_READ(more, nvcsw) + BPF_CORE_READ(more, nivcsw);
	barrier_acquire();
	sample.state = state_of(task, regs_syscall(regs) >= 0);
	barrier_acquire();
	registers_copy(sample.regs, regs);
	bpf_seq_write(context->meta->seq, &sample, sizeof(sample));
	return 0;
}
