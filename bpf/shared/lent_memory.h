/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What user space reads on behalf of an iterator that cannot read other tasks' memory itself. */
#ifndef BPF_SHARED_LENT_MEMORY_H
#define BPF_SHARED_LENT_MEMORY_H

#include <linux/types.h>

#define LENT_BYTES 64
#define LENT_PIECES 16384

/* With its start time and its count of switches, this is a task in one absence from the CPUs. */
struct lent_key {
	__u64 start_time, switches;
	__u64 address;
	__u32 pid, size;
};

enum lent_state {
	LENT_WANTED,
	LENT_READ,
	LENT_UNREADABLE,
};

struct lent_piece {
	__u8 bytes[LENT_BYTES];
	__u32 state;
	__u32 last_used; /* the value of `lent_round` then */
};

#endif
