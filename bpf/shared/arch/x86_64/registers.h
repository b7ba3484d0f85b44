/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The x86-64 variant of bpf/shared/arch/registers.h. */
#ifndef BPF_SHARED_ARCH_X86_64_REGISTERS_H
#define BPF_SHARED_ARCH_X86_64_REGISTERS_H

/* By DWARF's numbers, in which the instruction pointer follows the general registers. */
#define USER_REG_SP 7
#define USER_REG_IP 16
#define USER_REG_COUNT 17

/* The one that unwind rules give the return address for. */
#define USER_REG_LINK USER_REG_IP

/* Those that a callee must preserve, other than the stack pointer: rbx, rbp, r12 ... r15. */
#define SAVED_REGISTERS 6

/* The bits of a return address that say where it leads. */
#define CODE_ADDRESS_MASK (~0ULL)

#define PT_REGS_WORDS 21

#endif
