/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The rows that the tracer's programs add to, and that user space takes. */
#ifndef BPF_SHARED_TRACE_ROWS_H
#define BPF_SHARED_TRACE_ROWS_H

#include <linux/types.h>

#include "bpf/shared/histogram.h"
#include "bpf/shared/terms.h"

/*
 * The probes add to the rows of the current epoch. User space flips the epoch, waits for running
 * probes to finish, and takes the rows of the old one, so nothing falls between two readings.
 * The limits are for one epoch; past them rows fold, into room that is kept for that.
 */
#define EPOCHS 2
#define WAIT_ROWS 2048
#define BUFFER_WAIT_ROWS 1536 /* buffers are many, and must not crowd out other locks */
#define HOT_ROWS 8192
#define IDENTITY_ROWS 512 /* folded over locks, but not yet over identities */
#define FOLDED_ROWS 256
#define TAG_ROWS 4096
#define STACKS 8192 /* for the whole trace */
#define BLAME_ROWS 4096
#define CHARGE_ROWS 8192
#define STATE_CHARGE_ROWS 1024
#define HOLD_ROWS 2048
#define FAULT_ROWS 1024

/*
 * So that no cache line is written by every CPU, each has rows of its own for the first locks and
 * events that it meets in an epoch. Those are the busy ones; the rest go to rows that all share.
 */
#define CPU_WAIT_ROWS 24
#define CPU_EVENT_ROWS 16
#define SHARED_EVENT_ROWS 256
#define CPU_OTHER_ROWS 64 /* what each CPU adds to the limits for tags, holders and holds */

#define CACHE_LINE 64

#define SITE_TEXT_SIZE 64
#define TABLE_NAME_SIZE 48

struct counter_reading {
	__u64 value, enabled, running;
};

/* Who waits or holds, and for which object */

/* A field that is not wanted or not known is 0. */
struct identity {
	__u64 query_id;
	__u64 connection; /* a hash of the wanted parts of its struct connection */
	__u32 others;	  /* 1 in a row that there was no room to tell identities apart in */
	__u32 stack;
};

#define CONNECTIONS 4096

/* The start of a PgBackendStatus, and then its application_name. */
struct connection {
	__u64 changes_and_pid;
	__u32 backend_type;
	__u64 times[4];
	__u32 database, user;
	__u16 family, port; /* from here, a sockaddr */
	__u32 ipv4;
	__u64 ipv6[2];
	__u64 application[8];
};

#define STACK_DEPTH 32

struct stack {
	__u64 frames[STACK_DEPTH]; /* return addresses, innermost first, then zeroes */
	__u64 hash, pid;
};

struct buffer_tag {
	__u32 tablespace, database, relfilenode, fork, block;
};

#define LOCK_TAG_SIZE 16

/* Waits */

enum wait_kind {
	WAIT_S_LOCK,
	WAIT_SPIN_LOOP, /* any other caller of perform_spin_delay */
	WAIT_LWLOCK,
	WAIT_PROC_ARRAY_GROUP,
	WAIT_XACT_GROUP,
};

struct site_key {
	__u64 function, file; /* pointers into the server */
};

struct site_text {
	char function[SITE_TEXT_SIZE], file[SITE_TEXT_SIZE];
};

struct wait_key {
	__u64 address;
	struct site_key site;
	__u64 caller; /* s_lock's return address, where `site` is the same for every call */
	__u32 line;
	__u16 tranche;
	__u8 kind;
	__u8 folded;
	struct identity identity;
	struct buffer_tag page;
	__u16 epoch;
	__u16 cpu; /* + 1, or 0 in a row that all CPUs share */
};

struct wait_row {
	__u64 id; /* by which other maps refer to it: id % EPOCHS is its epoch */
	/* The buckets add up to the number of waits. Only spinlocks count their sleeps. */
	__u64 wait_ns, cpu_ns, max_ns, runqueue_ns, backoff_ns;
	__u64 spins, sleeps;
	__u64 impossible; /* waits whose spins and sleeps could not be true, and are left out */
	__u64 modes[MODE_COUNT];
	__u64 lower_bound, under_floor, hot_overlap;
	struct counter_reading counters[COUNTER_COUNT];
	__u32 pid; /* a waiter, to ask about names that are private to a process */
	__u32 buckets[HISTOGRAM_BUCKETS];
};

/* Wait events */

#define EVENT_ROW_USED (1ULL << 32)
#define EVENT_OF_AUXILIARY (1ULL << 33)

/* In an array: the shared rows, and then those of each CPU. The epochs alternate. */
struct event_row {
	__u64 key; /* a wait_event_info, with the bits above */
	__u64 ns, runqueue_ns, max_ns;
	__u32 buckets[HISTOGRAM_BUCKETS];
} __attribute__((aligned(CACHE_LINE)));

static inline __u32 event_rows_in_epoch(__u32 cpus)
{
	return SHARED_EVENT_ROWS + cpus * CPU_EVENT_ROWS;
}

/* Holders */

struct blamed_holder {
	struct identity identity;
	__u32 pid; /* 0: inferred */
	__u32 state : 8;
	__u32 inner_pid : 24; /* pids have 22 bits */
};

struct blame_key {
	__u64 row;
	struct blamed_holder blamed;
};

/* Waiting that one holder of an LWLock, or one leader of a group update, has caused. */
struct charge_key {
	__u64 queue; /* see queue_of() */
	__u32 epoch, tranche;
	struct blamed_holder blamed;
};

/* A group update has no address, and no lock lies as low as the number of its kind. */
static inline __u64 queue_of(const struct wait_key *key)
{
	return key->kind > WAIT_LWLOCK ? key->kind : key->address;
}

#define NO_TRANCHE (~0U) /* a spinlock */

/* A lock that a task took with it as it left its CPU. */
struct carried_lock {
	__u64 address;
	__u32 tranche;
	struct buffer_tag page;
};

/* Time for which a lock was held by a task that had no CPU. */
struct hold_key {
	struct carried_lock lock;
	struct identity identity;
	__u32 epoch, cpu;
};

struct hold_row {
	__u64 ns, pid;
};

struct tag_key {
	__u64 row;
	__u8 tag[LOCK_TAG_SIZE];
};

struct fault_key {
	__u64 address, epoch;
};

struct fault_row {
	__u64 faults, time_ns, pid;
};

/* Hot functions */

enum hot_function_id {
	HOT_ACQUIRE,
	HOT_HASH_SEARCH,
};

/* Backends in one sampling window. The rows of the n-th have the epoch EPOCHS + n. */
#define WINDOW_BACKENDS 4

struct hot_key {
	__u64 address;
	__u64 epoch;
	__u16 tranche;
	__u8 function;
	__u8 folded;
	__u32 shared;
	union {
		char name[TABLE_NAME_SIZE];
		struct {
			struct identity identity;
			struct buffer_tag page;
		} acquire;
	};
};

struct hot_row {
	__u64 calls, blocked, cpu_ns;
	struct counter_reading counters[COUNTER_COUNT];
	__u64 pid;
};

#endif
