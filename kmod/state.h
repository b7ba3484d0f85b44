/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What a task that is off its CPU is called, alike in the module and the BPF provider. */
#ifndef ONCPU_STATE_H
#define ONCPU_STATE_H

#ifndef __KERNEL__
#include <stdbool.h>
#endif

#include "oncpu_uapi.h"

/*
 * The ABI tells only whether a CPU would let the task go on. So a throttled task is PREEMPTED,
 * and one that is stopped, frozen or in a page fault is SLEEPING. pgstall's finer reasons, in
 * bpf/lib/sched.h, divide along the same line.
 */
static inline enum oncpu_state oncpu_state_off_cpu(bool runnable)
{
	return runnable ? ONCPU_PREEMPTED : ONCPU_SLEEPING;
}

#endif
