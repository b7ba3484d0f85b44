// SPDX-License-Identifier: MIT
/* Jump tables on x86-64, where one operand names the table. */
#include "binary/jump_table.h"

/* The nth target of what may be a jump table, of offsets from itself or of addresses. */
static int table_target(const struct code *code, const struct operand *table, int n)
{
	const struct image *image = code->program->image;
	uint64_t start = table->number, address;
	int32_t offset;

	program_spend(code->program, 8);
	if (!table->in_image)
		return image_read(image, start + n * sizeof(address), &address, sizeof(address))
			       ? code_find_start(code, address)
			       : NO_NODE;
	return image_read(image, start + n * sizeof(offset), &offset, sizeof(offset))
		       ? code_find_start(code, start + offset)
		       : NO_NODE;
}

static bool names_table(const struct code *code, const struct insn *insn)
{
	const struct operand *table = &insn->from;

	return table->kind == OPERAND_MEMORY &&
	       (table->in_image ? insn->op == OP_ADDRESS : table->base == REG_NONE) &&
	       image_is_constant(code->program->image, table->number) &&
	       table_target(code, table, 0) != NO_NODE;
}

static bool add_table_edges(struct code *code, int node, const struct operand *table)
{
	for (int n = 0, to; n < MAX_TABLE_ENTRIES && (to = table_target(code, table, n)) != NO_NODE;
	     n++)
		if (!code_add_case(code, node, to))
			return false;
	return true;
}

/* A jump through the table named just before it, else through any that the function names. */
bool jump_table_follow(struct code *code, int node)
{
	if (code->insns[node].from.in_image)
		return true;
	for (int i = node; i >= 0 && i > node - NEARBY_INSNS; i--) {
		if (names_table(code, &code->insns[i]))
			return add_table_edges(code, node, &code->insns[i].from);
		if (i && code_falls_to(code, i - 1) == NO_NODE)
			break;
	}
	code->nodes[node].leaves = !program_has_frame(code->program, code->insns[node].address);
	for (int i = 0; i < code->count; i++) {
		if (names_table(code, &code->insns[i]) &&
		    !add_table_edges(code, node, &code->insns[i].from))
			return false;
	}
	return program_spend(code->program, code->count);
}
