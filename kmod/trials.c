// SPDX-License-Identifier: GPL-2.0
/* Kbuild compiles this once with each TRY_X, and defines HAVE_X if that works. It is not linked. */
#include <linux/hrtimer.h>
#include <linux/mm.h>

#ifdef TRY_VM_FLAGS_CLEAR
static void __maybe_unused trial(struct vm_area_struct *vma)
{
	vm_flags_clear(vma, VM_MAYWRITE);
}
#endif

#ifdef TRY_HRTIMER_SETUP
static void __maybe_unused trial(struct hrtimer *timer)
{
	hrtimer_setup(timer, NULL, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
}
#endif

#ifdef TRY_SWITCH_PREV_STATE
#include <trace/events/sched.h>

static void __maybe_unused trial(void (*probe)(void *, bool, struct task_struct *,
					       struct task_struct *, unsigned int))
{
	check_trace_callback_type_sched_switch(probe);
}
#endif

#ifdef TRY_EXIT_GROUP_DEAD
#include <trace/events/sched.h>

static void __maybe_unused trial(void (*probe)(void *, struct task_struct *, bool))
{
	check_trace_callback_type_sched_process_exit(probe);
}
#endif
