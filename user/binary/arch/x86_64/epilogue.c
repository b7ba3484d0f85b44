// SPDX-License-Identifier: MIT
/*
 * At a `ret` the return address is on top of the stack and every register is restored. Undoing the
 * instructions that lead there gives the rule before each of them.
 */
#include "binary/epilogue.h"

#include "base/array.h"

#define MAX_INSNS 1024
#define INSN_WORK 32
#define CALL_ALIGNMENT 16
#define LARGEST_FRAME 32000 /* a saved register's place has 16 bits */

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

/* The place in a rule of a register that a callee must save, or NULL. */
static int16_t *saved_place(struct frame_range *rule, const struct operand *operand)
{
	unsigned int saved = REGS_PRESERVED & ~REG_BIT(REG_STACK);

	if (operand->kind != OPERAND_REGISTER || !(saved & REG_BIT(operand->base)))
		return NULL;
	return &rule->saved[__builtin_popcount(saved & (REG_BIT(operand->base) - 1))];
}

static bool is_register(const struct operand *operand, uint8_t number)
{
	return operand->kind == OPERAND_REGISTER && operand->base == number;
}

/* The stack pointer does not matter while the frame pointer leads to the caller. */
static bool undo_by_frame_pointer(const struct insn *insn, struct frame_range *rule)
{
	int16_t *saved = insn->op == OP_PUSH ? saved_place(rule, &insn->from) : NULL;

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

/* Turns the rule after an instruction into the one before it. False if that cannot be done. */
static bool undo(const struct insn *insn, struct frame_range *rule)
{
	static const struct operand frame_pointer = { .kind = OPERAND_REGISTER, .base = REG_FRAME };
	int16_t *saved;

	if (rule->cfa_register == REG_FRAME)
		return undo_by_frame_pointer(insn, rule);
	switch (insn->op) {
	case OP_LEAVE:
	case OP_POP:
		rule->cfa_offset += WORD_BYTES;
		saved = saved_place(rule, insn->op == OP_POP ? &insn->to : &frame_pointer);
		if (saved)
			*saved = (int16_t)-rule->cfa_offset;
		rule->cfa_register = insn->op == OP_POP ? REG_STACK : REG_FRAME;
		return true;
	case OP_PUSH:
		saved = saved_place(rule, &insn->from);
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

/* Returns whether it gave the instruction a rule. `after` may be NULL. */
static bool derive_from(struct derived_insn *at, const struct derived_insn *after)
{
	struct frame_range rule = { .cfa_register = REG_STACK, .cfa_offset = WORD_BYTES };

	if (at->insn.op != OP_RETURN) {
		if (!after || !after->rule.end)
			return false;
		rule = after->rule;
		if (!undo(&at->insn, &rule) || rule.cfa_offset < WORD_BYTES ||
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
