// SPDX-License-Identifier: MIT
/* Puts the probe plan together, and plans the two hot functions. */
#include "binary/plan.h"

#include <string.h>

#include "binary/probe.h"

static size_t list_returns(const struct code *code, struct probe_point *returns)
{
	size_t count = 0;

	for (int node = 0; node < code->count; node++) {
		const struct insn *insn = &code->insns[node];

		if (!code->nodes[node].leaves)
			continue;
		if (insn->op != OP_RETURN || !insn->can_probe || count == PLAN_MAX_POINTS)
			return 0;
		returns[count++] = probe_at(insn);
	}
	return count;
}

static const char *plan_hot(struct program *program, const char *name, struct hot_function *hot)
{
	struct function *function = function_named(program, name);
	const char *problem = NULL;
	struct state state;
	int entry;

	if (!function)
		return "the function is not exported, or its code is not understood";
	entry = probe_entry(function, REG_BIT(REG_ARG0), &hot->entry);
	if (entry != NO_NODE && flow_state(&function->flow, entry, &state)) {
		hot->address = function->code.insns[0].address;
		hot->entry_stack = locate(&function->machine, &state, function->machine.stack,
					  REG_BIT(REG_STACK));
		hot->return_count = list_returns(&function->code, hot->returns);
	} else {
		*hot = (struct hot_function){ 0 };
		problem = "none of the function's first instructions can take a probe";
	}
	function_free(function);
	return problem;
}

void plan_build(const struct image *image, struct probe_plan *plan)
{
	static const char no_memory[] = "out of memory";
	struct program *program = program_open(image);

	memset(plan, 0, sizeof(*plan));
	plan->spin_problem = program ? plan_spin(program, &plan->spin) : no_memory;
	if (plan->spin_problem)
		memset(&plan->spin, 0, sizeof(plan->spin));

	plan->sleep_problem = program ? plan_sleeps(program, &plan->sleeps) : no_memory;
	if (plan->sleep_problem)
		memset(&plan->sleeps, 0, sizeof(plan->sleeps));

	plan->acquire_problem =
		program ? plan_hot(program, "LWLockAcquire", &plan->acquire) : no_memory;
	plan->hash_search_problem =
		program ? plan_hot(program, "hash_search_with_hash_value", &plan->hash_search)
			: no_memory;
	program_close(program);
}
