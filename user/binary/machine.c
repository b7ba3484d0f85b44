// SPDX-License-Identifier: MIT
/* The effect of one instruction on the registers, the frame and what is known of memory. */
#include "binary/machine.h"

#include "base/util.h"

bool machine_init(struct machine *machine, const struct image *image, struct state *entry)
{
	*machine = (struct machine){
		.image = image,
		.bias = image_is_fixed(image) ? TERM_ZERO : TERM_BIAS,
		.escaped = INT32_MAX,
	};
	if (!terms_init(&machine->terms))
		return false;
	*entry = (struct state){ 0 };
	for (int reg = 0; reg < REG_COUNT; reg++)
		entry->places[reg] = value_entry(&machine->terms, reg);
	machine->stack = entry->places[REG_STACK];
	return true;
}

void machine_free(struct machine *machine)
{
	terms_free(&machine->terms);
}

struct value machine_name(struct machine *machine, int32_t serial, int place)
{
	struct term term = { .a = value_number(place), .number = serial, .kind = KIND_NAMED };

	return value_make(&machine->terms, term);
}

static struct value or_name(struct machine *machine, struct value value, int place)
{
	return value_known(value) ? value : machine_name(machine, machine->serial, place);
}

static struct value register_read(struct machine *machine, const struct state *state, int reg,
				  unsigned int size, bool is_signed)
{
	return (is_signed ? value_signed : value_low)(&machine->terms, state->places[reg], size);
}

struct value machine_address(struct machine *machine, const struct state *state,
			     const struct operand *operand)
{
	struct value address = { operand->in_image ? machine->bias : TERM_ZERO, 0 };

	if (operand->kind != OPERAND_MEMORY)
		return VALUE_UNKNOWN;
	if (operand->base != REG_NONE)
		address = state->places[operand->base];
	if (operand->index != REG_NONE)
		address = value_add(&machine->terms, address,
				    register_read(machine, state, operand->index,
						  operand->index_size ?: WORD_BYTES,
						  operand->is_signed),
				    operand->scale);
	return value_offset(address, operand->number);
}

/* The place of a part of the frame, or -1. */
static int slot_place(struct machine *machine, int32_t offset, unsigned int width, bool create)
{
	for (int i = 0; i < machine->slot_count; i++) {
		if (machine->slots[i].offset == offset && machine->slots[i].width == width)
			return PLACE_SLOTS + i;
	}
	if (!create || machine->slot_count == MACHINE_MAX_SLOTS)
		return -1;
	machine->slots[machine->slot_count] = (struct slot){ offset, width };
	return PLACE_SLOTS + machine->slot_count++;
}

static struct value load(struct machine *machine, struct state *state, struct value address,
			 unsigned int width)
{
	struct term term = { .a = address, .kind = KIND_LOAD, .width = width };
	int place;

	if (address.term == machine->stack.term) {
		place = slot_place(machine, address.offset, width, false);
		if (place < 0)
			return VALUE_UNKNOWN;
		/* A slot that has no value gets a name, so that two loads of it agree. */
		state->places[place] = or_name(machine, state->places[place], place);
		return value_low(&machine->terms, state->places[place], width);
	}
	if (address.term == machine->bias) {
		if (width == sizeof(int32_t) && value_known(machine->global_int))
			return machine->global_int;
		if (width == WORD_BYTES && image_is_constant(machine->image, address.offset))
			term.kind = KIND_CONSTANT;
	}
	return value_make(&machine->terms, term);
}

static void age(struct machine *machine, struct state *state, struct value changed)
{
	for (int place = 0; place < machine_places(machine); place++) {
		struct value *value = &state->places[place];

		if (term_of(&machine->terms, *value)->loads)
			*value = or_name(
				machine,
				value_age(&machine->terms, *value, changed, machine->serial),
				place);
	}
}

static void store_in_frame(struct machine *machine, struct state *state, int32_t offset,
			   unsigned int width, struct value value)
{
	/* Slots are few, and a constant is never the way to a lock. */
	bool useful = value_known(value) && value.term != TERM_ZERO && width <= WORD_BYTES;
	int place = slot_place(machine, offset, width, useful || machine->global_int.term);

	for (int i = 0; i < machine->slot_count; i++) {
		const struct slot *slot = &machine->slots[i];

		if (slot->offset < (int64_t)offset + width &&
		    offset < (int64_t)slot->offset + slot->width)
			state->places[PLACE_SLOTS + i] = VALUE_UNKNOWN;
	}
	if (place >= 0)
		state->places[place] = value;
}

static void store(struct machine *machine, struct state *state, struct value address,
		  unsigned int width, struct value value)
{
	if (address.term == machine->stack.term) {
		store_in_frame(machine, state, address.offset, width, value);
		return;
	}
	/* A vector store covers several words. */
	for (unsigned int at = 0; at < width; at += WORD_BYTES) {
		struct term term = { .a = value_offset(address, at),
				     .kind = KIND_LOAD,
				     .width = MIN(width, WORD_BYTES) };
		struct value changed = value_lookup(&machine->terms, term);

		if (value_known(changed))
			age(machine, state, changed);
	}
}

struct value machine_read(struct machine *machine, struct state *state,
			  const struct operand *operand)
{
	switch (operand->kind) {
	case OPERAND_REGISTER:
		return register_read(machine, state, operand->base, operand->size,
				     operand->is_signed);
	case OPERAND_NUMBER:
		return value_number(operand->number);
	case OPERAND_MEMORY:
		return load(machine, state, machine_address(machine, state, operand),
			    operand->size);
	default:
		return VALUE_UNKNOWN;
	}
}

static void clobber(struct machine *machine, struct state *state, unsigned int registers)
{
	for (; registers; registers &= registers - 1) {
		int reg = __builtin_ctz(registers);

		state->places[reg] = machine_name(machine, machine->serial, reg);
	}
}

static void write_register(struct machine *machine, struct state *state, const struct operand *to,
			   struct value value)
{
	value = value_low(&machine->terms, or_name(machine, value, to->base), to->size);
	/* A write of 32 bits clears the rest of the register; a narrower one keeps it. */
	if (to->size < sizeof(int32_t))
		value = value_make(&machine->terms, (struct term){ .a = value,
								   .number = machine->serial,
								   .kind = KIND_PARTIAL,
								   .width = to->size });
	state->places[to->base] = or_name(machine, value, to->base);
}

/* A frame pointer points at where the caller's is saved, and gives no object's address away. */
static bool sets_frame(struct machine *machine, const struct state *state, int reg,
		       struct value value)
{
	int place = reg == REG_FRAME ? slot_place(machine, value.offset, WORD_BYTES, false) : -1;

	return place >= 0 &&
	       value_equal(state->places[place], value_entry(&machine->terms, REG_FRAME));
}

static void write_result(struct machine *machine, struct state *state, const struct insn *insn,
			 struct value value)
{
	const struct operand *to = &insn->to;

	if (to->kind == OPERAND_MEMORY) {
		store(machine, state, machine_address(machine, state, to), to->size,
		      value_low(&machine->terms, value, to->size));
	} else if (to->kind == OPERAND_REGISTER) {
		if (value.term == machine->stack.term && to->base != REG_STACK &&
		    !sets_frame(machine, state, to->base, value))
			machine->escaped = MIN(machine->escaped, value.offset);
		write_register(machine, state, to, value);
	} else if (insn->pair.kind == OPERAND_NONE) {
		clobber(machine, state, insn->clobbers);
	}
}

/* Saved registers and spilled arguments are the slots that are known to be no part of an object. */
static void forget_escaped(struct machine *machine, struct state *state)
{
	for (int i = 0; i < machine->slot_count; i++) {
		struct value *value = &state->places[PLACE_SLOTS + i];
		const struct term *term = term_of(&machine->terms, *value);

		if (term->kind == KIND_LOW)
			term = term_of(&machine->terms, term->a);
		if (machine->slots[i].offset == machine->escaped ||
		    (machine->slots[i].offset > machine->escaped && term->kind != KIND_ENTRY))
			*value = VALUE_UNKNOWN;
	}
}

static void call(struct machine *machine, struct state *state, const struct insn *insn)
{
	struct value stack = state->places[REG_STACK];

	clobber(machine, state, insn->clobbers);
	for (int i = 0; stack.term == machine->stack.term && i < machine->slot_count; i++) {
		if (machine->slots[i].offset < stack.offset)
			state->places[PLACE_SLOTS + i] = VALUE_UNKNOWN;
	}
	/* These write nothing but the lock and their own state. */
	if (insn->routine == ROUTINE_S_LOCK || insn->routine == ROUTINE_SPIN_DELAY)
		return;
	forget_escaped(machine, state);
	if (!machine->calls_keep_memory)
		age(machine, state, VALUE_UNKNOWN);
}

static struct value pop(struct machine *machine, struct state *state)
{
	struct value top = state->places[REG_STACK];

	state->places[REG_STACK] = value_offset(top, WORD_BYTES);
	return load(machine, state, top, WORD_BYTES);
}

/* A product is known only if one of its factors is a number. */
static struct value multiply(struct machine *machine, struct state *state, const struct insn *insn,
			     struct value from)
{
	struct value left = value_number(0), times = value_number(1);

	if (insn->left.kind != OPERAND_NONE)
		left = machine_read(machine, state, &insn->left);
	if (insn->times.kind != OPERAND_NONE)
		times = machine_read(machine, state, &insn->times);
	if (times.term == TERM_ZERO)
		return value_add(&machine->terms, left, from, (int64_t)times.offset * insn->factor);
	if (from.term == TERM_ZERO)
		return value_add(&machine->terms, left, times, (int64_t)from.offset * insn->factor);
	return VALUE_UNKNOWN;
}

static struct value compute(struct machine *machine, struct state *state, const struct insn *insn)
{
	struct terms *terms = &machine->terms;
	struct value from, to;

	if (insn->op == OP_ADDRESS)
		return machine_address(machine, state, &insn->from);
	from = machine_read(machine, state, &insn->from);
	if (insn->op == OP_MOVE)
		return from;
	if (insn->op == OP_MOVE_SIGNED)
		return value_signed(terms, from, insn->from.size);
	if (insn->op == OP_MULTIPLY)
		return multiply(machine, state, insn, from);
	to = machine_read(machine, state, insn_left(insn));
	if (insn->op == OP_OR)
		return value_make(terms, (struct term){ .a = to, .b = from, .kind = KIND_OR });
	return value_add(terms, to, from, insn->op == OP_ADD ? 1 : -1);
}

static void execute(struct machine *machine, struct state *state, const struct insn *insn)
{
	struct value *places = state->places, value;

	switch (insn->op) {
	case OP_MOVE:
	case OP_MOVE_SIGNED:
	case OP_ADDRESS:
	case OP_ADD:
	case OP_SUBTRACT:
	case OP_MULTIPLY:
	case OP_OR:
		value = compute(machine, state, insn);
		if (insn->pair.kind != OPERAND_NONE) {
			struct insn second = insn_second_move(insn);

			write_result(machine, state, &second, compute(machine, state, &second));
		}
		write_result(machine, state, insn, value);
		break;
	case OP_COMPARE:
		value = compute(machine, state, insn);
		places[PLACE_FLAGS] = value_low(&machine->terms, value, insn->to.size);
		break;
	case OP_PUSH:
		value = machine_read(machine, state, &insn->from);
		places[REG_STACK] = value_offset(places[REG_STACK], -WORD_BYTES);
		store(machine, state, places[REG_STACK], WORD_BYTES, value);
		break;
	case OP_POP:
		write_result(machine, state, insn, pop(machine, state));
		break;
	case OP_LEAVE:
		places[REG_STACK] = places[REG_FRAME];
		places[REG_FRAME] = or_name(machine, pop(machine, state), REG_FRAME);
		break;
	case OP_EXCHANGE:
		clobber(machine, state, insn->clobbers);
		write_register(
			machine, state, &insn->from,
			value_low(&machine->terms, places[insn->from.base], sizeof(spinlock_word)));
		break;
	case OP_CALL:
		call(machine, state, insn);
		break;
	default:
		if (insn->to.kind == OPERAND_MEMORY)
			write_result(machine, state, insn, VALUE_UNKNOWN);
		if (insn->writes_block)
			forget_escaped(machine, state);
		clobber(machine, state, insn->clobbers);
		break;
	}
}

void machine_step(struct machine *machine, struct state *state, const struct insn *insn,
		  int32_t serial)
{
	int base = insn->to.kind == OPERAND_MEMORY ? insn->to.base : insn->from.base;
	struct value before = insn->writeback ? state->places[base] : VALUE_UNKNOWN;

	machine->serial = serial;
	if (!insn->keeps_flags)
		state->places[PLACE_FLAGS] = VALUE_UNKNOWN;
	execute(machine, state, insn);
	if (insn->writeback)
		state->places[base] = or_name(machine, value_offset(before, insn->writeback), base);
}

struct value machine_tested(struct machine *machine, struct state *state, const struct insn *insn)
{
	return insn->op == OP_BRANCH && insn->left.kind != OPERAND_NONE
		       ? machine_read(machine, state, &insn->left)
		       : state->places[PLACE_FLAGS];
}

const struct operand *insn_memory_read(const struct insn *insn)
{
	if (insn->from.kind == OPERAND_MEMORY && insn->op != OP_ADDRESS)
		return &insn->from;
	if (insn->to.kind == OPERAND_MEMORY && insn->op != OP_MOVE)
		return &insn->to;
	return NULL;
}
