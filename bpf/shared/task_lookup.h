/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The numbers of two helpers that no kernel has. Before the programs load, user space turns their
 * calls into calls of bpf_task_from_pid() and bpf_task_release().
 *
 * Those cannot be declared as weak externs. Where the kernel lacks one, libbpf 1.1 goes on to
 * search the modules, and without CAP_SYS_ADMIN that fails the whole object.
 */
#ifndef BPF_SHARED_TASK_LOOKUP_H
#define BPF_SHARED_TASK_LOOKUP_H

#define CALL_TASK_FROM_PID 0x7fff0001
#define CALL_TASK_RELEASE 0x7fff0002

#endif
