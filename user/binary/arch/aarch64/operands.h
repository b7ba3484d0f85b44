/* SPDX-License-Identifier: MIT */
/* What the two halves of the arm64 decoder share. */
#ifndef BINARY_ARCH_AARCH64_OPERANDS_H
#define BINARY_ARCH_AARCH64_OPERANDS_H

#include "binary/arch/aarch64/encoding.h"
#include "binary/insn.h"

static inline struct operand operand_of(enum operand_kind kind, unsigned int base, int64_t number,
					unsigned int size)
{
	return (struct operand){
		.kind = kind, .base = base, .index = REG_NONE, .number = number, .size = size
	};
}

#define NO_OPERAND operand_of(OPERAND_NONE, REG_NONE, 0, 0)

static inline struct operand constant(int64_t number, unsigned int size)
{
	return operand_of(OPERAND_NUMBER, REG_NONE, number, size);
}

static inline struct operand register_or_sp(unsigned int number, unsigned int size)
{
	return operand_of(OPERAND_REGISTER, number, 0, size);
}

static inline struct operand register_or_zero(unsigned int number, unsigned int size)
{
	return number == ZERO_OR_SP ? constant(0, size) : register_or_sp(number, size);
}

static inline struct operand image_memory(uint64_t address, unsigned int size)
{
	struct operand memory = operand_of(OPERAND_MEMORY, REG_NONE, (int64_t)address, size);

	memory.in_image = true;
	return memory;
}

/* Notes that the instruction writes a register. What goes to the zero register is lost. */
static inline struct operand written(struct insn *insn, struct operand operand)
{
	if (operand.kind != OPERAND_REGISTER)
		return NO_OPERAND;
	insn->clobbers |= REG_BIT(operand.base);
	return operand;
}

static inline void clobbers_add(struct insn *insn, unsigned int number)
{
	written(insn, register_or_zero(number, WORD_BYTES));
}

/* For GROUP_MEMORY. `size` bytes of code can be read. */
void decode_memory(const uint8_t *bytes, size_t size, struct insn *insn);

#endif
