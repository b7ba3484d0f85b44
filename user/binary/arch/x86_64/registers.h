/* SPDX-License-Identifier: MIT */
/* Turns Capstone's names of x86-64 registers into our numbers. */
#ifndef BINARY_ARCH_X86_64_REGISTERS_H
#define BINARY_ARCH_X86_64_REGISTERS_H

#include <capstone/capstone.h>

#include "binary/insn.h"

/* Capstone's register to ours, plus one. */
#define NAMES(reg, a, b, c, d)                                                                     \
	[X86_REG_##a] = (reg) + 1, [X86_REG_##b] = (reg) + 1, [X86_REG_##c] = (reg) + 1,           \
	[X86_REG_##d] = (reg) + 1
#define NUMBERED(reg) NAMES(reg, reg, reg##D, reg##W, reg##B)

static const uint8_t registers[X86_REG_ENDING] = {
	NAMES(RAX, RAX, EAX, AX, AL),
	NAMES(RDX, RDX, EDX, DX, DL),
	NAMES(RCX, RCX, ECX, CX, CL),
	NAMES(RBX, RBX, EBX, BX, BL),
	NAMES(RSI, RSI, ESI, SI, SIL),
	NAMES(RDI, RDI, EDI, DI, DIL),
	NAMES(RBP, RBP, EBP, BP, BPL),
	NAMES(RSP, RSP, ESP, SP, SPL),
	NUMBERED(R8),
	NUMBERED(R9),
	NUMBERED(R10),
	NUMBERED(R11),
	NUMBERED(R12),
	NUMBERED(R13),
	NUMBERED(R14),
	NUMBERED(R15),
	[X86_REG_AH] = RAX + 1,
	[X86_REG_DH] = RDX + 1,
	[X86_REG_CH] = RCX + 1,
	[X86_REG_BH] = RBX + 1,
};

static inline uint8_t register_of(unsigned int name)
{
	return name < X86_REG_ENDING && registers[name] ? registers[name] - 1 : REG_NONE;
}

static inline bool register_is_high_byte(unsigned int name)
{
	return name == X86_REG_AH || name == X86_REG_DH || name == X86_REG_CH || name == X86_REG_BH;
}

#endif
