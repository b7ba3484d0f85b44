// SPDX-License-Identifier: MIT
/* Searches a state for the simplest rule that yields a value. */
#include "binary/locate.h"

/* A rule's first half, and the value that it stands for. */
struct base {
	struct address_rule rule;
	struct value value;
};

static struct address_rule rule_from(uint8_t reg, int64_t displacement, uint8_t flags)
{
	return (struct address_rule){
		.base = reg, .displacement = displacement, .flags = flags, .index = REG_NONE
	};
}

/* An address, as a register or the image's bias plus a constant. */
static bool address_rule(const struct machine *machine, const struct state *state,
			 struct value address, unsigned int registers, struct address_rule *rule)
{
	if (!value_known(address))
		return false;
	if (address.term == machine->bias) {
		*rule = rule_from(REG_NONE, address.offset, 0);
		return true;
	}
	/* The stack pointer comes first, since no callee needs to save it. */
	for (int i = 0; i < REG_COUNT; i++) {
		int reg = (REG_STACK + i) % REG_COUNT;

		if ((registers & REG_BIT(reg)) && state->places[reg].term == address.term) {
			*rule = rule_from(reg, (int64_t)address.offset - state->places[reg].offset,
					  0);
			return true;
		}
	}
	return false;
}

static bool slot_rule(const struct machine *machine, const struct state *state, int slot,
		      unsigned int registers, struct address_rule *rule)
{
	struct value address = value_offset(machine->stack, machine->slots[slot].offset);

	if (!value_known(state->places[PLACE_SLOTS + slot]) ||
	    !address_rule(machine, state, address, registers, rule))
		return false;
	rule->flags = RULE_LOAD;
	return rule->base != REG_STACK || rule->displacement >= -RED_ZONE_BYTES;
}

/* Completes a base with a constant, and if `registers` has any, with an index. */
static bool complete(struct machine *machine, const struct state *state, struct value value,
		     const struct base *base, unsigned int registers, struct location *location)
{
	struct value rest, index;
	const struct term *term;

	if (!registers && value.term != base->value.term)
		return false;
	rest = value_add(&machine->terms, value, base->value, -1);
	*location = (struct location){ rest.term == TERM_ZERO, base->rule };
	location->rule.offset = rest.offset;
	if (location->known || !value_known(rest))
		return location->known;

	for (int reg = 0; reg < REG_COUNT; reg++) {
		struct value atom = rest;
		int64_t scale = 1;

		index = state->places[reg];
		term = term_of(&machine->terms, rest);
		if (term->kind == KIND_SUM) {
			atom = term->a;
			scale = term->number;
		}
		term = term_of(&machine->terms, index);
		if (term->kind == KIND_SUM)
			scale /= term->number;
		if (!(registers & REG_BIT(reg)) || scale < 1 || scale > UINT8_MAX ||
		    atom.term != (term->kind == KIND_SUM ? term->a.term : index.term))
			continue;
		index = value_add(&machine->terms, rest, index, -scale);
		if (index.term == TERM_ZERO) {
			location->known = true;
			location->rule.index = reg;
			location->rule.scale = scale;
			location->rule.offset = index.offset;
			return true;
		}
	}
	return false;
}

/* Every base that the state offers, those that read no memory first. */
static int list_bases(const struct machine *machine, const struct state *state, struct value value,
		      unsigned int registers, struct base *bases)
{
	int count = 0;

	bases[count++] = (struct base){ rule_from(REG_NONE, 0, 0), { machine->bias, 0 } };
	for (int i = 0; i < REG_COUNT; i++) {
		int reg = (REG_STACK + i) % REG_COUNT;

		if (registers & REG_BIT(reg))
			bases[count++] = (struct base){ rule_from(reg, 0, 0), state->places[reg] };
	}
	for (int slot = 0; slot < machine->slot_count; slot++) {
		bases[count].value = state->places[PLACE_SLOTS + slot];
		if (machine->slots[slot].width == WORD_BYTES &&
		    slot_rule(machine, state, slot, registers, &bases[count].rule))
			count++;
	}
	/* The loads that the value is a sum of come last, since a callee could change them. */
	for (struct value rest = value; rest.term > TERM_ZERO;) {
		const struct term *term = term_of(&machine->terms, rest);
		struct base *base = &bases[count];

		base->value =
			(struct value){ term->kind == KIND_SUM ? term->a.term : rest.term, 0 };
		rest = term->kind == KIND_SUM ? term->b : value_number(0);
		term = term_of(&machine->terms, base->value);
		if ((term->kind == KIND_LOAD || term->kind == KIND_CONSTANT) &&
		    term->width == WORD_BYTES &&
		    address_rule(machine, state, term->a, registers, &base->rule)) {
			base->rule.flags = RULE_LOAD;
			count++;
		}
	}
	return count;
}

struct location locate(struct machine *machine, const struct state *state, struct value value,
		       unsigned int registers)
{
	struct base bases[1 + PLACE_COUNT];
	struct location location;
	int count;

	if (!value_known(value))
		return (struct location){ 0 };
	count = list_bases(machine, state, value, registers, bases);
	for (int indexed = 0; indexed <= 1; indexed++) {
		for (int i = 0; i < count; i++) {
			if (!complete(machine, state, value, &bases[i], indexed ? registers : 0,
				      &location))
				continue;
			/* Without a load, the two constants are one. */
			if (!location.rule.flags) {
				location.rule.displacement += location.rule.offset;
				location.rule.offset = 0;
			}
			return location;
		}
	}
	return (struct location){ 0 };
}

struct location locate_int(struct machine *machine, const struct state *state, struct value value)
{
	struct address_rule rule;

	value = value_low(&machine->terms, value, sizeof(int32_t));
	for (int place = 0; place < machine_places(machine); place++) {
		if (!value_equal(value_low(&machine->terms, state->places[place], sizeof(int32_t)),
				 value))
			continue;
		if (place < REG_COUNT)
			return (struct location){ true, rule_from(place, 0, 0) };
		if (place >= PLACE_SLOTS &&
		    machine->slots[place - PLACE_SLOTS].width >= sizeof(int32_t) &&
		    slot_rule(machine, state, place - PLACE_SLOTS, REGS_ALL, &rule))
			return (struct location){ true, rule };
	}
	return (struct location){ 0 };
}

struct value rule_value(struct machine *machine, struct state *state,
			const struct address_rule *rule)
{
	struct operand base = {
		.kind = OPERAND_MEMORY,
		.size = WORD_BYTES,
		.base = rule->base,
		.index = REG_NONE,
		.number = rule->displacement,
		.in_image = rule->base == REG_NONE,
	};
	struct value value = rule->flags & RULE_LOAD ? machine_read(machine, state, &base)
						     : machine_address(machine, state, &base);

	if (rule->index != REG_NONE)
		value = value_add(&machine->terms, value, state->places[rule->index], rule->scale);
	return value_offset(value, rule->offset);
}
