/* SPDX-License-Identifier: MIT */
/* The registers and the calling convention of x86-64. */
#ifndef BINARY_ARCH_X86_64_ISA_H
#define BINARY_ARCH_X86_64_ISA_H

#include <stdint.h>

#include "base/arch/cpu.h"

#define ISA_NAME "x86-64"

/* These names are <elf.h>'s. */
#define ISA_ELF_MACHINE EM_X86_64
#define RELOCATION_FILLS_GOT(type)                                                                 \
	((type) == R_X86_64_GLOB_DAT || (type) == R_X86_64_JUMP_SLOT ||                            \
	 (type) == R_X86_64_IRELATIVE)

/* In DWARF order. */
enum {
	RAX,
	RDX,
	RCX,
	RBX,
	RSI,
	RDI,
	RBP,
	RSP,
	R8,
	R9,
	R10,
	R11,
	R12,
	R13,
	R14,
	R15
};

enum {
	REG_COUNT = R15 + 1,
	REG_STACK = RSP,
	REG_FRAME = RBP,
	REG_RESULT = RAX,
	REG_ARG0 = RDI,
	REG_ARG1 = RSI,
	REG_ARG2 = RDX,
	REG_ARG3 = RCX,
};

#define REG_NAMES                                                                                  \
	"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12",   \
		"r13", "r14", "r15"

/* A bit for each register. */
typedef uint16_t register_set;

#define REGS_ALL 0xffffU
#define REGS_PRESERVED                                                                             \
	(1U << RBX | 1U << RBP | 1U << RSP | 1U << R12 | 1U << R13 | 1U << R14 | 1U << R15)

/* Those of them other than the stack pointer. */
#define FRAME_SAVED_COUNT 6

/* A call leaves the return address on the stack, and in no register. */
#define REGS_LINK 0U
#define RETURN_ADDRESS_MASK UINT64_MAX

#define WORD_BYTES 8
#define MAX_INSN_BYTES 15

/* `call *slot(%rip)` is the longest way to call a function by its name. */
#define LONGEST_CALL_BYTES 6

/* How far a call moves the stack pointer, and where it leaves the return address, from the CFA. */
#define CALL_PUSH_BYTES WORD_BYTES
#define RETURN_ADDRESS_OFFSET (-WORD_BYTES)

/* Below the stack pointer, this much is safe from signal handlers. */
#define RED_ZONE_BYTES 128

/* libc has unwind rules for the code that a signal handler returns to, so none is looked for. */
#define SIGNAL_RETURN_CODE 0
#define SIGNAL_REGISTERS_OFFSET 0

#endif
