/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What user space tells the tracer's programs of the server and its code. */
#ifndef BPF_SHARED_TRACE_SETTINGS_H
#define BPF_SHARED_TRACE_SETTINGS_H

#include <linux/types.h>

#include "bpf/shared/arch/registers.h"
#include "bpf/shared/rule.h"
#include "bpf/shared/sleeps.h"

/* An LWLock's tranche lies this far before the state word that its wait list spins on. */
#define LWLOCK_STATE_OFFSET 4

/* Addresses are link-time ones, so that one entry serves wherever a library is loaded. */
struct code_entry {
	__u32 start, end;
	union {
		struct oncpu_rule lock;
		struct {
			__s32 cfa_offset;
			__s16 saved[SAVED_REGISTERS]; /* from the CFA; 0: still in its register */
		} frame;
	};
	__u32 reg;	 /* a section's won_if_zero, or a frame's CFA register */
	__u32 outermost; /* CODE_SLEEP: the function's caller is the one that asked for the lock */
};

enum uprobe_role {
	SPIN_ENTRY,
	SPIN_ATTEMPT,
	SPIN_SLEEP,
	SEMAPHORE_WAIT,
	BARE_TRAP, /* does nothing, so that calibration can time the trap alone */
	HOT_RETURN,
	HOT_ENTRY,
	UPROBE_ROLE_COUNT,
};

struct point_setting {
	struct oncpu_rule lock;
	struct oncpu_rule caller; /* the return address */
	struct oncpu_rule detail; /* a SpinDelayStatus, or the stack at entry */
	struct code_entry frame;  /* how to reach the caller's registers; `end` is 0 if not known */
	__u8 function;		  /* enum hot_function_id */
	__u8 role;
	__u8 meter;
	/* At an exchange: the registers that hold the loop's counts, + 1; 0 if they are in memory.
	 */
	__u8 spins_register, delays_register;
	__s8 spins_offset; /* -1 if the register has counted this turn already */
	__u8 pad[2];
};

/* A probe's cookie is its index among these. */
#define MAX_POINTS 128

struct caller_setting {
	struct oncpu_rule lock;
	__u64 in_s_lock;
};

struct trace_settings {
	struct point_setting points[MAX_POINTS];
	struct sleep_settings sleeps;
	__u64 held_lwlocks, num_held_lwlocks, pinned_buffers;
	__u32 table_name_offset, table_shared_offset;
	__u64 buffer_descriptors_pointer, buffer_count_pointer, buffer_descriptor_size;
	/* MyBEEntry and the fields in it; each is 0 if it is not wanted. */
	__u64 backend_entry_pointer;
	__u32 query_id_offset, database_offset, user_offset, backend_type_offset;
	__u32 application_offset, client_offset;
	__u32 stacks, frame_pointers;
	__u32 sites_by_caller;
	__u32 content_lock_offset, lock_manager_tranche;
	__u32 postmaster;      /* in the tracer's PID namespace, like every pid here */
	__u32 buffer_tranche;  /* BufferContent */
	__u32 counters;	       /* bit n: enum counter n is open */
	__u32 counters_pinned; /* they cannot be multiplexed, and their times cannot be read */
	__u32 cpus;
};

enum code_kind {
	CODE_SECTION, /* runs with a spinlock held */
	CODE_CALL,    /* the return address of a call made with one held */
	CODE_FRAME,   /* a function that such a call can reach */
	CODE_SLEEP,   /* a function that is on the stack while a backend sleeps on its semaphore */
	CODE_KIND_COUNT,
};

#define CODE_ENTRIES 65536
#define CODE_SEARCH_STEPS 17

struct code_mapping {
	__u64 start, end, bias;
	__u32 first[CODE_KIND_COUNT], count[CODE_KIND_COUNT]; /* sorted runs of code entries */
};

#define MAX_MAPPINGS 32

/* The postmaster's, which every backend inherits, or those that one backend added. */
struct code_mappings {
	struct code_mapping mappings[MAX_MAPPINGS];
	__u64 count;
};

#endif
