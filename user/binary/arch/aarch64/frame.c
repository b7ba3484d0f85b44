// SPDX-License-Identifier: MIT
/* Stack frames on arm64, where the return address is in the link register until that is saved. */
#include "binary/epilogue.h"

#include "binary/unwind.h"

#define SAVED_FRAME (FRAME_SAVED_COUNT - 2)
#define SAVED_LINK (FRAME_SAVED_COUNT - 1)

int32_t frame_return_offset(const struct frame_range *rule)
{
	return rule->saved[SAVED_LINK];
}

/* gcc's rules go by the stack pointer even then, so only the pair of saved registers shows it. */
bool frame_has_pointer(const struct frame_range *rule)
{
	return rule->saved[SAVED_FRAME] &&
	       rule->saved[SAVED_LINK] == rule->saved[SAVED_FRAME] + WORD_BYTES;
}

/* A PLT stub has no unwind rule, and ends in a jump by one of these two registers. */
bool epilogue_ends(const struct insn *insn)
{
	return insn->op == OP_RETURN || (insn->op == OP_JUMP && (insn->from.base == REG_SCRATCH0 ||
								 insn->from.base == REG_SCRATCH1));
}

/* Before a register is loaded from the frame it is saved there; before it is stored, it is not. */
static void undo_move(const struct insn *insn, struct frame_range *rule)
{
	bool loads = insn->from.kind == OPERAND_MEMORY;
	const struct operand *memory = loads ? &insn->from : &insn->to;
	int16_t *saved = frame_saved_place(rule, loads ? &insn->to : &insn->from);
	int64_t offset = memory->number - rule->cfa_offset;

	if (!saved || memory->kind != OPERAND_MEMORY || memory->base != REG_STACK ||
	    memory->index != REG_NONE)
		return;
	if (loads && !*saved)
		*saved = (int16_t)offset;
	else if (!loads && *saved == offset)
		*saved = 0;
}

bool epilogue_undo(const struct insn *insn, struct frame_range *rule)
{
	if (insn->clobbers & REG_BIT(REG_STACK)) {
		bool by_number = (insn->op == OP_ADD || insn->op == OP_SUBTRACT) &&
				 insn->left.base == REG_STACK && insn->from.kind == OPERAND_NUMBER;

		if (!by_number && !insn->writeback)
			return false;
		rule->cfa_offset +=
			by_number ? (int32_t)insn->from.number * insn->factor : insn->writeback;
	}
	if (insn->op == OP_MOVE) {
		struct insn second = insn_second_move(insn);

		undo_move(insn, rule);
		undo_move(&second, rule);
	}
	/* Otherwise the call never returns, and what follows it is another function. */
	return insn->op != OP_CALL || rule->saved[SAVED_LINK];
}
