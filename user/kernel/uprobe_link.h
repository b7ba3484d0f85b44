/* SPDX-License-Identifier: MIT */
/* Multi-uprobe links. Debian 12's libbpf and kernel headers are older than this part of the ABI. */
#ifndef KERNEL_UPROBE_LINK_H
#define KERNEL_UPROBE_LINK_H

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ATTACH_UPROBE_MULTI 48
#define UPROBE_MULTI_RETURN 1

struct multi_link_attr {
	__u32 program_fd, target_fd, attach_type, link_flags;
	__u64 path, offsets, reference_counters, cookies;
	__u32 count, flags, pid, pad;
};

/* Returns the link's descriptor, or -1 with errno set. */
static inline int uprobe_link_create(struct multi_link_attr attr)
{
	attr.attach_type = ATTACH_UPROBE_MULTI;
	return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof(attr));
}

#endif
