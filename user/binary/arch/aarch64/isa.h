/* SPDX-License-Identifier: MIT */
/* The registers and the calling convention of arm64. */
#ifndef BINARY_ARCH_AARCH64_ISA_H
#define BINARY_ARCH_AARCH64_ISA_H

#include <stdint.h>

#include "base/arch/cpu.h"

#define ISA_NAME "arm64"

/* These names are <elf.h>'s. */
#define ISA_ELF_MACHINE EM_AARCH64
#define RELOCATION_FILLS_GOT(type)                                                                 \
	((type) == R_AARCH64_GLOB_DAT || (type) == R_AARCH64_JUMP_SLOT ||                          \
	 (type) == R_AARCH64_IRELATIVE)

/* In DWARF order: x0 to x30, and then the stack pointer. */
enum {
	REG_RESULT = 0,
	REG_ARG0 = 0,
	REG_ARG1,
	REG_ARG2,
	REG_ARG3,
	REG_SCRATCH0 = 16, /* these two are free for whatever lies between a call and its callee */
	REG_SCRATCH1,
	REG_FRAME = 29,
	REG_LINK,
	REG_STACK,
	REG_COUNT,
};

#define REG_NAMES                                                                                  \
	"x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13",    \
		"x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24",       \
		"x25", "x26", "x27", "x28", "x29", "x30", "sp"

/* A bit for each register. */
typedef uint32_t register_set;

#define REGS_ALL 0xffffffffU
#define REGS_PRESERVED (0x3ff80000U | 1U << REG_STACK) /* x19 to x29 */

/* Where a call leaves the return address. A callee saves it like a register that it preserves. */
#define REGS_LINK (1U << REG_LINK)

/* With pointer authentication, a return address has a signature above these bits. */
#define RETURN_ADDRESS_MASK 0xffffffffffffULL

/* Those two sets, without the stack pointer. */
#define FRAME_SAVED_COUNT 12

#define WORD_BYTES 8
#define MAX_INSN_BYTES 4
#define LONGEST_CALL_BYTES 4

/* How far a call moves the stack pointer. */
#define CALL_PUSH_BYTES 0

/* Below the stack pointer, this much is safe from signal handlers. */
#define RED_ZONE_BYTES 0

/*
 * A signal handler returns to `mov x8, #139; svc #0` in the vDSO, which has no unwind rule. The
 * interrupted registers then lie this far above the stack pointer, in DWARF order.
 */
#define SIGNAL_RETURN_CODE 0xd4000001d2801168ULL
#define SIGNAL_REGISTERS_OFFSET 312

#endif
