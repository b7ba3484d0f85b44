// SPDX-License-Identifier: MIT
/* Stack frames on x86-64, where the return address is always just below the CFA. */
#include "binary/epilogue.h"

#include "binary/unwind.h"

#define CALL_ALIGNMENT 16

int32_t frame_return_offset(const struct frame_range *rule)
{
	(void)rule;
	return RETURN_ADDRESS_OFFSET;
}

bool frame_has_pointer(const struct frame_range *rule)
{
	return rule->cfa_register == REG_FRAME;
}

bool epilogue_ends(const struct insn *insn)
{
	return insn->op == OP_RETURN;
}

static bool is_register(const struct operand *operand, uint8_t number)
{
	return operand->kind == OPERAND_REGISTER && operand->base == number;
}

/* The stack pointer does not matter while the frame pointer leads to the caller. */
static bool undo_by_frame_pointer(const struct insn *insn, struct frame_range *rule)
{
	int16_t *saved = insn->op == OP_PUSH ? frame_saved_place(rule, &insn->from) : NULL;

	if (saved)
		*saved = 0;
	if (insn->op == OP_MOVE && is_register(&insn->to, REG_FRAME) &&
	    is_register(&insn->from, REG_STACK))
		rule->cfa_register = REG_STACK;
	return rule->cfa_register == REG_STACK || !(insn->clobbers & REG_BIT(REG_FRAME));
}

static bool undo_stack_change(const struct insn *insn, struct frame_range *rule)
{
	const struct operand *from = &insn->from;
	int64_t change = from->number;

	if (change > LARGEST_FRAME || change < -LARGEST_FRAME)
		return false;
	if ((insn->op == OP_MOVE && is_register(from, REG_FRAME)) ||
	    (insn->op == OP_ADDRESS && from->base == REG_FRAME && from->index == REG_NONE))
		rule->cfa_register = REG_FRAME;
	else if (from->kind != OPERAND_NUMBER || (insn->op != OP_ADD && insn->op != OP_SUBTRACT))
		return false;
	rule->cfa_offset += (int32_t)(insn->op == OP_SUBTRACT ? -change : change);
	return true;
}

bool epilogue_undo(const struct insn *insn, struct frame_range *rule)
{
	static const struct operand frame_pointer = { .kind = OPERAND_REGISTER, .base = REG_FRAME };
	int16_t *saved;

	if (rule->cfa_register == REG_FRAME)
		return undo_by_frame_pointer(insn, rule);
	switch (insn->op) {
	case OP_LEAVE:
	case OP_POP:
		rule->cfa_offset += WORD_BYTES;
		saved = frame_saved_place(rule, insn->op == OP_POP ? &insn->to : &frame_pointer);
		if (saved)
			*saved = (int16_t)-rule->cfa_offset;
		rule->cfa_register = insn->op == OP_POP ? REG_STACK : REG_FRAME;
		return true;
	case OP_PUSH:
		saved = frame_saved_place(rule, &insn->from);
		if (saved && *saved == -rule->cfa_offset)
			*saved = 0;
		rule->cfa_offset -= WORD_BYTES;
		return true;
	case OP_CALL:
		/* Otherwise the call never returns, and what follows it is another function. */
		return rule->cfa_offset % CALL_ALIGNMENT == 0;
	default:
		return !(insn->clobbers & REG_BIT(REG_STACK)) || undo_stack_change(insn, rule);
	}
}
