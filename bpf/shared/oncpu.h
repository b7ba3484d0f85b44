/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What the BPF provider's programs and `oncpu serve` share. */
#ifndef BPF_SHARED_ONCPU_H
#define BPF_SHARED_ONCPU_H

#include "kmod/hold_list.h"

#define MAX_TABLES 256

/* A table's code ranges. The server writes them while `sequence` is odd. */
struct range_list {
	__u32 sequence;
	__u32 count;
	__u64 end; /* of the last range, or 0 */
	struct oncpu_range ranges[ONCPU_MAX_RANGES];
};

/* What clients ask of the hooks. They may write anything here. */
struct wanted {
	__u8 slots[ONCPU_SLOTS]; /* wake us when this slot's task has run */
	__u8 paused;		 /* as by ONCPU_IOC_PAUSE */
};

/* In the ring buffer: an awaited task has run. A table out of range only wakes the server. */
struct wake_event {
	__u32 table;
	__u32 slot;
};

enum command_kind {
	COMMAND_STATE,
	COMMAND_JOIN,
	COMMAND_LEAVE,
};

/* For the task iterator, which carries it out on behalf of the peer of one of our sockets. */
struct command {
	enum command_kind kind;
	int socket;
	int pid; /* in the peer's namespace */
	__u32 table;
	__u64 id; /* to join with, or 0 if the table is full; a member's own comes back */
	struct hold_records holds; /* to join with; they replace a member's */
	int result; /* a state, 0, or a negative errno; left alone if there is no such task */
};

#endif
