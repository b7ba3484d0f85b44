/* SPDX-License-Identifier: GPL-2.0 */
/* Gives every kernel the interfaces of the newest. Kbuild finds the HAVE_ macros: see trials.c. */
#ifndef ONCPU_COMPAT_H
#define ONCPU_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/mm.h>
#include <linux/sched.h>
#include <trace/events/sched.h>

#include "kernel_features.h"

#ifndef HAVE_VM_FLAGS_CLEAR
static inline void vm_flags_clear(struct vm_area_struct *vma, unsigned long flags)
{
	vma->vm_flags &= ~flags;
}
#endif

#ifndef HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#ifndef task_is_running
#define task_is_running(task) (READ_ONCE((task)->state) == TASK_RUNNING)
#endif

/* We use neither of these, but control-flow integrity demands a probe's exact type. */
#ifdef HAVE_SWITCH_PREV_STATE
#define MORE_OF_SWITCH , unsigned int prev_state
#else
#define MORE_OF_SWITCH
#endif

#ifdef HAVE_EXIT_GROUP_DEAD
#define MORE_OF_EXIT , bool group_dead
#else
#define MORE_OF_EXIT
#endif

/* A trial that failed for some other reason, or a new signature, stops the build here. */
static inline void probe_types_check(void (*on_switch)(void *, bool, struct task_struct *,
						       struct task_struct *MORE_OF_SWITCH),
				     void (*on_exit)(void *, struct task_struct *MORE_OF_EXIT))
{
	check_trace_callback_type_sched_switch(on_switch);
	check_trace_callback_type_sched_process_exit(on_exit);
}

#endif
