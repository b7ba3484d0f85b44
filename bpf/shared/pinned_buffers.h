/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* PrivateRefCountArray, where a backend of PostgreSQL 19 notes the content locks that it holds. */
#ifndef BPF_SHARED_PINNED_BUFFERS_H
#define BPF_SHARED_PINNED_BUFFERS_H

#include <linux/types.h>

/* A backend notes its hold beside its pin. Pins beyond these go to a hash table. */
#define PINNED_BUFFERS 8

/* PrivateRefCountEntry, which is private to bufmgr.c. */
struct pinned_buffer {
	__u32 buffer; /* counted from 1 */
	__u8 status;
	__s32 pins;
	__u32 hold; /* enum content_hold */
};

#endif
