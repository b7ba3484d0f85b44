// SPDX-License-Identifier: MIT
/*
 * Jump tables on arm64. The entries are small distances from an origin, and gcc's jump is
 *
 *	cmp w0, #LAST; b.hi DEFAULT; adrp x1, TABLE; add x1, x1, :lo12:TABLE
 *	ldrb w1, [x1, w0, uxtw]; adr x2, ORIGIN; add x1, x2, w1, sxtb #2; br x1
 *
 * clang's has the same steps in another order.
 */
#include "binary/jump_table.h"

#include "binary/arch/aarch64/encoding.h"

struct table {
	uint64_t address, origin;
	unsigned int entry_size;
	bool is_signed;
	int32_t factor;
	int64_t count;
};

/* The nearest instruction above `node` that writes a register. */
static int writer_of(const struct code *code, int node, uint8_t reg)
{
	while (reg != REG_NONE && --node >= 0 && program_spend(code->program, 1))
		if (code->insns[node].clobbers & REG_BIT(reg))
			return node;
	return NO_NODE;
}

/* The address that adr, or adrp and add, have put into a register; else 0. */
static uint64_t address_in(const struct code *code, int node, uint8_t reg)
{
	int writer = writer_of(code, node, reg);
	uint64_t offset = 0;

	if (writer != NO_NODE && code->insns[writer].op == OP_ADD &&
	    code->insns[writer].from.kind == OPERAND_NUMBER) {
		offset = code->insns[writer].from.number;
		writer = writer_of(code, writer, code->insns[writer].left.base);
	} else if (writer != NO_NODE && code->insns[writer].op == OP_MOVE &&
		   code->insns[writer].from.kind == OPERAND_REGISTER) {
		writer = writer_of(code, writer, code->insns[writer].from.base);
	}
	if (writer == NO_NODE || code->insns[writer].op != OP_ADDRESS)
		return 0;
	return code->insns[writer].from.number + offset;
}

/* The branch that lets only small indexes come to `node`. */
static int bound_check_of(const struct code *code, int node)
{
	while (node && code_falls_to(code, node - 1) == node) {
		const struct insn *insn = &code->insns[--node];

		if (insn->op == OP_BRANCH)
			return insn->condition == IF_ABOVE ? node : NO_NODE;
	}
	for (int i = 0; i < code->count && program_spend(code->program, 1); i++)
		if (code->insns[i].op == OP_BRANCH && code->insns[i].condition == IF_NOT_ABOVE &&
		    code->insns[i].target == code->insns[node].address)
			return i;
	return NO_NODE;
}

/* Nearly any byte leads into the function, so without this a table would seem to have no end. */
static int64_t entry_count(const struct code *code, int load)
{
	int node = bound_check_of(code, load);

	while (node > 0 && code->insns[node].keeps_flags)
		node--;
	if (node == NO_NODE || code->insns[node].op != OP_COMPARE ||
	    code->insns[node].from.kind != OPERAND_NUMBER)
		return MAX_TABLE_ENTRIES;
	return code->insns[node].from.number + 1;
}

static bool table_find(const struct code *code, int jump, struct table *table)
{
	int sum = writer_of(code, jump, code->insns[jump].from.base), load;
	const struct insn *add, *entry;

	if (sum == NO_NODE)
		return false;
	add = &code->insns[sum];
	load = writer_of(code, sum, add->from.base);
	if ((add->op != OP_ADD && add->op != OP_MULTIPLY) || add->left.kind != OPERAND_REGISTER ||
	    load == NO_NODE)
		return false;
	entry = &code->insns[load];
	if (entry->from.kind != OPERAND_MEMORY || entry->from.index == REG_NONE ||
	    entry->from.size > sizeof(uint32_t))
		return false;
	*table = (struct table){ .address = address_in(code, load, entry->from.base),
				 .origin = address_in(code, sum, add->left.base),
				 .entry_size = entry->from.size,
				 .is_signed = add->from.is_signed || entry->op == OP_MOVE_SIGNED,
				 .factor = add->factor,
				 .count = entry_count(code, load) };
	return table->origin && image_is_constant(code->program->image, table->address);
}

static int table_target(const struct code *code, const struct table *table, uint64_t n)
{
	uint32_t entry = 0;
	int64_t distance;

	program_spend(code->program, 8);
	if (!image_read(code->program->image, table->address + n * table->entry_size, &entry,
			table->entry_size))
		return NO_NODE;
	distance = table->is_signed ? signed_field(entry, 0, 8 * table->entry_size) : entry;
	return code_find_start(code, table->origin + distance * table->factor);
}

bool jump_table_follow(struct code *code, int node)
{
	struct table table;

	/* Without a table it must be a tail call. In a frame it could lead anywhere. */
	if (!table_find(code, node, &table))
		return !program_has_frame(code->program, code->insns[node].address);
	for (int n = 0, to; n < table.count && (to = table_target(code, &table, n)) != NO_NODE; n++)
		if (!code_add_case(code, node, to))
			return false;
	return true;
}
