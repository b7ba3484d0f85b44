/* SPDX-License-Identifier: MIT */
/* The memory of a function that is followed on paper: a stack of its own, and the rest to read. */
#ifndef BINARY_PAPER_STACK_H
#define BINARY_PAPER_STACK_H

#include <string.h>

#include "binary/evaluate.h"

/* No program has either address. */
#define PAPER_STACK_START 0x7000000000000000ULL
#define PAPER_CALLER 0x7100000000000000ULL

#define PAPER_STACK_BYTES 1024

struct paper_stack {
	evaluator_read_fn *read;
	void *context;
	bool failed; /* the function cannot be followed */
	uint8_t bytes[PAPER_STACK_BYTES];
};

/* Returns the stack pointer. */
static inline uint64_t paper_stack_reset(struct paper_stack *stack)
{
	stack->failed = false;
	memset(stack->bytes, 0, sizeof(stack->bytes));
	return PAPER_STACK_START + PAPER_STACK_BYTES;
}

static inline uint8_t *paper_slot(struct paper_stack *stack, uint64_t address, unsigned int size)
{
	uint64_t offset = address - PAPER_STACK_START;

	return offset <= PAPER_STACK_BYTES - size ? stack->bytes + offset : NULL;
}

static inline uint64_t paper_load(struct paper_stack *stack, uint64_t address, unsigned int size)
{
	const uint8_t *slot = paper_slot(stack, address, size);
	uint64_t value = 0;

	if (size <= sizeof(value) && slot)
		memcpy(&value, slot, size);
	else if (size > sizeof(value) || !stack->read(stack->context, address, &value, size))
		stack->failed = true;
	return value;
}

static inline void paper_store(struct paper_stack *stack, uint64_t address, uint64_t value,
			       unsigned int size)
{
	uint8_t *slot = size <= sizeof(value) ? paper_slot(stack, address, size) : NULL;

	if (slot)
		memcpy(slot, &value, size);
	stack->failed |= !slot;
}

#endif
