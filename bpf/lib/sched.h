/* SPDX-License-Identifier: GPL-2.0 */
/* Whether a task is on a CPU, and if it is not, why. */
#ifndef BPF_LIB_SCHED_H
#define BPF_LIB_SCHED_H

#include "bpf/lib/features.h"
#include "bpf/shared/terms.h"

static __always_inline __u32 task_sched_state(struct task_struct *task)
{
	if (bpf_core_field_exists(task->__state))
		return task->__state;
	return ((struct task_struct___long_state *)task)->state;
}

/* libbpf finds this type only if the kernel's has as many parameters. */
typedef void (*btf_trace_sched_switch___with_state)(void *, bool, struct task_struct *,
						    struct task_struct *, unsigned int);

/*
 * The state in which a task leaves its CPU, given the context of sched_switch. A task that is
 * preempted in the kernel may have set a sleeping state that it has not entered.
 *
 * Where the tracepoint does not say, the task itself does. By now another CPU may be waking it,
 * which hides the kind of its sleep, and nearly all are interruptible.
 */
static __always_inline __u32 switch_state(const unsigned long long *context,
					  struct task_struct *prev)
{
	__u32 state;

	if ((bool)context[0])
		return TASK_RUNNING;
	if (bpf_core_type_exists(btf_trace_sched_switch___with_state) &&
	    kernel_has(KERNEL_SWITCH_STATE))
		return context[3];
	state = task_sched_state(prev);
	return state == TASK_WAKING ? TASK_INTERRUPTIBLE : state;
}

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
		return BPF_CORE_READ(task, se.cfs_rq, throttle_count) > 0;
	return false;
}

/*
 * The freezer of cgroup v1 gives a task the state TASK_FROZEN, or on older kernels a flag, whose
 * bit those with `saved_state` may use for something else. That of v2 sets `frozen` and puts the
 * task into what otherwise looks like an interruptible sleep: see do_freezer_trap().
 */
static __always_inline bool task_is_stopped(struct task_struct *task, __u32 task_state)
{
	return task_state & (TASK_STOPPED | TASK_TRACED | TASK_FROZEN) ||
	       (!bpf_core_field_exists(task->saved_state) && task->flags & PF_FROZEN) ||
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
