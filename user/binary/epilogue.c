// SPDX-License-Identifier: MIT
/*
 * At a return the frame is gone and every register is restored. Undoing the instructions that lead
 * there gives the rule before each of them.
 */
#include "binary/epilogue.h"

#include "base/array.h"

#define MAX_INSNS 1024
#define INSN_WORK 32

static uint64_t next_of(const struct insn *insn)
{
	return insn->op == OP_JUMP || insn->op == OP_RETURN || insn->op == OP_TRAP
		       ? 0
		       : insn->address + insn->size;
}

static uint64_t jump_of(const struct insn *insn)
{
	return insn->op == OP_JUMP || insn->op == OP_BRANCH ? insn->target : 0;
}

static struct derived_insn *find(struct derived_insn *list, size_t count, uint64_t address)
{
	for (size_t i = 0; address && i < count; i++)
		if (list[i].insn.address == address)
			return &list[i];
	return NULL;
}

static void add(struct program *program, struct derived_insn **list, size_t *count,
		uint64_t address)
{
	struct derived_insn added = { 0 };

	if (address && *count < MAX_INSNS && program_spend(program, INSN_WORK) &&
	    !find(*list, *count, address) && program_insn(program, address, &added.insn))
		(void)array_append(*list, *count, added);
}

int16_t *frame_saved_place(struct frame_range *rule, const struct operand *operand)
{
	unsigned int saved = REGS_IN_FRAMES;

	if (operand->kind != OPERAND_REGISTER || !(saved & REG_BIT(operand->base)))
		return NULL;
	return &rule->saved[__builtin_popcount(saved & (REG_BIT(operand->base) - 1))];
}

/* Returns whether it gave the instruction a rule. `after` may be NULL. */
static bool derive_from(struct derived_insn *at, const struct derived_insn *after)
{
	struct frame_range rule = { .cfa_register = REG_STACK, .cfa_offset = CALL_PUSH_BYTES };

	if (!epilogue_ends(&at->insn)) {
		if (!after || !after->rule.end)
			return false;
		rule = after->rule;
		if (!epilogue_undo(&at->insn, &rule) || rule.cfa_offset < CALL_PUSH_BYTES ||
		    rule.cfa_offset > LARGEST_FRAME)
			return false;
	}
	rule.start = at->insn.address;
	rule.end = rule.start + at->insn.size;
	at->rule = rule;
	return true;
}

size_t epilogue_derive(struct program *program, uint64_t start, struct derived_insn **found)
{
	struct derived_insn *list = NULL;
	bool changed = true;
	size_t count = 0;

	add(program, &list, &count, start);
	for (size_t i = 0; i < count; i++) {
		add(program, &list, &count, next_of(&list[i].insn));
		add(program, &list, &count, jump_of(&list[i].insn));
	}
	array_sort(list, count, sizeof(*list));
	while (changed && program_spend(program, (int64_t)count * INSN_WORK)) {
		changed = false;
		for (size_t i = count; i--;) {
			struct derived_insn *at = &list[i];

			changed |= !at->rule.end &&
				   (derive_from(at, find(at, count - i, next_of(&at->insn))) ||
				    derive_from(at, find(list, count, jump_of(&at->insn))));
		}
	}
	*found = list;
	return count;
}
