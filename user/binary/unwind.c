// SPDX-License-Identifier: MIT
/* Decodes single rows of .eh_frame. */
#include "binary/unwind.h"

#include <dwarf.h>
#include <stdlib.h>

#include "binary/insn.h"

#define SAMPLE_STRIDE 7
#define MAX_SAMPLES 500

/* 0 if the register is untouched, else its offset from the CFA. False for any other rule. */
static bool read_saved(Dwarf_Frame *frame, int reg, int16_t *offset)
{
	Dwarf_Op space[3], *ops;
	size_t count;

	*offset = 0;
	if (dwarf_frame_register(frame, reg, space, &ops, &count))
		return false;
	/* The outermost frame has an undefined return address, not an untouched one. */
	if (!count)
		return !ops || !(REGS_LINK >> reg % REG_COUNT & 1);
	if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst)
		return false;
	*offset = (int16_t)ops[1].number;
	return *offset == (int64_t)ops[1].number;
}

static bool read_row(Dwarf_Frame *frame, int return_column, struct frame_range *range)
{
	int16_t return_offset;
	size_t count, n = 0;
	Dwarf_Op *ops;

	if (dwarf_frame_cfa(frame, &ops, &count) || count != 1 || ops->atom != DW_OP_bregx ||
	    (ops->number != REG_STACK && ops->number != REG_FRAME) || ops->number2 > INT32_MAX ||
	    !read_saved(frame, return_column, &return_offset))
		return false;
	range->cfa_register = ops->number;
	range->cfa_offset = (int32_t)ops->number2;
	for (int reg = 0; reg < REG_COUNT; reg++) {
		if ((REGS_IN_FRAMES & REG_BIT(reg)) && !read_saved(frame, reg, &range->saved[n++]))
			return false;
	}
	return return_offset == frame_return_offset(range);
}

bool frame_decode(Dwarf_Frame *frame, struct frame_range *range)
{
	bool is_signal;
	int return_column = dwarf_frame_info(frame, NULL, &range->end, &is_signal);

	return !is_signal && read_row(frame, return_column, range);
}

bool frame_at(const struct image *image, uint64_t address, struct frame_range *range)
{
	Dwarf_CFI *rules = image_rules(image);
	Dwarf_Frame *frame;
	bool simple;

	if (!rules || dwarf_cfi_addrframe(rules, address, &frame))
		return false;
	range->start = address;
	simple = frame_decode(frame, range);
	free(frame);
	return simple;
}

bool frame_apply(const struct frame_range *rule, uint64_t regs[REG_COUNT + 1], stack_word_fn *read,
		 void *context)
{
	uint64_t cfa = regs[rule->cfa_register] + rule->cfa_offset, next = 0;
	int32_t offset = frame_return_offset(rule);
	const int16_t *saved = rule->saved;

	/* Each step uses up a word of the stack, or else the link register, so unwinding ends. */
	if (cfa + offset < regs[REG_STACK] || (offset && offset > -WORD_BYTES) ||
	    (offset && !read(context, cfa + offset, &next)))
		return false;
	for (int reg = 0; reg < REG_COUNT; reg++) {
		if (!(REGS_IN_FRAMES & REG_BIT(reg)))
			continue;
		if (REGS_LINK & REG_BIT(reg)) {
			next = offset ? next : regs[reg];
			regs[reg] = 0;
		} else if (*saved) {
			/* An epilogue's rule still names the slots of registers that it has popped.
			 */
			read(context, cfa + *saved, &regs[reg]);
		}
		saved++;
	}
	regs[REG_STACK] = cfa;
	regs[REG_COUNT] = next & RETURN_ADDRESS_MASK;
	return next;
}

bool keeps_frame_pointers(const struct image *image)
{
	size_t with = 0, without = 0;
	struct frame_range range;
	struct symbol function;
	uint64_t start;

	for (size_t i = 0;
	     i < MAX_SAMPLES && image_function_start(image, i * SAMPLE_STRIDE, &start); i++) {
		if (!image_function_at(image, start, &function) ||
		    !frame_at(image, start + function.size / 2, &range))
			continue;
		with += frame_has_pointer(&range);
		without += !frame_has_pointer(&range) && range.cfa_offset > 2 * WORD_BYTES;
	}
	/* Without -fno-omit-frame-pointer, only functions that call alloca have a frame pointer. */
	return with > 4 * without;
}
