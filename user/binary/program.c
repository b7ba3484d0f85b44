// SPDX-License-Identifier: MIT
/* Decodes ranges of a file and recognises the functions that they call. */
#include "binary/program.h"

#include <dwarf.h>
#include <string.h>

#include "base/array.h"
#include "base/util.h"

/* A unit is about one step of the dataflow. A server needs a twentieth of this. */
#define WORK_BUDGET 40000000
#define DECODE_WORK 16
#define SYMBOLS_PER_UNIT 16

#define MAX_PART_BYTES 1024
#define MAX_RANGE_BYTES (256 * 1024)

/* A larger callee is taken to return, and to use every register that the ABI lets it. */
#define MAX_INSPECTED_BYTES 400

static const struct {
	const char *name;
	enum routine routine;
} known[] = {
	{ "s_lock", ROUTINE_S_LOCK },
	{ "perform_spin_delay", ROUTINE_SPIN_DELAY },
	{ "PGSemaphoreLock", ROUTINE_SEMAPHORE },
	{ "sem_wait", ROUTINE_SEM_WAIT },
	{ "pg_usleep", ROUTINE_SLEEP },
	{ "nanosleep", ROUTINE_SLEEP },
	{ "select", ROUTINE_SLEEP },
	{ "errstart", ROUTINE_REPORT_START },
	{ "errstart_cold", ROUTINE_ERROR_START },
	{ "errfinish", ROUTINE_REPORT_FINISH },
	{ "ExceptionalCondition", ROUTINE_NO_RETURN },
	{ "pg_re_throw", ROUTINE_NO_RETURN },
	{ "proc_exit", ROUTINE_NO_RETURN },
	{ "__stack_chk_fail", ROUTINE_NO_RETURN },
	{ "abort", ROUTINE_NO_RETURN },
	{ "exit", ROUTINE_NO_RETURN },
	{ "_exit", ROUTINE_NO_RETURN },
};

_Static_assert(ARRAY_SIZE(known) <= PROGRAM_MAX_ROUTINES, "no room for every routine");

/* Decodes a small function, with its callees named. The caller frees the result. */
static struct insn *small_function_decode(struct program *program, uint64_t address, size_t *count)
{
	struct insn *insns = NULL;
	struct symbol range;

	*count = 0;
	if (!address || !image_function_at(program->image, address, &range) ||
	    range.address != address || range.size > MAX_PART_BYTES ||
	    !program_decode(program, range, &insns, count))
		*count = 0;
	for (size_t i = 0; i < *count; i++)
		if (insns[i].op == OP_CALL)
			program_name_callee(program, &insns[i]);
	return insns;
}

static bool is_unknown_call(const struct insn *insn)
{
	return insn->op == OP_CALL && insn->routine == ROUTINE_OTHER && insn->target;
}

static bool writes_outside_frame(const struct insn *insn)
{
	return insn->to.kind == OPERAND_MEMORY && insn->to.base != REG_STACK &&
	       insn->to.base != REG_FRAME;
}

/* With `only`, it must also change nothing, which tells pg_usleep from the loop's part. */
static bool calls_sleep(struct program *program, uint64_t function, bool only)
{
	size_t count;
	struct insn *insns = small_function_decode(program, function, &count);
	bool sleeps = false, writes = false;

	for (size_t i = 0; i < count; i++) {
		sleeps |= insns[i].op == OP_CALL && insns[i].routine == ROUTINE_SLEEP;
		writes |= writes_outside_frame(&insns[i]);
	}
	free(insns);
	return sleeps && !(only && writes);
}

static uint64_t sleeping_callee(struct program *program, uint64_t function)
{
	size_t count;
	struct insn *insns = small_function_decode(program, function, &count);
	uint64_t found = 0;

	for (size_t i = 0; i < count && !found; i++)
		if (is_unknown_call(&insns[i]) && calls_sleep(program, insns[i].target, true))
			found = insns[i].target;
	free(insns);
	return found;
}

/*
 * Link-time optimisation inlines the start of a function and calls the rest, which has no name in a
 * stripped file. The parts that matter are known by this: s_lock calls nothing else that sleeps.
 */
static void find_parts(struct program *program)
{
	struct symbol s_lock = { 0 }, delay = { 0 };
	struct insn *insns;
	size_t count;

	image_export(program->image, "s_lock", &s_lock);
	image_export(program->image, "perform_spin_delay", &delay);
	program->sleep_part = sleeping_callee(program, delay.address);
	insns = small_function_decode(program, s_lock.address, &count);
	for (size_t i = 0; i < count && !program->delay_part; i++) {
		uint64_t inner;

		if (!is_unknown_call(&insns[i]))
			continue;
		inner = sleeping_callee(program, insns[i].target);
		if (inner)
			program->sleep_part = inner;
		if (inner || calls_sleep(program, insns[i].target, false))
			program->delay_part = insns[i].target;
	}
	free(insns);
	memset(program->callees, 0, sizeof(program->callees));
}

struct program *program_open(const struct image *image)
{
	struct program *program = calloc(1, sizeof(*program));
	struct symbol symbol;

	if (!program)
		return NULL;
	program->image = image;
	program->budget = WORK_BUDGET;
	program->decoder = decoder_open();
	if (!program->decoder) {
		free(program);
		return NULL;
	}
	program->unwind = image_rules(image);
	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (image_export(image, known[i].name, &symbol))
			program->routines[i] = symbol.address;
	}
	find_parts(program);
	return program;
}

void program_close(struct program *program)
{
	if (!program)
		return;
	decoder_close(program->decoder);
	free(program);
}

bool program_insn(struct program *program, uint64_t address, struct insn *insn)
{
	size_t size;
	const uint8_t *bytes = image_bytes(program->image, address, &size);

	return bytes && insn_decode(program->decoder, bytes, size, address, insn);
}

/*
 * To avoid an erratum of the Cortex-A53, a linker may move one instruction out of its function, and
 * jump there and back. The jump then stands for that instruction.
 */
static void veneer_follow(struct program *program, struct symbol range, struct insn *jump)
{
	struct insn moved, back;
	struct symbol function;

	if (jump->op != OP_JUMP || !jump->target || jump->target - range.address < range.size ||
	    image_function_at(program->image, jump->target, &function) ||
	    !program_insn(program, jump->target, &moved) || moved.target ||
	    !program_insn(program, moved.address + moved.size, &back) || back.op != OP_JUMP ||
	    back.target != jump->address + jump->size)
		return;
	moved.address = jump->address;
	moved.size = jump->size;
	moved.can_probe = moved.emulated = false;
	*jump = moved;
}

bool program_decode(struct program *program, struct symbol range, struct insn **insns,
		    size_t *count)
{
	uint8_t *bytes = range.size && range.size <= MAX_RANGE_BYTES ? malloc(range.size) : NULL;
	bool good = bytes && image_read(program->image, range.address, bytes, range.size);
	struct insn insn = { 0 };

	for (size_t at = 0; good && at < range.size; at += insn.size) {
		good = program_spend(program, DECODE_WORK) &&
		       insn_decode(program->decoder, bytes + at, range.size - at,
				   range.address + at, &insn);
		if (good)
			veneer_follow(program, range, &insn);
		good = good && array_append(*insns, *count, insn);
	}
	free(bytes);
	return good;
}

bool program_insn_around(struct program *program, uint64_t address, struct insn *insn)
{
	struct symbol function;

	if (!image_function_at(program->image, address, &function))
		return false;
	for (uint64_t at = function.address; at <= address; at += insn->size)
		if (!program_spend(program, DECODE_WORK) || !program_insn(program, at, insn))
			return false;
	if (insn->op == OP_CALL || insn->op == OP_JUMP)
		program_name_callee(program, insn);
	return true;
}

uint64_t program_slot(const struct program *program, const struct insn *insn)
{
	size_t length;

	if (insn->target)
		return stub_slot(program->image, insn->target, &length);
	return insn->from.kind == OPERAND_MEMORY && insn->from.in_image ? insn->from.number : 0;
}

bool program_import(const struct program *program, uint64_t slot, struct frame_import *import)
{
	const char *name = image_import_at(program->image, slot);

	*import = (struct frame_import){ .got_slot = name ? slot : 0 };
	if (name)
		memcpy(import->name, name, strnlen(name, sizeof(import->name) - 1));
	return name;
}

/* Whether an instruction could be part of tas(), beside its exchange. */
static bool only_moves(const struct insn *insn)
{
	return insn->op == OP_MOVE || insn->op == OP_PUSH || insn->op == OP_POP ||
	       insn->op == OP_NOP || insn->op == OP_LEAVE || insn->op == OP_RETURN ||
	       insn->to.base == REG_STACK;
}

/*
 * On arm64 a compiler calls a helper for each atomic operation, which chooses between the
 * instructions of newer and of older processors. It accesses one word, through an argument.
 */
static uint8_t word_register_of(const struct insn *insns, size_t count, register_set clobbers)
{
	uint8_t found = REG_NONE;

	for (const struct insn *insn = insns; insn < insns + count; insn++) {
		const struct operand *to = &insn->to;

		if (to->kind != OPERAND_MEMORY)
			continue;
		if (insn->op == OP_MOVE || to->number || to->base == REG_NONE ||
		    to->index != REG_NONE || ((clobbers | REGS_PRESERVED) & REG_BIT(to->base)) ||
		    (found != REG_NONE && found != to->base))
			return REG_NONE;
		found = to->base;
	}
	return found;
}

/* Whether an exchange's outcome is what its function returns, with nothing done in between. */
static bool is_returned(const struct insn *exchange, const struct insn *end)
{
	const struct insn *next = exchange + 1;

	while (next < end && next->op == OP_NOP)
		next++;
	return exchange->from.base == REG_RESULT && next < end && next->op == OP_RETURN;
}

static void summarise(const struct insn *insns, size_t count, struct symbol range,
		      struct callee *callee)
{
	size_t exchanges = 0, returned = 0, others = 0;

	callee->returns = false;
	callee->clobbers = REGS_LINK;
	for (const struct insn *insn = insns; insn < insns + count; insn++) {
		bool leaves = (insn->op == OP_JUMP || insn->op == OP_BRANCH) &&
			      insn->target - range.address >= range.size;

		callee->returns |= leaves || insn->op == OP_RETURN;
		callee->clobbers |= leaves ? REGS_ALL : insn->clobbers;
		if (insn->op == OP_EXCHANGE && !insn->to.number) {
			exchanges++;
			returned += is_returned(insn, insns + count);
		} else if (!only_moves(insn)) {
			others++;
		}
	}
	callee->word_register = word_register_of(insns, count, callee->clobbers);
	if (callee->word_register != REG_NONE)
		callee->is_exchange = exchanges && returned == exchanges;
	if (!callee->is_exchange && exchanges == 1 && !others) {
		callee->is_exchange = true;
		callee->word_register = REG_ARG0;
	}
}

static struct callee callee_unknown(uint64_t address)
{
	return (struct callee){
		.address = address, .word_register = REG_NONE, .clobbers = REGS_ALL, .returns = true
	};
}

static void callee_apply(const struct callee *callee, struct insn *insn)
{
	struct operand word = { .kind = OPERAND_MEMORY,
				.size = sizeof(spinlock_word),
				.base = callee->word_register,
				.index = REG_NONE };

	insn->routine = callee->routine;
	insn->clobbers &= callee->clobbers;
	if (insn->op != OP_CALL || callee->word_register == REG_NONE)
		return;
	if (callee->is_exchange) {
		insn->op = OP_EXCHANGE;
		insn->to = word;
		insn->from =
			(struct operand){ .kind = OPERAND_REGISTER, .size = 4, .base = REG_RESULT };
	} else {
		insn->left = word;
	}
}

enum depth {
	DEPTH_LEAF, /* a function that calls others is not worth decoding yet */
	DEPTH_TAS,  /* unless it could be tas(), which may call a helper */
	DEPTH_ANY,
};

static void inspect(struct program *program, struct callee *callee, enum depth depth)
{
	uint8_t bytes[MAX_INSPECTED_BYTES];
	struct insn *insns = NULL;
	struct symbol range;
	size_t count = 0;

	callee->inspected = true;
	if (!image_function_at(program->image, callee->address, &range) ||
	    range.address != callee->address || range.size > sizeof(bytes) ||
	    !image_read(program->image, range.address, bytes, range.size))
		return;
	if (depth != DEPTH_ANY && bytes_may_call(bytes, range.size) &&
	    (depth == DEPTH_LEAF || !bytes_may_exchange(bytes, range.size))) {
		callee->inspected = false;
	} else if (program_decode(program, range, &insns, &count)) {
		for (size_t i = 0; depth == DEPTH_TAS && i < count; i++) {
			struct callee helper = callee_unknown(insns[i].target);

			if (insns[i].op == OP_CALL && insns[i].target)
				inspect(program, &helper, DEPTH_LEAF);
			if (helper.is_exchange)
				callee_apply(&helper, &insns[i]);
		}
		summarise(insns, count, range, callee);
	}
	free(insns);
}

static struct callee *callee_find(struct program *program, uint64_t address, bool is_slot)
{
	struct callee *callee = &program->callees[(address ^ address >> 4) % PROGRAM_CALLEES];
	const char *import;
	size_t length;
	uint64_t slot;

	if (callee->address == address)
		return callee;
	*callee = callee_unknown(address);
	program_spend(program, 4 * DECODE_WORK);
	slot = is_slot ? address : stub_slot(program->image, address, &length);
	import = slot ? image_import_at(program->image, slot) : NULL;
	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (import ? !strcmp(import, known[i].name) : program->routines[i] == address)
			callee->routine = known[i].routine;
	}
	if (address == program->sleep_part)
		callee->routine = ROUTINE_SLEEP;
	if (address == program->delay_part)
		callee->routine = ROUTINE_SPIN_DELAY;
	callee->inspected = slot;
	if (!slot)
		inspect(program, callee, DEPTH_TAS);
	return callee;
}

void program_name_callee(struct program *program, struct insn *insn)
{
	uint64_t address = insn->target ? insn->target : program_slot(program, insn);

	if (address)
		callee_apply(callee_find(program, address, !insn->target), insn);
}

bool program_may_return(struct program *program, uint64_t address)
{
	struct callee *callee = callee_find(program, address, false);
	struct callee closer = *callee;

	/* Only `returns` is kept, so that no answer depends on the order of the questions. */
	if (!callee->inspected)
		inspect(program, &closer, DEPTH_ANY);
	callee->inspected = true;
	callee->returns = closer.returns;
	return callee->returns;
}

bool program_exports(struct program *program, uint64_t address)
{
	return program_spend(program,
			     (int64_t)image_export_count(program->image) / SYMBOLS_PER_UNIT) &&
	       image_export_at(program->image, address);
}

bool program_has_frame(struct program *program, uint64_t address)
{
	Dwarf_Frame *frame;
	bool has_frame;
	Dwarf_Op *ops;
	size_t count;

	program_spend(program, 4 * DECODE_WORK);
	if (!program->unwind || dwarf_cfi_addrframe(program->unwind, address, &frame))
		return false;
	has_frame = !dwarf_frame_cfa(frame, &ops, &count) && count == 1 &&
		    ops->atom == DW_OP_bregx &&
		    (ops->number != REG_STACK || ops->number2 != CALL_PUSH_BYTES);
	free(frame);
	return has_frame;
}
