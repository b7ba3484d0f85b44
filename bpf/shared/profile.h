/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The records in which the profile's samples reach user space. */
#ifndef BPF_SHARED_PROFILE_H
#define BPF_SHARED_PROFILE_H

#include "bpf/shared/trace.h"

/* A stream of samples is that of a counter, by its enum counter, or that of the clock. */
#define STREAM_CLOCK COUNTER_COUNT
#define STREAM_COUNT (COUNTER_COUNT + 1)

/* A cookie is the number of a stream, with this if the kernel keeps adjusting its period. */
#define STREAM_ADJUSTED 0x10

_Static_assert(STREAM_ADJUSTED % STREAM_COUNT == 0, "a remainder gives the stream");

/* Enough for a hot function's frame, and for those of a sleep or a comparison that it calls. */
#define SAMPLE_STACK_WORDS 64

/* The kernel's default for kernel.perf_event_max_stack. */
#define SAMPLE_CALLERS 127

#define KERNEL_NAME_SIZE 88

/* A multiplexed counter's share of the time is a fraction of this. */
#define WHOLE_SHARE (1 << 16)

struct code_range {
	__u64 start, size;
};

/* No compiler has made hash_search_with_hash_value as long as this. */
#define LOOKUP_CODE_BYTES 4096

struct profile_settings {
	struct code_range hot_functions[HOT_HASH_SEARCH + 1]; /* by enum hot_function_id */
	__u64 callers; /* every sample has its stack, and the chain of its frame pointers */

	/*
	 * Where hash_search_with_hash_value has its table, by the offset of the next instruction:
	 * 1 + an index into the `regs` and then the `words` of struct sample_stack, or 0.
	 */
	__u8 table_places[LOOKUP_CODE_BYTES];
};

/* A sample is one record of the first kind, and one of the others for each lock that was held. */
enum record_kind {
	RECORD_CODE,
	RECORD_LWLOCK,
	RECORD_SPINLOCK,
};

struct sample_hold {
	__u64 address;
	struct buffer_tag page;
	__u32 tranche;
};

struct sample_stack {
	/*
	 * The table of an interrupted lookup, or one whose address is 0. It is read at once, since
	 * a table or its backend may be gone before user space sees the sample.
	 */
	struct hot_key table;
	__u64 regs[USER_REG_COUNT]; /* of user mode, in DWARF order */
	__u64 words[SAMPLE_STACK_WORDS];
	__u64 callers[SAMPLE_CALLERS]; /* the instruction pointer, then return addresses */
};

/* A record ends after the last member that it needs, and its `callers` after the last one found. */
struct sample_record {
	__u64 ip;
	__u64 period; /* the nanoseconds or events that it stands for */
	__u32 pid;
	__u32 running_share;
	__u32 run_ns; /* what the program took for the whole sample */
	__u16 size;
	__u8 stream : 4, kind : 4;
	__u8 in_window;		  /* the backend has the probes of a sampling window */
	struct identity identity; /* only with `hold` or `stack` */
	union {
		struct sample_hold hold;
		struct sample_stack stack;
	};
};

static inline int address_is_kernel(__u64 address)
{
	return (__s64)address < 0;
}

#endif
