// SPDX-License-Identifier: MIT
/* Builds a function's control-flow graph: cold parts, jump tables and calls that never return. */
#include "binary/code.h"

#include <string.h>

#include "base/array.h"
#include "base/util.h"
#include "binary/jump_table.h"

#define MAX_INSNS 32768
#define MAX_EDGES (4 * MAX_INSNS)

/* ERROR is 20 in PostgreSQL 13; later ones report constant errors through errstart_cold. */
#define LEVEL_ERROR 20

int code_find(const struct code *code, uint64_t address)
{
	for (size_t part = 0; part < code->part_count; part++) {
		int low = code->part_starts[part], high = code->part_starts[part + 1];

		if (address - code->parts[part].address >= code->parts[part].size)
			continue;
		while (high - low > 1) {
			int middle = (low + high) / 2;

			if (code->insns[middle].address <= address)
				low = middle;
			else
				high = middle;
		}
		return low;
	}
	return NO_NODE;
}

int code_find_start(const struct code *code, uint64_t address)
{
	int node = code_find(code, address);

	return node != NO_NODE && code->insns[node].address == address ? node : NO_NODE;
}

int code_next(const struct code *code, int node)
{
	if (code->nodes[node].edge_count != 1 || code->nodes[node].leaves)
		return NO_NODE;
	return edges_begin(code, node)->to;
}

void code_reach(const struct code *code, int start, edge_filter filter, const void *context,
		bool *reached)
{
	int *stack, depth = 0;

	if (reached[start])
		return;
	stack = malloc(code->count * sizeof(*stack));
	/* Every caller draws its conclusions from what is not reached. */
	if (!stack || code->program->budget < 0) {
		memset(reached, true, code->count);
		free(stack);
		return;
	}
	reached[start] = true;
	stack[depth++] = start;
	while (depth) {
		int node = stack[--depth];

		program_spend(code->program, 1);
		for (const struct edge *edge = edges_begin(code, node);
		     edge < edges_end(code, node); edge++) {
			if (!reached[edge->to] && filter(code, edge, context)) {
				reached[edge->to] = true;
				stack[depth++] = edge->to;
			}
		}
	}
	free(stack);
}

static bool is_jump(const struct insn *insn)
{
	return insn->op == OP_JUMP || insn->op == OP_BRANCH;
}

static bool add_part(struct code *code, struct symbol part)
{
	size_t count = code->count;

	if (code->part_count == CODE_MAX_PARTS ||
	    !program_decode(code->program, part, &code->insns, &count) || count > MAX_INSNS)
		return false;
	code->count = (int)count;
	code->parts[code->part_count++] = part;
	code->part_starts[code->part_count] = code->count;
	return true;
}

/* Whether a jump out of the known parts goes to another part, and is not a tail call. */
static bool jumps_to_part(struct code *code, const struct insn *insn, struct symbol *part)
{
	const struct image *image = code->program->image;

	if (!is_jump(insn) || !insn->target || code_find(code, insn->target) != NO_NODE ||
	    program_slot(code->program, insn) || !image_function_at(image, insn->target, part))
		return false;
	return part->address != insn->target || program_has_frame(code->program, insn->target) ||
	       (insn->op == OP_BRANCH && !program_exports(code->program, insn->target));
}

static bool load_parts(struct code *code, struct symbol first)
{
	struct symbol part;

	if (!add_part(code, first))
		return false;
	for (int i = 0; i < code->count; i++) {
		if (jumps_to_part(code, &code->insns[i], &part) && !add_part(code, part))
			return false;
	}
	return true;
}

int code_falls_to(const struct code *code, int node)
{
	const struct insn *insn = &code->insns[node];

	if (insn->op == OP_JUMP || insn->op == OP_RETURN || insn->op == OP_TRAP ||
	    insn_calls(insn, ROUTINE_NO_RETURN) || node + 1 == code->count ||
	    insn[1].address != insn_end(insn))
		return NO_NODE;
	return node + 1;
}

static bool add_edge(struct code *code, int from, int to, bool taken)
{
	struct edge edge = { from, to, taken };

	if (code->edge_count == MAX_EDGES || !array_append(code->edges, code->edge_count, edge))
		return false;
	code->nodes[from].edge_count++;
	code->nodes[to].entries++;
	return true;
}

bool code_add_case(struct code *code, int jump, int to)
{
	for (int i = 0; i < code->nodes[jump].edge_count; i++)
		if (edges_begin(code, jump)[i].to == to)
			return true;
	return add_edge(code, jump, to, true);
}

static bool add_edges(struct code *code)
{
	code->edge_count = 0;
	memset(code->nodes, 0, code->count * sizeof(*code->nodes));
	for (int i = 0; i < code->count; i++) {
		const struct insn *insn = &code->insns[i];
		int next = code_falls_to(code, i), target = NO_NODE;

		code->nodes[i].first_edge = (int)code->edge_count;
		if (next != NO_NODE && !add_edge(code, i, next, false))
			return false;
		if (is_jump(insn) && insn->target) {
			target = code_find_start(code, insn->target);
			if (target != code_find(code, insn->target) ||
			    (target != NO_NODE && !add_edge(code, i, target, true)))
				return false;
		} else if (is_jump(insn) && !jump_table_follow(code, i)) {
			return false;
		}
		if (insn->op == OP_RETURN || (insn->op == OP_BRANCH && target == NO_NODE) ||
		    (insn->op == OP_JUMP && !code->nodes[i].edge_count))
			code->nodes[i].leaves = true;
	}
	return true;
}

static bool starts_error(const struct code *code, int node)
{
	if (code->insns[node].routine == ROUTINE_ERROR_START)
		return true;
	for (int i = node - 1; i >= 0 && i > node - NEARBY_INSNS; i--) {
		const struct insn *insn = &code->insns[i];

		if (code->nodes[i + 1].entries != 1 || code_falls_to(code, i) == NO_NODE)
			break;
		if (insn->clobbers & REG_BIT(REG_ARG0))
			return insn->op == OP_MOVE && insn->from.kind == OPERAND_NUMBER &&
			       insn->from.number >= LEVEL_ERROR;
	}
	return false;
}

static bool starts_report(const struct insn *insn)
{
	return insn_calls(insn, ROUTINE_REPORT_START) || insn_calls(insn, ROUTINE_ERROR_START);
}

static bool within_report(const struct code *code, const struct edge *edge, const void *unused)
{
	(void)unused;
	return !insn_calls(&code->insns[edge->from], ROUTINE_REPORT_FINISH) &&
	       !starts_report(&code->insns[edge->to]);
}

/*
 * Whatever follows a call that never returns is unrelated code, and an edge to it would spoil what
 * is known there. That is so for the errfinish of an error, and for a callee with no way out.
 */
static bool mark_dead_ends(struct code *code)
{
	bool *returns = calloc(code->count, sizeof(*returns));

	if (!returns)
		return false;
	for (int i = 0; i < code->count; i++) {
		if (starts_report(&code->insns[i]) && !starts_error(code, i))
			code_reach(code, i, within_report, NULL, returns);
	}
	for (int i = 0; i + 1 < code->count; i++) {
		struct insn *insn = &code->insns[i];

		if (insn_calls(insn, ROUTINE_REPORT_FINISH) && !returns[i])
			insn->routine = ROUTINE_NO_RETURN;
		if (insn_calls(insn, ROUTINE_OTHER) && insn->target &&
		    (code->nodes[i + 1].entries > 1 || insn[1].op == OP_NOP) &&
		    !program_may_return(code->program, insn->target))
			insn->routine = ROUTINE_NO_RETURN;
	}
	free(returns);
	return true;
}

/* Padding that nothing jumps to would seem to be one more way into the code that it aligns. */
static void mark_padding(struct code *code)
{
	for (size_t i = 0; i < code->edge_count; i++)
		code->nodes[code->edges[i].to].entries -= !code->edges[i].taken;
	for (int i = 1; i < code->count; i++) {
		if (code->insns[i].op == OP_NOP && !code->nodes[i].entries &&
		    code_falls_to(code, i - 1) == NO_NODE)
			code->insns[i].op = OP_TRAP;
	}
}

static void mark_blocks(struct code *code)
{
	for (int i = 0; i < code->count; i++)
		code->nodes[i].starts_block = !i || code->nodes[i].entries != 1;
	for (size_t i = 0; i < code->edge_count; i++) {
		const struct edge *edge = &code->edges[i];
		const struct insn *from = &code->insns[edge->from];

		if (is_jump(from) || from->op == OP_EXCHANGE)
			code->nodes[edge->to].starts_block = true;
	}
}

/* A cold part starts in the middle of its function's frame, and may jump back to the rest. */
static bool find_hot_part(struct code *code, struct symbol *hot)
{
	for (size_t i = 0; i < code->part_count; i++) {
		*hot = code->parts[i];
		if (!program_has_frame(code->program, hot->address))
			return true;
	}
	return false;
}

static bool load(struct code *code, uint64_t address)
{
	struct program *program = code->program;
	struct symbol part;

	if (!image_function_at(program->image, address, &part) || !load_parts(code, part) ||
	    !find_hot_part(code, &part))
		return false;
	if (part.address != code->parts[0].address) {
		code->count = 0;
		code->part_count = 0;
		if (!load_parts(code, part) || code_find(code, address) == NO_NODE)
			return false;
	}
	for (int i = 0; i < code->count; i++) {
		struct insn *insn = &code->insns[i];

		if (insn->op == OP_CALL ||
		    (is_jump(insn) && code_find(code, insn->target) == NO_NODE))
			program_name_callee(program, insn);
	}
	code->nodes = code->count ? calloc(code->count, sizeof(*code->nodes)) : NULL;
	if (!code->nodes || !add_edges(code) || !mark_dead_ends(code))
		return false;
	mark_padding(code);
	if (!add_edges(code))
		return false;
	mark_blocks(code);
	return program->budget >= 0;
}

bool code_load(struct code *code, struct program *program, uint64_t address)
{
	*code = (struct code){ .program = program };
	if (load(code, address))
		return true;
	code_free(code);
	return false;
}

void code_free(struct code *code)
{
	free(code->insns);
	free(code->nodes);
	free(code->edges);
	*code = (struct code){ .program = code->program };
}
