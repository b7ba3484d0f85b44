// SPDX-License-Identifier: MIT
/* Looks up single rows of .eh_frame. */
#include "pgstall/server/symbols/unwind.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>

#include "binary/x86_64.h"

#define SAMPLE_STRIDE 7
#define MAX_SAMPLES 500

/* Where a register was saved, from the CFA; 0 if it was not, and 1 if that is not simple. */
static int64_t saved_offset(Dwarf_Frame *frame, int reg)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, reg, room, &ops, &count))
		return 1;
	if (count == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst &&
	    (int16_t)ops[1].number == (int64_t)ops[1].number)
		return (int64_t)ops[1].number;
	return count != 0;
}

static bool decode(Dwarf_Frame *frame, struct frame_range *range)
{
	bool is_signal;
	int return_column = dwarf_frame_info(frame, &range->start, &range->end, &is_signal);
	int16_t *saved = range->saved;
	Dwarf_Op *cfa;
	size_t count;

	if (is_signal || saved_offset(frame, return_column) != -WORD_BYTES ||
	    dwarf_frame_cfa(frame, &cfa, &count) || count != 1 || cfa->atom != DW_OP_bregx ||
	    cfa->number2 > INT32_MAX)
		return false;
	range->cfa_register = cfa->number;
	range->cfa_offset = (int32_t)cfa->number2;
	for (int reg = 0; reg < REG_COUNT; reg++) {
		if (reg == REG_STACK || !(REGS_PRESERVED >> reg & 1))
			continue;
		*saved = saved_offset(frame, reg);
		if (*saved++ == 1)
			return false;
	}
	return cfa->number == REG_STACK || cfa->number == REG_FRAME;
}

static bool look_up(Dwarf_CFI *rules, uint64_t address, struct frame_range *range)
{
	Dwarf_Frame *frame;
	bool simple;

	if (!rules || dwarf_cfi_addrframe(rules, address, &frame))
		return false;
	simple = decode(frame, range);
	free(frame);
	/* After DW_CFA_restore_state, libdw gives the start of the row that was remembered. */
	range->start = address;
	return simple;
}

bool frame_at(const struct image *image, uint64_t address, struct frame_range *range)
{
	return look_up(image_rules(image), address, range);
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
		    !look_up(image_rules(image), start + function.size / 2, &range))
			continue;
		with += range.cfa_register == REG_FRAME;
		without += range.cfa_register == REG_STACK && range.cfa_offset > 2 * WORD_BYTES;
	}
	/* Without the option, only functions that allocate on the stack have one. */
	return with > 4 * without;
}
