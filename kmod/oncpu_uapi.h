/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The ABI of oncpu: the table, which both providers publish, and the ioctls of /dev/oncpu.
 *
 * A task is a thread. It appears in a table only by joining it, and is in at most one. Reserved
 * fields and flags must be 0. Everything here is a hint, stale as soon as it is read.
 */
#ifndef ONCPU_UAPI_H
#define ONCPU_UAPI_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define ONCPU_ABI_VERSION 1

enum oncpu_state {
	ONCPU_UNKNOWN,	 /* not in the table: gone, or never there */
	ONCPU_RUNNING,	 /* on a CPU */
	ONCPU_PREEMPTED, /* runnable, without a CPU: also while throttled */
	ONCPU_SLEEPING,	 /* blocked or stopped */
};

/*
 * A task id names one stay of one task in one table. From the top: a generation (28 bits, never
 * 0), the slot (12), the task's PID in its own namespace (22), and two zero bits.
 */
#define ONCPU_SLOTS 4096
#define ONCPU_STATE_MASK 3ULL
#define ONCPU_GENERATIONS ((1U << 28) - 1)
#define ONCPU_ID(generation, slot, pid)                                                            \
	((__u64)(generation) << 36 | (__u64)(slot) << 24 | (__u64)(pid) << 2)
#define ONCPU_ID_SLOT(id) ((__u32)((id) >> 24) & (ONCPU_SLOTS - 1))
#define ONCPU_ID_PID(id) ((__s32)((id) >> 2 & 0x3fffff))

struct oncpu_slot {
	__u64 word;    /* id | state, so one load gives both; 0 while the slot is free */
	__u64 address; /* what its range's rule gave, while switched out inside one; else 0 */
	__u32 runs;    /* goes up each time the task is switched in */
	__u32 cpu;     /* where it runs, or last ran */
	__u32 holds;   /* how many of its entries in oncpu_holds.locks count; 0 while it runs */
	__u32 reserved;
};

/* A task with an address is listed in that address's bucket, which is one cache line. */
#define ONCPU_BUCKETS 512
#define ONCPU_WAYS 8
#define ONCPU_BUCKET(address) ((__u32)((__u64)(address)*0x9e3779b97f4a7c15ULL >> 55))

#define ONCPU_CAP_YIELD 0x1  /* directed yield */
#define ONCPU_CAP_AWAIT 0x2  /* a sleeper is woken once the task has run */
#define ONCPU_CAP_WAKEUP 0x4 /* a woken task is PREEMPTED until it runs, not still SLEEPING */
#define ONCPU_CAP_HOLDS 0x8  /* members' lists of held locks are read, and can be mapped */
#define ONCPU_CAP_PAUSE 0x10 /* a member can pause the table */
#define ONCPU_CAP_ARRAY 0x20 /* members' arrays of numbered locks are read too */

/* What mmap gives, at offset 0: shared and read-only. */
struct oncpu_table {
	__u32 version;
	__u32 capabilities;
	__u64 dropped; /* addresses not listed: their bucket was full, or their list too long */
	__u64 paused;  /* the module's answer to ONCPU_IOC_PAUSE */
	__u64 reserved[5];
	struct oncpu_slot slots[ONCPU_SLOTS];
	__u64 holders[ONCPU_BUCKETS][ONCPU_WAYS]; /* task ids, or 0 */
};

/*
 * Where a member keeps the addresses of the locks that it holds, in any mode. Each time it is
 * switched out, the provider reads the count, and then the last ONCPU_MAX_HOLDS entries. It skips
 * null addresses and memory that is not resident, and takes a count above the capacity for 0.
 */
struct oncpu_hold_list {
	__u64 count;	/* the address of a 32-bit count of entries; 0 for no list */
	__u64 entries;	/* the address of the first entry */
	__u32 capacity; /* in entries */
	__u16 stride;	/* bytes from one entry to the next */
	__u16 offset;	/* of the lock's 64-bit address in an entry */
	__u32 flags;
	__u32 reserved;
};

/*
 * A short array in which a member notes locks by their numbers, in any order, held or not. Each
 * time it is switched out, the provider reads all of it. An entry whose number and mark are both
 * other than 0 counts as the lock `base + number`, ahead of those on the member's list.
 */
struct oncpu_hold_array {
	__u64 entries; /* the address of the first entry; 0 for no array */
	__u64 base;
	__u16 length; /* in entries */
	__u16 stride; /* bytes from one entry to the next; like the offsets, a multiple of 4 */
	__u16 number_offset; /* of the lock's 32-bit number in an entry */
	__u16 mark_offset;   /* of a 32-bit word that is 0 unless the lock is held */
	__u32 flags;
	__u32 reserved;
};

#define ONCPU_MAX_ARRAY_LENGTH 16
#define ONCPU_MAX_ARRAY_BYTES 256

#define ONCPU_MAX_HOLDS 32
#define ONCPU_HOLD_BUCKETS 1024
#define ONCPU_HOLD_WAYS 15

/* A lock's address picks a bucket, and a tag. A way has the tag, and in its low bits a slot. */
#define ONCPU_HOLD_HASH(lock) ((__u64)(lock)*0x9e3779b97f4a7c15ULL)
#define ONCPU_HOLD_BUCKET(lock) ((__u32)(ONCPU_HOLD_HASH(lock) >> 54))
#define ONCPU_HOLD_TAG(lock)                                                                       \
	((__u32)(ONCPU_HOLD_HASH(lock) >> 23) / ONCPU_SLOTS * ONCPU_SLOTS | 1U << 31)

/* One cache line, which is all that a waiter reads while the lock's holders run. */
struct oncpu_hold_bucket {
	__u32 ways[ONCPU_HOLD_WAYS]; /* tag | slot, or 0 */
	__u32 unlisted;		     /* holds, of members still off their CPUs, that found no way */
};

/* The locks that members hold while they are off their CPUs. */
struct oncpu_holds {
	struct oncpu_hold_bucket buckets[ONCPU_HOLD_BUCKETS];
	__u64 locks[ONCPU_SLOTS][ONCPU_MAX_HOLDS];
};

/* With ONCPU_CAP_HOLDS, mmap gives this much. A client may still map the table alone. */
struct oncpu_mapping {
	struct oncpu_table table;
	struct oncpu_holds holds;
};

/* Registers have their DWARF numbers. */
#if defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#define ONCPU_REG_COUNT 32 /* x0 ... x30 sp */
#else
#define ONCPU_REG_COUNT 16 /* rax rdx rcx rbx rsi rdi rbp rsp r8 ... r15 */
#endif
#define ONCPU_REG_NONE 0xff /* reads as 0 */

#define ONCPU_RULE_LOAD 0x1

/*
 * How to derive an address from a task's user registers:
 *
 *	value = reg[base] + displacement;
 *	if (flags & ONCPU_RULE_LOAD)
 *		value = the 64-bit word at value;
 *	value += reg[index] * scale + offset;
 */
struct oncpu_rule {
	__s64 displacement;
	__s32 offset;
	__u8 base;
	__u8 index;
	__u8 scale;
	__u8 flags;
};

#define ONCPU_MAX_RANGES 8192 /* in one table */

/*
 * A member that is switched out with its next user instruction in [start, end) is listed under
 * the rule's address, unless the rule reads memory that is not resident.
 */
struct oncpu_range {
	__u64 start, end;
	struct oncpu_rule rule;
	__u8 if_zero; /* and only if this register's low byte is 0; ONCPU_REG_NONE for always */
	__u8 reserved[7];
};

/* Tasks of one effective user and one PID namespace that give the same token share a table. */
struct oncpu_token {
	__u8 bytes[16];
};

#define ONCPU_TABLES_PER_USER 8

/*
 * The state of any task, member or not, by its PID in the caller's namespace.
 * ESRCH: it is gone, or it is another user's and the caller is not root.
 */
struct oncpu_state_args {
	__s32 pid;
	__u32 flags;
	__u32 state; /* out */
	__u32 reserved;
};

/*
 * Puts the calling task in the token's table, which is made if need be, and binds this open file
 * to that table for good. The task stays until it exits, execs or leaves, or the file is released.
 * EPROTO: another ABI version. EBUSY: the file is bound, or the task is in a table already.
 * ENOSPC: the table is full. EDQUOT: the user has too many tables.
 */
struct oncpu_join_args {
	__u32 version;
	__u32 flags;
	struct oncpu_token token;
	__u64 id; /* out */
};

/*
 * Adds ranges, sorted and disjoint, to the table; they replace any that they overlap.
 * EPERM: the caller is not the user who owns the table. ENOSPC: too many; nothing changed.
 */
struct oncpu_ranges_args {
	__u64 ranges; /* pointer to struct oncpu_range[count] */
	__u32 count;
	__u32 flags;
};

/* Offers the caller's CPU to a member. Returns 1 if the scheduler took the hint, else 0. ESRCH. */
struct oncpu_yield_args {
	__u64 id;
	__u32 flags;
	__u32 reserved;
};

#define ONCPU_MAX_AWAIT_NS 1000000000U

/* A sleeper is woken this long after the switch, lest it preempt the task before it has moved. */
#define ONCPU_GRACE_NS 10000

/*
 * Sleeps until the member's slot no longer shows `runs`, or the member is gone. Returns at once if
 * it is running. ETIMEDOUT, EINTR.
 */
struct oncpu_await_args {
	__u64 id;
	__u32 runs;
	__u32 timeout_ns;
	__u32 flags;
	__u32 reserved;
};

/* All but the first two, and mmap, fail with ENOTCONN on a file that is not bound. */
#define ONCPU_IOC_MAGIC 0xb9
#define ONCPU_IOC_STATE _IOWR(ONCPU_IOC_MAGIC, 0x40, struct oncpu_state_args)
#define ONCPU_IOC_JOIN _IOWR(ONCPU_IOC_MAGIC, 0x41, struct oncpu_join_args)
#define ONCPU_IOC_LEAVE _IO(ONCPU_IOC_MAGIC, 0x42) /* the file's task; the argument is 0 */
#define ONCPU_IOC_RANGES _IOW(ONCPU_IOC_MAGIC, 0x43, struct oncpu_ranges_args)
#define ONCPU_IOC_YIELD _IOW(ONCPU_IOC_MAGIC, 0x44, struct oncpu_yield_args)
#define ONCPU_IOC_AWAIT _IOW(ONCPU_IOC_MAGIC, 0x45, struct oncpu_await_args)

/* Replaces the list of the file's task. EPERM: the caller is another task, or it has left. */
#define ONCPU_IOC_HOLD_LIST _IOW(ONCPU_IOC_MAGIC, 0x46, struct oncpu_hold_list)

/*
 * With the argument 1, members that are switched out from now on still show as running, which
 * saves most of what a switch costs. With 0, each shows truly again from its next switch.
 * EPERM: the caller is not the user who owns the table.
 */
#define ONCPU_IOC_PAUSE _IO(ONCPU_IOC_MAGIC, 0x47)

/* Replaces the array of the file's task. EPERM: as for its list. */
#define ONCPU_IOC_HOLD_ARRAY _IOW(ONCPU_IOC_MAGIC, 0x48, struct oncpu_hold_array)

#endif
