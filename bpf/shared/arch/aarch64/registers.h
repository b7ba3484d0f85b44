/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The arm64 variant of bpf/shared/arch/registers.h. */
#ifndef BPF_SHARED_ARCH_AARCH64_REGISTERS_H
#define BPF_SHARED_ARCH_AARCH64_REGISTERS_H

/* By DWARF's numbers, in which the instruction pointer follows the general registers. */
#define USER_REG_SP 31
#define USER_REG_IP 32
#define USER_REG_COUNT 33

/* The one that unwind rules give the return address for. A leaf function leaves it there. */
#define USER_REG_LINK 30

/* Those that a callee must preserve, other than the stack pointer: x19 ... x30. */
#define SAVED_REGISTERS 12

/* With pointer authentication, a return address has a signature above these bits. */
#define CODE_ADDRESS_MASK 0xffffffffffffULL

#define PT_REGS_WORDS 36

#endif
