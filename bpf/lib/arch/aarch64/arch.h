/* SPDX-License-Identifier: GPL-2.0 */
/* The arm64 variant of bpf/lib/arch/arch.h. The x86-64 one says what each name is for. */
#ifndef BPF_LIB_ARCH_AARCH64_ARCH_H
#define BPF_LIB_ARCH_AARCH64_ARCH_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#include "bpf/shared/arch/registers.h"

/* Memory */

/* Any two accesses to different words may be seen out of order, atomic additions among them. */
#define ARCH_WEAKLY_ORDERED true

#define HIGHEST_POINTER (1ULL << 48)

typedef __u32 spinlock_word;

/* No tracepoint marks a fault, but the software event PERF_COUNT_SW_PAGE_FAULTS does. */
#define USER_FAULT_SECTION "perf_event"

/* Registers */

#define __VMLINUX_H__

/* This layout is ABI. */
struct user_pt_regs {
	unsigned long regs[31], sp, pc, pstate;
};

/* The start of the kernel's, which has been the same in every release that has what we need. */
struct pt_regs {
	unsigned long regs[31], sp, pc, pstate;
	unsigned long orig_x0;
	int syscallno;
};

_Static_assert(sizeof(struct pt_regs) == PT_REGS_WORDS * sizeof(long), "user space's idea of it");

typedef struct user_pt_regs sampled_regs;

#define REGS_IP(r) ((r)->pc)
#define REGS_SP(r) ((r)->sp)
#define REGS_FRAME(r) ((r)->regs[29])
#define REGS_LINK(r) ((r)->regs[USER_REG_LINK])

#define REGS_SAVED(r, n) (((unsigned long *)(r))[19 + (n)])

static __always_inline __u64 register_read(const struct pt_regs *regs, __u8 number)
{
	__u64 value = 0;

	if (number >= USER_REG_IP)
		return 0;
	bpf_probe_read_kernel(&value, sizeof(value), (const __u64 *)regs + number);
	return value;
}

static __always_inline void registers_copy(__u64 *to, const struct pt_regs *regs)
{
	bpf_probe_read_kernel(to, USER_REG_COUNT * sizeof(*to), regs);
}

/* Frames */

/* The link register is one of those that an unwind rule restores, so no slot is left to read. */
static __always_inline __u64 return_address_slot(__u64 cfa)
{
	return 0;
}

/* It is cleared because the caller's own return address is not known until that is restored. */
static __always_inline bool link_follow(struct pt_regs *regs)
{
	regs->pc = REGS_LINK(regs) & CODE_ADDRESS_MASK;
	REGS_LINK(regs) = 0;
	return regs->pc;
}

static __always_inline bool last_call_is(const struct pt_regs *regs, __u64 call)
{
	return REGS_LINK(regs) == call + sizeof(__u32);
}

struct frame_record {
	__u64 caller_frame, return_address;
};

/*
 * A record may lie anywhere in its frame, so it gives only a lower bound for the caller's stack
 * pointer. An odd one marks that, as a true one is a multiple of 16.
 */
static __always_inline void frame_record_follow(struct pt_regs *regs,
						const struct frame_record *record)
{
	regs->sp = REGS_FRAME(regs) | 1;
	REGS_FRAME(regs) = record->caller_frame;
	REGS_LINK(regs) = record->return_address;
	link_follow(regs);
}

static __always_inline bool regs_have_stack_pointer(const struct pt_regs *regs)
{
	return !(regs->sp & 1);
}

/* System calls */

#define SYS_EPOLL_WAIT 22 /* epoll_pwait, which is the only form here */
#define SYS_PSELECT6 72
#define SYS_FUTEX 98
#define SYS_NANOSLEEP 101
#define SYS_CLOCK_NANOSLEEP 115
#define SYS_SEMTIMEDOP 192
#define SYS_SEMOP 193
#define SYS_SENDTO 206
#define SYS_RECVFROM 207

/* The kernel forgets the call as it turns to a signal, so a task that is stopped is in none. */
static __always_inline long regs_syscall(const struct pt_regs *regs)
{
	return regs->syscallno;
}

static __always_inline __u64 regs_syscall_first_argument(const struct pt_regs *regs)
{
	return regs->orig_x0;
}

static __always_inline bool syscall_is_sleep(long call)
{
	return call == SYS_CLOCK_NANOSLEEP || call == SYS_NANOSLEEP || call == SYS_PSELECT6;
}

#endif
