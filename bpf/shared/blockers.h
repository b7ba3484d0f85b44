/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What the task iterator of `pgstall blockers` says about each process of the server. */
#ifndef BPF_SHARED_BLOCKERS_H
#define BPF_SHARED_BLOCKERS_H

#include <linux/types.h>

#include "bpf/shared/arch/registers.h"
#include "bpf/shared/terms.h"

struct task_sample {
	__u64 regs[USER_REG_COUNT]; /* at its latest entry to the kernel */
	__u64 switches;
	__s32 pid;	 /* in the reader's PID namespace */
	__s32 inner_pid; /* in its own */
	__u32 state;	 /* enum holder_state */
	__u32 pad;
};

#endif
