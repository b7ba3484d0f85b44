/* SPDX-License-Identifier: GPL-2.0 */
/* The x86-64 variant of bpf/lib/arch/arch.h. */
#ifndef BPF_LIB_ARCH_X86_64_ARCH_H
#define BPF_LIB_ARCH_X86_64_ARCH_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#include "bpf/shared/arch/registers.h"

/* Memory */

/* Loads keep their order, stores keep theirs, and every atomic instruction is a full barrier. */
#define ARCH_WEAKLY_ORDERED false

#define HIGHEST_POINTER (1ULL << 47)

/* PostgreSQL's slock_t, which is 0 while the lock is free. */
typedef __u8 spinlock_word;

/* Fires as a page fault from user mode begins. */
#define USER_FAULT_SECTION "tp_btf/page_fault_user"

/* Registers */

/* Tells bpf_tracing.h that pt_regs has the kernel's field names. */
#define __VMLINUX_H__

/* This layout is ABI. */
struct pt_regs {
	unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	unsigned long orig_ax, ip, cs, flags, sp, ss;
};

_Static_assert(sizeof(struct pt_regs) == PT_REGS_WORDS * sizeof(long), "user space's idea of it");

/* As a perf event has them. */
typedef struct pt_regs sampled_regs;

/* These can be assigned to. */
#define REGS_IP(regs) ((regs)->ip)
#define REGS_SP(regs) ((regs)->sp)
#define REGS_FRAME(regs) ((regs)->bp)

/* The nth callee-saved register, in DWARF order. pt_regs starts with them, the last first. */
#define REGS_SAVED(regs, n) (((unsigned long *)(regs))[(0x012345ULL >> (n)*4) & 7])

/* Nibble n is the word of pt_regs that holds DWARF register n; rsp lies apart. */
#define REG_WORDS 0x0123678904ed5bcaULL

/*
 * A general register by its DWARF number, or 0 for any other number. A probe's context cannot be
 * indexed by a variable, so this copies the word out.
 */
static __always_inline __u64 register_read(const struct pt_regs *regs, __u8 number)
{
	__u64 word = (REG_WORDS >> (number & 15) * 4) & 15, value = 0;

	if (number >= USER_REG_IP)
		return 0;
	if (number == USER_REG_SP)
		word = offsetof(struct pt_regs, sp) / sizeof(long);
	bpf_probe_read_kernel(&value, sizeof(value), (const __u64 *)regs + word);
	return value;
}

/* Puts them all in DWARF order. */
static __always_inline void registers_copy(__u64 *to, const struct pt_regs *r)
{
	const __u64 regs[USER_REG_COUNT] = { r->ax,  r->dx,  r->cx,  r->bx,  r->si,  r->di,
					     r->bp,  r->sp,  r->r8,  r->r9,  r->r10, r->r11,
					     r->r12, r->r13, r->r14, r->r15, r->ip };

	__builtin_memcpy(to, regs, sizeof(regs));
}

/* Frames */

/* Where a function's return address lies, given its CFA. */
static __always_inline __u64 return_address_slot(__u64 cfa)
{
	return cfa - sizeof(long);
}

/* Returns from a function by a link register. False if there is none. */
static __always_inline bool link_follow(struct pt_regs *regs)
{
	return false;
}

/* Whether the last call that a task made is the one at an address. False if that is not known. */
static __always_inline bool last_call_is(const struct pt_regs *regs, __u64 call)
{
	return false;
}

/* What a frame pointer points at. */
struct frame_record {
	__u64 caller_frame, return_address;
};

/* Turns `regs` into the caller's, as far as the record at their frame pointer tells. */
static __always_inline void frame_record_follow(struct pt_regs *regs,
						const struct frame_record *record)
{
	regs->sp = regs->bp + sizeof(*record);
	regs->bp = record->caller_frame;
	regs->ip = record->return_address;
}

/* Whether an unwind rule can still be applied, after frame_record_follow(). */
static __always_inline bool regs_have_stack_pointer(const struct pt_regs *regs)
{
	return true;
}

/* System calls */

#define SYS_SELECT 23
#define SYS_NANOSLEEP 35
#define SYS_SENDTO 44
#define SYS_RECVFROM 45
#define SYS_SEMOP 65
#define SYS_FUTEX 202
#define SYS_SEMTIMEDOP 220
#define SYS_CLOCK_NANOSLEEP 230
#define SYS_EPOLL_WAIT 232
#define SYS_PSELECT6 270

/* The number of the call that a task is in; negative if it entered the kernel in another way. */
static __always_inline long regs_syscall(const struct pt_regs *regs)
{
	return (long)regs->orig_ax;
}

static __always_inline __u64 regs_syscall_first_argument(const struct pt_regs *regs)
{
	return regs->di;
}

/* The calls that pg_usleep makes, in one version of PostgreSQL and libc or another. */
static __always_inline bool syscall_is_sleep(long call)
{
	return call == SYS_CLOCK_NANOSLEEP || call == SYS_NANOSLEEP || call == SYS_PSELECT6 ||
	       call == SYS_SELECT;
}

#endif
