/* SPDX-License-Identifier: GPL-2.0 */
/* More of the kernel's types, which only the BPF provider reads. */
#ifndef BPF_ONCPU_KERNEL_H
#define BPF_ONCPU_KERNEL_H

#include "bpf/lib/kernel.h"

#define PID_MAX_LIMIT (1 << 22)
#define CLOCK_MONOTONIC 1

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kuid___oncpu {
	__u32 val;
};

struct cred___oncpu {
	struct kuid___oncpu uid, suid, euid;
};

struct sock___oncpu {
	struct pid *sk_peer_pid;
	const struct cred___oncpu *sk_peer_cred;
};

struct socket___oncpu {
	struct sock___oncpu *sk;
};

struct file___oncpu {
	void *private_data;
};

struct fdtable___oncpu {
	struct file___oncpu **fd;
};

struct files_struct___oncpu {
	struct fdtable___oncpu *fdt;
};

struct thread_info___oncpu {
	__u32 cpu;
};

struct signal_struct___oncpu {
	int nr_threads;
};

struct task_struct___oncpu {
	struct thread_info___oncpu thread_info;
	unsigned int cpu; /* where thread_info has none */
	unsigned int flags;
	unsigned int in_execve : 1;
	const struct cred___oncpu *real_cred;
	struct files_struct___oncpu *files;
	struct signal_struct___oncpu *signal;
	__u64 self_exec_id;
};

struct bpf_iter__task___oncpu {
	struct task_struct *task;
};

#pragma clang attribute pop

#endif
