/* SPDX-License-Identifier: MIT */
/* The registers and the calling convention of x86-64. */
#ifndef BINARY_X86_64_H
#define BINARY_X86_64_H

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

#define REGS_ALL 0xffffU
#define REGS_PRESERVED                                                                             \
	(1U << RBX | 1U << RBP | 1U << RSP | 1U << R12 | 1U << R13 | 1U << R14 | 1U << R15)

#define WORD_BYTES 8
#define MAX_INSN_BYTES 15

/* Below the stack pointer, this much is safe from signal handlers. */
#define RED_ZONE_BYTES 128

#endif
