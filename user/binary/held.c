// SPDX-License-Identifier: MIT
/* Finds a rule for the lock at each instruction of a function's critical sections. */
#include "binary/held.h"

#include <stdlib.h>

#include "binary/paths.h"

/* A string instruction can be interrupted part of the way, with its pointers moved on. */
static unsigned int usable_registers(const struct search *search, int node, bool returned)
{
	const struct insn *insn = &search->function->code.insns[node];

	if (returned)
		return REGS_PRESERVED;
	return insn->writes_block ? REGS_ALL & ~insn->clobbers : REGS_ALL;
}

/* On a path with no lock, the rule must still give this object's lock and not a leftover. */
static struct location locate_on_all_paths(struct search *search, int node, bool returned,
					   struct state *locked)
{
	struct function *function = search->function;
	struct machine *machine = &function->machine;
	struct state always, start;

	if (!program_spend(function->code.program, function->code.count / 8) ||
	    !flow_state(&function->flow, node, &always))
		return (struct location){ 0 };
	if (returned)
		flow_step(&function->flow, node, &always);
	for (int exchange = 0; exchange < function->code.count; exchange++) {
		struct location lock;

		if (!starts_section(search, exchange) ||
		    section_of(search, exchange + 1) != section_of(search, node) ||
		    !section_start(search, exchange, &start))
			continue;
		lock = locate(machine, &always, start.places[PLACE_LOCK],
			      usable_registers(search, node, returned));
		if (lock.known && value_equal(rule_value(machine, locked, &lock.rule),
					      locked->places[PLACE_LOCK]))
			return lock;
	}
	return (struct location){ 0 };
}

/* A release may have another expression for the lock; in a section with one start it is as good. */
static struct location locate_as_released(struct search *search, int node,
					  const struct state *state, unsigned int registers)
{
	const struct code *code = search->flow.code;
	struct machine *machine = search->flow.machine;
	struct location lock = { 0 };
	struct state released;
	int starts = 0;

	for (int other = 1; other < code->count; other++) {
		if (section_of(search, other) != section_of(search, node))
			continue;
		starts += code->insns[other - 1].op == OP_EXCHANGE;
		if (!lock.known && search->steps[other].releases &&
		    section_state(search, other, &released))
			lock = locate(machine, state,
				      machine_address(machine, &released, &code->insns[other].to),
				      registers);
	}
	return program_spend(code->program, code->count / 8) && starts == 1
		       ? lock
		       : (struct location){ 0 };
}

static struct location locate_lock(struct search *search, int node, bool returned,
				   struct state *state)
{
	unsigned int registers = usable_registers(search, node, returned);
	struct location lock;

	if (search->unlocked[node])
		return locate_on_all_paths(search, node, returned, state);
	lock = locate(search->flow.machine, state, state->places[PLACE_LOCK], registers);
	return lock.known ? lock : locate_as_released(search, node, state, registers);
}

static uint8_t outcome_register(struct machine *machine, const struct state *state)
{
	for (int reg = 0; reg < REG_COUNT; reg++) {
		if (value_equal(
			    value_low(&machine->terms, state->places[reg], sizeof(spinlock_word)),
			    state->places[PLACE_OUTCOME]))
			return reg;
	}
	return REG_NONE;
}

/* False if the instruction leaves a gap in its section. */
static bool describe(struct search *search, int node, struct holding *holding)
{
	enum phase phase = search->steps[node].phase;
	bool whole = true;
	struct state state;

	if (!section_state(search, node, &state))
		return false;
	holding->conditional = search->unlocked[node];
	holding->held = phase == PHASE_HELD && !holding->conditional;
	if (phase == PHASE_TRIED) {
		holding->won_if_zero = outcome_register(search->flow.machine, &state);
		if (holding->won_if_zero == REG_NONE || holding->conditional)
			return false;
	}
	if (phase != PHASE_LOST) {
		holding->lock = locate_lock(search, node, false, &state);
		whole = holding->lock.known;
	}
	if (search->flow.code->insns[node].op == OP_CALL && section_step(search, node, &state)) {
		holding->returned = locate_lock(search, node, true, &state);
		whole &= holding->returned.known || phase == PHASE_LOST;
	}
	return whole;
}

static void describe_all(struct search *search, struct holding *holdings)
{
	const struct code *code = search->flow.code;

	/* What only an error can follow is left out: a release there could have been missed. */
	for (int node = 0; node < code->count; node++) {
		struct step *section = section_of(search, node);

		holdings[node].won_if_zero = REG_NONE;
		if (search->steps[node].ends_well && !section->broken &&
		    !describe(search, node, &holdings[node]))
			section->has_gap = true;
	}
	for (int node = 0; node < code->count; node++) {
		const struct step *section = section_of(search, node);

		holdings[node].mapped =
			search->steps[node].ends_well && !section->broken && !section->has_gap;
	}
}

struct holding *held_analyse(struct function *function, bool acquires)
{
	struct holding *holdings = calloc(function->code.count, sizeof(*holdings));
	struct search search;

	if (search_run(&search, function, acquires) && holdings)
		describe_all(&search, holdings);
	search_free(&search);
	return holdings;
}
