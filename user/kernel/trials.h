/* SPDX-License-Identifier: MIT */
/* One trial for each kernel feature, which is true if the kernel has it. None attaches anything. */
#ifndef KERNEL_TRIALS_H
#define KERNEL_TRIALS_H

#include <stdbool.h>

bool trial_any_program(void);
bool trial_task_storage(void);
bool trial_task_registers(void);
bool trial_atomics(void);
bool trial_attach_cookies(void);
bool trial_timers(void);
bool trial_remote_reads(void);
bool trial_map_allocator(void);
bool trial_uprobe_links(void);

/* These read the kernel's BTF, which takes milliseconds. */
bool trial_switch_state(void);
bool trial_iterator_filter(void);
bool trial_task_lookup(void);

/* This one forks. */
bool trial_safe_return_probes(void);

#endif
