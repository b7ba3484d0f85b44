// SPDX-License-Identifier: MIT
/* Finds instructions that run exactly as often as another one, and that are cheap to probe. */
#include "binary/probe.h"

#include <stdlib.h>
#include <string.h>

#define MAX_CANDIDATES 64

/* The way through a candidate instruction to the target. */
struct passage {
	int node;
	int target;
};

struct probe_point probe_at(const struct insn *insn)
{
	return (struct probe_point){ .address = insn->address, .emulated = insn->emulated };
}

static bool avoids_passage(const struct code *code, const struct edge *edge, const void *context)
{
	const struct passage *passage = context;

	(void)code;
	return edge->from != passage->node;
}

static bool stops_at_target(const struct code *code, const struct edge *edge, const void *context)
{
	(void)code;
	return edge->from != ((const struct passage *)context)->target;
}

/* Whether every way to the target goes through the passage. */
static bool is_needed(const struct code *code, const struct passage *passage, int again,
		      bool *reached)
{
	memset(reached, 0, code->count);
	code_reach(code, 0, avoids_passage, passage, reached);
	if (again != NO_NODE)
		code_reach(code, again, avoids_passage, passage, reached);
	return !reached[passage->target];
}

/* Whether every way on from the passage leads to the target, and not through it once more. */
static bool is_enough(const struct code *code, const struct passage *passage, bool *reached)
{
	memset(reached, 0, code->count);
	for (const struct edge *edge = edges_begin(code, passage->node);
	     edge < edges_end(code, passage->node); edge++)
		code_reach(code, edge->to, stops_at_target, passage, reached);
	for (int node = 0; node < code->count; node++) {
		if (reached[node] && node != passage->target &&
		    (node == passage->node || code->nodes[node].leaves ||
		     !code->nodes[node].edge_count))
			return false;
	}
	return reached[passage->target];
}

static bool counts_once(const struct code *code, const struct probe_wish *wish, int node,
			bool *reached, struct probe_point *point)
{
	struct passage passage = { node, wish->target };

	*point = probe_at(&code->insns[node]);
	if (node == wish->target)
		return !wish->before_target;
	return !code->nodes[node].leaves && is_enough(code, &passage, reached) &&
	       is_needed(code, &passage, wish->again, reached);
}

/* The target and the instructions that lead to it, nearest first. */
static int list_candidates(const struct code *code, int target, int *list, bool *listed)
{
	int count = 0;

	list[count++] = target;
	listed[target] = true;
	for (int i = 0; i < count; i++) {
		for (size_t e = 0; e < code->edge_count && count < MAX_CANDIDATES; e++) {
			const struct edge *edge = &code->edges[e];

			if (edge->to == list[i] && !listed[edge->from]) {
				listed[edge->from] = true;
				list[count++] = edge->from;
			}
		}
	}
	return count;
}

int probe_before(struct function *function, const struct probe_wish *wish,
		 struct probe_point *point)
{
	const struct code *code = &function->code;
	bool *scratch = calloc(code->count, sizeof(*scratch));
	int list[MAX_CANDIDATES], count, found = NO_NODE;
	struct state state;

	count = scratch ? list_candidates(code, wish->target, list, scratch) : 0;
	for (int i = 0; i < 2 * count && found == NO_NODE; i++) {
		int node = list[i % count];
		const struct insn *insn = &code->insns[node];

		/* The calls of perform_spin_delay are rewritten by pg_oncpu. */
		if (insn->can_probe && insn->emulated == (i < count) &&
		    insn->routine != ROUTINE_SPIN_DELAY &&
		    counts_once(code, wish, node, scratch, point) &&
		    flow_state(&function->flow, node, &state) &&
		    wish->test(function, &state, wish->context))
			found = node;
	}
	free(scratch);
	return found;
}

static bool arguments_intact(struct machine *machine, const struct state *state,
			     unsigned int arguments)
{
	for (int reg = 0; reg < REG_COUNT; reg++) {
		if ((arguments & REG_BIT(reg)) &&
		    !value_equal(state->places[reg], value_entry(&machine->terms, reg)))
			return false;
	}
	return state->places[REG_STACK].term == machine->stack.term;
}

int probe_entry(struct function *function, unsigned int arguments, struct probe_point *point)
{
	const struct code *code = &function->code;
	int found = NO_NODE;
	struct state state;

	for (int node = 0; node != NO_NODE; node = code_next(code, node)) {
		const struct insn *insn = &code->insns[node];

		if (code->nodes[node].entries != (node != 0) ||
		    !flow_state(&function->flow, node, &state) ||
		    !arguments_intact(&function->machine, &state, arguments))
			break;
		if (insn->can_probe && (found == NO_NODE || insn->emulated))
			found = node;
		if (insn->emulated || insn->op == OP_CALL)
			break;
	}
	if (found != NO_NODE)
		*point = probe_at(&code->insns[found]);
	return found;
}
