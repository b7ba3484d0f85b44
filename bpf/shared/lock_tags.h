/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What the search for lock tags must know about the server; shared with user space. */
#ifndef BPF_SHARED_LOCK_TAGS_H
#define BPF_SHARED_LOCK_TAGS_H

#include <linux/types.h>

/* The same in every version. */
#define LOCK_TAG_WORDS 4
#define LOCK_PARTITION_STRIDE 128
#define LOCK_LIST_HEAD_SIZE 16 /* previous, then next */
#define LOCAL_LOCK_HASH_OFFSET 20
#define PROC_LOCK_LINK_OFFSET 48 /* procLink in a PROCLOCK, which starts with a LOCK pointer */

#define LOCK_TAG_CALLERS 3
#define LOCK_TAG_FRAME_WORDS 64

/* A function that takes a partition lock. Run-time addresses. */
struct lock_tag_caller {
	__u64 start, size;
	__u64 frame_size; /* 0: it reaches up to the frame pointer */
};

/* Zeroed, it finds nothing. */
struct lock_tag_settings {
	__u64 lwlocks_pointer, proc_pointer; /* &MainLWLockArray, &MyProc */
	__u32 partitions_offset, partition_count;
	__u64 lock_lists_offset; /* myProcLocks in a PGPROC */
	struct lock_tag_caller with_local_lock[LOCK_TAG_CALLERS];
	struct lock_tag_caller release_all;
};

/* A LOCKTAG. */
struct raw_lock_tag {
	__u32 words[LOCK_TAG_WORDS];
};

#endif
