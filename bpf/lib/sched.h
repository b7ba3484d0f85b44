/* SPDX-License-Identifier: GPL-2.0 */
/* Whether a task is on a CPU, and if it is not, why. */
#ifndef BPF_LIB_SCHED_H
#define BPF_LIB_SCHED_H

#include "bpf/lib/kernel.h"
#include "bpf/shared/terms.h"

static __always_inline bool task_on_cpu(struct task_struct *task)
{
	/* The field's width differs between kernels. */
	return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

static __always_inline bool task_is_throttled(struct task_struct *task)
{
	/* Newer kernels let a task of a throttled group run on to its return to user mode. */
	if (bpf_core_field_exists(task->throttled))
		return task->throttled;
	if (bpf_core_field_exists(task->se.cfs_rq->throttle_count))
		return task->se.cfs_rq->throttle_count > 0;
	return false;
}

/*
 * The freezer of cgroup v1 gives a task the state TASK_FROZEN. That of v2 sets `frozen` and puts
 * the task into what otherwise looks like an interruptible sleep: see do_freezer_trap().
 */
static __always_inline bool task_is_stopped(struct task_struct *task, __u32 task_state)
{
	return task_state & (TASK_STOPPED | TASK_TRACED | TASK_FROZEN) ||
	       (bpf_core_field_exists(task->frozen) && BPF_CORE_READ_BITFIELD_PROBED(task, frozen));
}

/*
 * Why a task with that scheduler state is not on a CPU. Being runnable is tested first, because a
 * task that has been thawed or continued keeps `frozen` until it gets a CPU and clears it itself.
 */
static __always_inline enum holder_state absence_reason(struct task_struct *task, __u32 task_state,
							bool faulting)
{
	if (task_state == TASK_RUNNING)
		return task_is_throttled(task) ? HOLDER_THROTTLED : HOLDER_PREEMPTED;
	if (task_is_stopped(task, task_state))
		return HOLDER_STOPPED;
	return faulting ? HOLDER_FAULTING : HOLDER_SLEEPING;
}

#endif
