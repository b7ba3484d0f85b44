// SPDX-License-Identifier: MIT
/*
 * Finds static variables by running small exported functions on the symbolic machine and noting
 * what they read. Every 32-bit global reads as 1, so that each table seems to have one element.
 */
#include "binary/statics.h"

#include "binary/machine.h"
#include "binary/program.h"

#define MAX_STEPS 200
#define MAX_INTS 8
#define PINNED_BUFFER_BYTES 16
#define MAX_TRANCHES 1024
#define WAIT_CLASS_LWLOCK 0x01000000

/* The first reads of each kind outside the stack; 0 if there was none. */
struct reads {
	uint64_t global_int;
	uint64_t global_word;
	uint64_t ints[MAX_INTS]; /* the first and those after it */
	size_t int_count;
};

struct run {
	struct program *program;
	struct machine machine;
	struct state state;
	struct comparison {
		struct value left, right;
		unsigned int width;
	} compared; /* what the flags stand for */
};

static void note_read(struct run *run, const struct insn *insn, struct reads *reads)
{
	const struct operand *operand = insn_memory_read(insn);
	struct value address;

	if (!operand || insn->op == OP_CALL || insn->op == OP_JUMP)
		return;
	address = machine_address(&run->machine, &run->state, operand);
	if (address.term != run->machine.bias)
		return;
	if (operand->size == sizeof(int32_t) && !reads->global_int)
		reads->global_int = address.offset;
	if (operand->size == sizeof(int32_t) && reads->int_count < MAX_INTS)
		reads->ints[reads->int_count++] = address.offset;
	if (operand->size == WORD_BYTES && !reads->global_word)
		reads->global_word = address.offset;
}

/* 1 if a branch is taken, 0 if not, -1 if that is not known. */
static int decide(struct run *run, const struct insn *branch)
{
	struct terms *terms = &run->machine.terms;
	struct comparison compared = run->compared;
	enum condition condition = branch->condition;
	int64_t left, right;
	bool holds;

	if (branch->left.kind != OPERAND_NONE)
		compared = (struct comparison){ machine_tested(&run->machine, &run->state, branch),
						value_number(0), branch->left.size };
	if (compared.left.term != TERM_ZERO || compared.right.term != TERM_ZERO)
		return -1;
	left = value_signed(terms, compared.left, compared.width).offset;
	right = value_signed(terms, compared.right, compared.width).offset;
	switch (condition & ~1) {
	case IF_EQUAL:
		holds = left == right;
		break;
	case IF_BELOW:
		holds = (uint64_t)left < (uint64_t)right;
		break;
	case IF_ABOVE:
		holds = (uint64_t)left > (uint64_t)right;
		break;
	case IF_LESS:
		holds = left < right;
		break;
	case IF_GREATER:
		holds = left > right;
		break;
	case IF_NEGATIVE:
		holds = left - right < 0;
		break;
	default:
		return -1;
	}
	return holds ^ (condition & 1);
}

/* Follows one path, into callees too, up to the first return or undecided branch. */
static void follow(struct run *run, uint64_t address, struct reads *reads)
{
	struct insn insn;

	for (int step = 0; step < MAX_STEPS && program_insn(run->program, address, &insn); step++) {
		int taken = insn.op == OP_BRANCH ? decide(run, &insn) : insn.target != 0;

		note_read(run, &insn, reads);
		if (taken < 0 || insn.op == OP_RETURN || insn.op == OP_TRAP ||
		    ((insn.op == OP_CALL || insn.op == OP_JUMP) && !taken))
			return;
		if (insn.op == OP_COMPARE || (insn.op == OP_SUBTRACT && !insn.keeps_flags))
			run->compared = (struct comparison){
				machine_read(&run->machine, &run->state, insn_left(&insn)),
				machine_read(&run->machine, &run->state, &insn.from), insn.to.size
			};
		else if (!insn.keeps_flags)
			run->compared.left = VALUE_UNKNOWN;
		if (insn.op == OP_CALL)
			insn.op = CALL_PUSH_BYTES ? OP_PUSH : OP_NOP;
		machine_step(&run->machine, &run->state, &insn, step);
		address = taken ? insn.target : insn.address + insn.size;
	}
}

static struct reads observe(struct program *program, uint64_t function, int32_t first,
			    int32_t second, int32_t global_int)
{
	struct run run = { .program = program };
	struct reads reads = { 0 };

	if (machine_init(&run.machine, program->image, &run.state) && function) {
		run.machine.global_int = value_number(global_int);
		run.state.places[REG_ARG0] = value_number(first);
		run.state.places[REG_ARG1] = value_number(second);
		follow(&run, function, &reads);
	}
	machine_free(&run.machine);
	return reads;
}

static struct symbol exported(const struct program *program, const char *name)
{
	struct symbol symbol = { 0 };

	image_export(program->image, name, &symbol);
	return symbol;
}

static struct reads observe_named(struct program *program, const char *name)
{
	return observe(program, exported(program, name).address, 0, 0, 1);
}

static void find_tranches(struct program *program, struct statics *statics)
{
	struct symbol individual = exported(program, "IndividualLWLockNames");
	uint64_t function = exported(program, "GetLWLockIdentifier").address;
	uint32_t first = individual.size / WORD_BYTES;
	uint64_t builtin = 0;

	statics->individual_lwlock_names = individual.address;
	for (uint32_t id = first; id < MAX_TRANCHES; id++) {
		struct reads reads = observe(program, function, WAIT_CLASS_LWLOCK, (int32_t)id, 1);

		if (id == first)
			builtin = reads.global_word;
		if (reads.global_int && reads.global_word && id > first) {
			statics->builtin_tranche_names = builtin;
			statics->first_builtin_tranche = first;
			statics->first_user_tranche = id;
			statics->tranche_names = reads.global_word;
			statics->tranche_names_allocated = reads.global_int;
		}
		if (!builtin || reads.global_word != builtin + (id - first) * WORD_BYTES ||
		    reads.global_int)
			return;
	}
}

/* A static variable says which element of the array was used last, and that one is read first. */
static uint64_t find_pinned_buffers(struct program *program)
{
	uint64_t function = exported(program, "BufferIsLockedByMe").address;
	struct reads one = observe(program, function, 1, 0, 1);
	struct reads two = observe(program, function, 1, 0, 2);

	for (size_t i = 0; i < one.int_count && i < two.int_count; i++)
		if (two.ints[i] - one.ints[i] == PINNED_BUFFER_BYTES)
			return one.ints[i] - PINNED_BUFFER_BYTES;
	return 0;
}

void statics_find(const struct image *image, struct statics *statics)
{
	struct program *program = program_open(image);
	struct reads held;

	*statics = (struct statics){ 0 };
	if (!program)
		return;
	find_tranches(program, statics);
	held = observe_named(program, "LWLockHeldByMe");
	if (held.global_int && held.global_word) {
		statics->num_held_lwlocks = held.global_int;
		statics->held_lwlocks = held.global_word;
	}
	statics->spins_per_delay = observe_named(program, "update_spins_per_delay").global_int;
	statics->next_local_transaction_id =
		observe_named(program, "GetNextLocalTransactionId").global_int;
	statics->shared_buffer_table = observe_named(program, "BufTableHashCode").global_word;
	statics->pinned_buffers = find_pinned_buffers(program);
	program_close(program);
}
