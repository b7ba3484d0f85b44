// SPDX-License-Identifier: MIT
/*
 * Follows every path from each exchange to the store that releases its lock. Paths that meet form
 * one section. A section is dropped whole if any of its paths ends otherwise, or if one of its
 * instructions can be reached without the lock.
 */
#include "binary/paths.h"

#include <stdlib.h>
#include <string.h>

/* From the test that decides whether to lock at all to the exchange. */
#define MAX_GUARD_DISTANCE 12

static enum phase phase_of(const struct state *state)
{
	struct value phase = state->places[PLACE_PHASE];

	return phase.term == TERM_ZERO ? phase.offset : PHASE_NONE;
}

static bool stores_lock_word(const struct insn *insn)
{
	return insn->op == OP_MOVE && insn->to.kind == OPERAND_MEMORY &&
	       insn->to.size == sizeof(spinlock_word);
}

/*
 * In a loop over an array, the exchange and the release often use different induction variables,
 * which the dataflow cannot relate. But only a release stores to a held lock, so it is enough that
 * the addresses agree on one path.
 */
static bool take_samples(struct search *search)
{
	struct function *function = search->function;
	struct machine *machine = &function->machine;
	struct state state;
	struct flow flow;
	bool solved;

	machine->calls_keep_memory = true;
	solved = flow_init(&flow, function, NULL) && flow_state(&function->flow, 0, &state) &&
		 flow_start(&flow, 0, &state);
	flow.one_path = true;
	solved = solved && flow_solve(&flow);
	for (int node = 0; solved && node < function->code.count; node++) {
		const struct insn *insn = &function->code.insns[node];

		if ((insn->op == OP_EXCHANGE || stores_lock_word(insn)) &&
		    flow_state(&flow, node, &state))
			search->samples[node] = machine_address(machine, &state, &insn->to);
	}
	machine->calls_keep_memory = false;
	flow_free(&flow);
	return solved;
}

static bool is_release(const struct search *search, int node, struct state *state)
{
	const struct insn *insn = &search->flow.code->insns[node];
	struct machine *machine = search->flow.machine;

	if (phase_of(state) != PHASE_HELD || !stores_lock_word(insn) ||
	    !value_equal(machine_read(machine, state, &insn->from), value_number(0)))
		return false;
	return value_equal(machine_address(machine, state, &insn->to), state->places[PLACE_LOCK]) ||
	       value_equal(search->samples[node], state->places[PLACE_SAMPLE_LOCK]);
}

/* Whether a path can go on through an instruction and still be understood. */
static bool is_expected(const struct state *state, const struct insn *insn)
{
	enum phase phase = phase_of(state);

	if (phase == PHASE_NONE || insn->op == OP_EXCHANGE)
		return false;
	if (insn_calls(insn, ROUTINE_S_LOCK))
		return phase == PHASE_LOST;
	return insn->op != OP_CALL || phase == PHASE_HELD;
}

static bool before(struct flow *flow, int node, struct state *state)
{
	const struct insn *insn = &flow->code->insns[node];

	if (!is_expected(state, insn) || is_release((struct search *)flow, node, state))
		return false;
	if (insn_calls(insn, ROUTINE_S_LOCK))
		state->places[PLACE_PHASE] = value_number(PHASE_HELD);
	return true;
}

/* Whether an edge is taken only when the tested value is zero; or only when it is not. */
static bool edge_means(const struct code *code, const struct edge *edge, bool zero)
{
	const struct insn *insn = &code->insns[edge->from];

	return insn->op == OP_BRANCH &&
	       (insn->condition ^ !edge->taken) == (zero ? IF_EQUAL : IF_NOT_EQUAL);
}

static bool along(struct flow *flow, const struct edge *edge, struct state *state)
{
	const struct search *search = (const struct search *)flow;
	struct value tested = machine_tested(flow->machine, state, &flow->code->insns[edge->from]);
	struct value *places = state->places;

	if (phase_of(state) == PHASE_TRIED && value_equal(tested, places[PLACE_OUTCOME])) {
		if (edge_means(flow->code, edge, true)) {
			places[PLACE_PHASE] = value_number(PHASE_HELD);
		} else if (edge_means(flow->code, edge, false)) {
			places[PLACE_PHASE] = value_number(PHASE_LOST);
			return !search->acquires;
		}
	}
	return !value_equal(tested, places[PLACE_GUARD]) || !edge_means(flow->code, edge, true);
}

static const struct edge *only_entry(const struct code *code, int node)
{
	program_spend(code->program, (int64_t)code->edge_count / 64);
	for (size_t i = 0; code->nodes[node].entries == 1 && i < code->edge_count; i++) {
		if (code->edges[i].to == node)
			return &code->edges[i];
	}
	return NULL;
}

/*
 * dynahash has `if (partitioned) lock; ...; if (partitioned) unlock`. This is the value that was
 * found not to be zero on the way to an exchange.
 */
static struct value guard_of(struct function *function, int node)
{
	const struct code *code = &function->code;
	const struct edge *edge;
	struct state state;

	for (int i = 0; i < MAX_GUARD_DISTANCE && (edge = only_entry(code, node)); i++) {
		node = edge->from;
		if (edge_means(code, edge, false) && flow_state(&function->flow, node, &state))
			return machine_tested(&function->machine, &state, &code->insns[node]);
		if (code->insns[node].op == OP_BRANCH || code->insns[node].op == OP_CALL)
			break;
	}
	return VALUE_UNKNOWN;
}

bool section_start(struct search *search, int node, struct state *state)
{
	struct function *function = search->function;
	const struct insn *insn = &function->code.insns[node];
	struct machine *machine = &function->machine;
	struct value lock;

	if (insn->op != OP_EXCHANGE || code_next(&function->code, node) == NO_NODE ||
	    !flow_state(&function->flow, node, state))
		return false;
	lock = machine_address(machine, state, &insn->to);
	flow_step(&function->flow, node, state);
	state->places[PLACE_PHASE] = value_number(PHASE_TRIED);
	state->places[PLACE_LOCK] = lock;
	state->places[PLACE_SAMPLE_LOCK] = search->samples[node];
	state->places[PLACE_OUTCOME] = machine_read(machine, state, &insn->from);
	if (search->steps[node].guarded)
		state->places[PLACE_GUARD] = guard_of(function, node);
	return true;
}

/* The source names the lock twice by one expression, so no callee in between changes its value. */
bool section_state(struct search *search, int node, struct state *state)
{
	bool reached;

	search->function->machine.calls_keep_memory = true;
	reached = flow_state(&search->flow, node, state);
	search->function->machine.calls_keep_memory = false;
	return reached;
}

bool section_step(struct search *search, int node, struct state *state)
{
	bool goes_on;

	search->function->machine.calls_keep_memory = true;
	goes_on = flow_step(&search->flow, node, state);
	search->function->machine.calls_keep_memory = false;
	return goes_on;
}

static bool solve(struct search *search)
{
	static const struct flow_hooks hooks = { before, along };
	struct function *function = search->function;
	struct state state;
	bool solved;

	flow_free(&search->flow);
	if (!flow_init(&search->flow, function, &hooks))
		return false;
	for (int node = 0; node < function->code.count; node++) {
		if (section_start(search, node, &state) &&
		    !flow_start(&search->flow, node + 1, &state))
			return false;
	}
	function->machine.calls_keep_memory = true;
	solved = flow_solve(&search->flow);
	function->machine.calls_keep_memory = false;
	return solved;
}

struct step *section_of(const struct search *search, int node)
{
	struct step *steps = search->steps;

	while (steps[node].parent != node)
		node = steps[node].parent = steps[steps[node].parent].parent;
	return &steps[node];
}

static void unite(struct search *search, int first, int second)
{
	struct step *kept = section_of(search, first), *merged = section_of(search, second);

	kept->broken |= merged->broken;
	kept->has_guard |= merged->has_guard;
	merged->parent = kept->parent;
}

/* Whether some section's path takes an edge. */
static bool is_taken(const struct search *search, const struct edge *edge)
{
	const struct code *code = search->flow.code;
	const struct step *from = &search->steps[edge->from];

	if (!from->phase || from->releases)
		return false;
	return !code->nodes[edge->to].starts_block || search->flow.live[edge - code->edges];
}

static void classify(struct search *search, int node)
{
	const struct code *code = search->flow.code;
	const struct insn *insn = &code->insns[node];
	struct step *step = &search->steps[node];
	struct state state;

	*step = (struct step){ .parent = node, .guarded = step->guarded };
	if (!section_state(search, node, &state))
		return;
	step->broken = !is_expected(&state, insn);
	step->phase = step->broken ? PHASE_NONE : phase_of(&state);
	step->has_guard = value_known(state.places[PLACE_GUARD]);
	step->releases = is_release(search, node, &state);
	if (code->nodes[node].leaves && search->acquires && insn->op == OP_RETURN)
		step->releases = true;
	else if (code->nodes[node].leaves)
		step->broken = true;
	step->ends_well = step->releases;
}

static void form_sections(struct search *search)
{
	const struct code *code = search->flow.code;
	struct step *steps = search->steps;
	bool changed = true;

	for (int node = 0; node < code->count; node++)
		classify(search, node);
	for (size_t i = 0; i < code->edge_count; i++) {
		if (is_taken(search, &code->edges[i]))
			unite(search, code->edges[i].from, code->edges[i].to);
	}
	while (changed && program_spend(code->program, (int64_t)code->edge_count / 8)) {
		changed = false;
		for (size_t i = code->edge_count; i--;) {
			const struct edge *edge = &code->edges[i];

			if (steps[edge->to].ends_well && !steps[edge->from].ends_well &&
			    is_taken(search, edge))
				changed = steps[edge->from].ends_well = true;
		}
	}
}

bool starts_section(const struct search *search, int node)
{
	return search->flow.code->insns[node].op == OP_EXCHANGE &&
	       code_next(search->flow.code, node) != NO_NODE && search->steps[node + 1].ends_well &&
	       !section_of(search, node + 1)->broken;
}

static bool without_lock(const struct code *code, const struct edge *edge, const void *search)
{
	(void)code;
	return !starts_section(search, edge->from);
}

static void find_unlocked(struct search *search)
{
	const struct code *code = search->flow.code;

	memset(search->unlocked, 0, code->count);
	code_reach(code, 0, without_lock, search, search->unlocked);
	for (size_t i = 0; i < code->edge_count; i++) {
		const struct edge *edge = &code->edges[i];
		const struct step *from = &search->steps[edge->from];

		/* Paths leave a section by a release, or by an edge that it was not to take. */
		if (from->phase && !is_taken(search, edge))
			code_reach(code, edge->to, without_lock, search, search->unlocked);
	}
	for (int node = 0; node < code->count; node++) {
		struct step *section = section_of(search, node);

		/* However it got this far, s_lock does not return without the lock. */
		if (search->acquires && search->steps[node].phase == PHASE_HELD)
			search->unlocked[node] = false;
		if (search->steps[node].phase == PHASE_HELD && search->steps[node].ends_well &&
		    search->unlocked[node] && !section->has_guard)
			section->broken = true;
	}
}

static bool run(struct search *search)
{
	if (!solve(search))
		return false;
	form_sections(search);
	find_unlocked(search);
	return true;
}

/* A guard is a last resort, since shared memory may well change between two tests of it. */
static bool try_guards(struct search *search)
{
	const struct code *code = search->flow.code;
	bool any = false;

	for (int node = 0; node < code->count; node++) {
		if (code->insns[node].op == OP_EXCHANGE && !starts_section(search, node))
			any = search->steps[node].guarded = true;
	}
	return any;
}

bool search_run(struct search *search, struct function *function, bool acquires)
{
	int count = function->code.count;

	*search = (struct search){
		.function = function,
		.steps = calloc(count, sizeof(*search->steps)),
		.samples = calloc(count, sizeof(*search->samples)),
		.unlocked = calloc(count, sizeof(*search->unlocked)),
		.acquires = acquires,
	};
	return search->steps && search->samples && search->unlocked && take_samples(search) &&
	       run(search) && (!try_guards(search) || run(search)) &&
	       function->code.program->budget >= 0;
}

void search_free(struct search *search)
{
	flow_free(&search->flow);
	free(search->steps);
	free(search->samples);
	free(search->unlocked);
}
