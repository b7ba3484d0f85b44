/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's types, cut down to the fields that we read. CO-RE finds each at load time. */
#ifndef BPF_LIB_KERNEL_H
#define BPF_LIB_KERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/bpf.h>

#include "bpf/lib/arch/arch.h"

#define TASK_RUNNING 0x0
#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED 0x4
#define TASK_TRACED 0x8
#define TASK_DEAD 0x80
#define TASK_WAKING 0x200
#define TASK_FROZEN 0x8000

#define PF_EXITING 0x4
#define PF_FROZEN 0x10000 /* before TASK_FROZEN */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct rq {
	__u64 clock;
};

struct cfs_rq {
	struct rq *rq;
	int throttle_count;
};

struct uprobes_state {
	struct xol_area *xol_area;
};

struct mm_struct {
	struct uprobes_state uprobes_state;
	unsigned long exec_vm;
};

struct sched_entity {
	struct cfs_rq *cfs_rq;
	__u64 sum_exec_runtime;
};

struct sched_info {
	unsigned long long run_delay;
	unsigned long long last_arrival, last_queued;
};

struct file {
	struct inode *f_inode;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct task_io_accounting {
	__u64 syscr, syscw;
};

struct task_struct {
	struct files_struct *files;
	struct task_io_accounting ioac;
	struct sched_info sched_info;
	unsigned int __state, saved_state;
	unsigned int flags;
	void *stack;
	int pid;
	int tgid;
	int exit_state;
	unsigned long nvcsw, nivcsw;
	__u64 start_time;
	struct sched_entity se;
	struct task_struct *real_parent;
	struct pid *thread_pid;
	struct mm_struct *mm;
	int on_cpu;
	bool throttled;
	unsigned int frozen : 1;
};

struct task_struct___long_state {
	long state;
};

struct bpf_iter_meta {
	struct seq_file *seq;
	__u64 seq_num;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

#pragma clang attribute pop

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_tracing.h>

#endif
