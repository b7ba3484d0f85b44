// SPDX-License-Identifier: GPL-2.0
/*
 * Makes the task that loads it wake itself, which fires sched_wakeup with interrupts on. A running
 * kernel does that only by chance, as when a timer's softirq interrupts the task that it wakes.
 */
#include <linux/module.h>
#include <linux/sched.h>

static int __init wake_self_init(void)
{
	set_current_state(TASK_INTERRUPTIBLE);
	wake_up_process(current);
	return 0;
}

/* A module without this could not be unloaded. */
static void __exit wake_self_exit(void)
{
}

module_init(wake_self_init);
module_exit(wake_self_exit);
MODULE_DESCRIPTION("Wakes the task that loads it");
MODULE_LICENSE("GPL");
