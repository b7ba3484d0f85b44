// SPDX-License-Identifier: MIT
/* Follows the arm64 instructions that compilers make of a switch, with every value known. */
#include "binary/evaluate.h"

#include <stdlib.h>

#include "binary/arch/aarch64/encoding.h"
#include "binary/insn.h"
#include "binary/paper_stack.h"

#define MOST_STEPS 400

enum flag {
	FLAG_OVERFLOW = 1,
	FLAG_CARRY = 2,
	FLAG_ZERO = 4,
	FLAG_NEGATIVE = 8,
};

struct evaluator {
	struct paper_stack stack;
	uint64_t registers[REG_COUNT], next;
	unsigned int flags;
};

struct evaluator *evaluator_open(evaluator_read_fn *read, void *context)
{
	struct evaluator *evaluator = calloc(1, sizeof(*evaluator));

	if (evaluator)
		evaluator->stack = (struct paper_stack){ .read = read, .context = context };
	return evaluator;
}

void evaluator_close(struct evaluator *evaluator)
{
	free(evaluator);
}

static uint64_t extended(uint64_t value, unsigned int bits, bool is_signed)
{
	value &= low_bits(bits);
	return is_signed && value >> (bits - 1) ? value | ~low_bits(bits) : value;
}

static uint64_t address_of(const struct evaluator *paper, const struct operand *memory)
{
	uint64_t address = memory->number;

	if (memory->base != REG_NONE)
		address += paper->registers[memory->base];
	if (memory->index != REG_NONE)
		address += memory->scale * extended(paper->registers[memory->index],
						    8 * memory->index_size, memory->is_signed);
	return address;
}

/* `absent` stands for an operand that the instruction does not have. */
static uint64_t operand_get(struct evaluator *paper, const struct operand *operand, uint64_t absent)
{
	switch (operand->kind) {
	case OPERAND_NUMBER:
		return operand->number;
	case OPERAND_REGISTER:
		return extended(paper->registers[operand->base], 8 * operand->size,
				operand->is_signed);
	case OPERAND_MEMORY:
		return paper_load(&paper->stack, address_of(paper, operand), operand->size);
	default:
		return absent;
	}
}

static void operand_set(struct evaluator *paper, const struct operand *operand, uint64_t value)
{
	if (operand->kind == OPERAND_MEMORY)
		paper_store(&paper->stack, address_of(paper, operand), value, operand->size);
	else if (operand->kind == OPERAND_REGISTER)
		paper->registers[operand->base] = value & low_bits(8 * operand->size);
}

static uint64_t register_get(const struct evaluator *paper, unsigned int number)
{
	return number == ZERO_OR_SP ? 0 : paper->registers[number];
}

static bool condition_holds(const struct evaluator *paper, unsigned int code)
{
	bool zero = paper->flags & FLAG_ZERO, carry = paper->flags & FLAG_CARRY;
	bool negative = paper->flags & FLAG_NEGATIVE, overflow = paper->flags & FLAG_OVERFLOW;
	const bool holds[] = { zero,
			       carry,
			       negative,
			       overflow,
			       carry && !zero,
			       negative == overflow,
			       negative == overflow && !zero };

	return code >= 14 || holds[code / 2] != code % 2;
}

static unsigned int flags_of(uint64_t result, unsigned int bits)
{
	return (result >> (bits - 1) & 1) * FLAG_NEGATIVE | !(result & low_bits(bits)) * FLAG_ZERO;
}

/* The flags of left + right, or of left - right. */
static unsigned int flags_of_sum(uint64_t left, uint64_t right, bool subtracts, unsigned int bits)
{
	uint64_t added = subtracts ? ~right : right, sum = left + added + subtracts;
	uint64_t carries = (left & added) | ((left | added) & ~sum);

	return flags_of(sum, bits) | (carries >> (bits - 1) & 1) * FLAG_CARRY |
	       (((left ^ sum) & (added ^ sum)) >> (bits - 1) & 1) * FLAG_OVERFLOW;
}

/* `kind` is 0 for lsl, 1 for lsr, 2 for asr and 3 for ror. */
static uint64_t shifted(uint64_t value, unsigned int kind, uint64_t count, unsigned int bits)
{
	count %= bits;
	value &= low_bits(bits);
	if (!kind)
		return value << count;
	if (kind == 3)
		return value >> count | value << (bits - count) % bits;
	return extended(value >> count, bits - count, kind == 2);
}

/* The second source of a logical instruction, or of a sum that does not extend it. */
static uint64_t shifted_source(const struct evaluator *paper, uint32_t word)
{
	return shifted(register_get(paper, RM(word)), field(word, 22, 2), field(word, 10, 6),
		       8 * RESULT_BYTES(word));
}

static uint64_t logic_compute(struct evaluator *paper, uint32_t word, uint64_t right)
{
	uint64_t left = register_get(paper, RN(word));
	const uint64_t results[] = { left & right, left | right, left ^ right, left & right };

	if (field(word, 29, 2) == 3)
		paper->flags = flags_of(left & right, 8 * RESULT_BYTES(word));
	return results[field(word, 29, 2)];
}

/* sbfm and ubfm, which are also the shifts by a constant. */
static uint64_t bitfield_compute(const struct evaluator *paper, uint32_t word)
{
	unsigned int bits = 8 * RESULT_BYTES(word), rotation = field(word, 16, 6) % bits;
	unsigned int width = field(word, 10, 6) + 1;
	uint64_t value = register_get(paper, RN(word));

	if (width > rotation)
		return extended(value >> rotation, width - rotation, !bit(word, 30));
	return extended(value, width, !bit(word, 30)) << (bits - rotation);
}

/* csel, csinc, csinv and csneg */
static uint64_t choice_compute(const struct evaluator *paper, uint32_t word)
{
	uint64_t other = register_get(paper, RM(word));

	if (condition_holds(paper, field(word, 12, 4)))
		return register_get(paper, RN(word));
	return (bit(word, 30) ? ~other : other) + bit(word, 10);
}

/* ccmp and ccmn */
static unsigned int conditional_flags(const struct evaluator *paper, uint32_t word)
{
	if (!condition_holds(paper, field(word, 12, 4)))
		return field(word, 0, 4);
	return flags_of_sum(register_get(paper, RN(word)),
			    bit(word, 11) ? RM(word) : register_get(paper, RM(word)), bit(word, 30),
			    8 * RESULT_BYTES(word));
}

/* What the decoder leaves as OP_OTHER, since the other analyses have no use for it. */
static uint64_t other_compute(struct evaluator *paper, uint32_t word)
{
	unsigned int bits = 8 * RESULT_BYTES(word), place = 16 * field(word, 21, 2);

	if ((word & 0x1f800000) == 0x12000000)
		return logic_compute(paper, word, logical_constant(word));
	if ((word & 0x1f000000) == 0x0a000000)
		return logic_compute(paper, word,
				     shifted_source(paper, word) ^ -(uint64_t)bit(word, 21));
	if ((word & 0x7f800000) == 0x72800000) /* movk */
		return (register_get(paper, RD(word)) & ~(0xffffULL << place)) |
		       (uint64_t)field(word, 5, 16) << place;
	if ((word & 0x3f800000) == 0x13000000)
		return bitfield_compute(paper, word);
	if ((word & 0x7fe0f000) == 0x1ac02000) /* a shift by a register */
		return shifted(register_get(paper, RN(word)), field(word, 10, 2),
			       register_get(paper, RM(word)), bits);
	if ((word & 0x7fa00000) == 0x13800000 && RN(word) == RM(word)) /* ror by a constant */
		return shifted(register_get(paper, RN(word)), 3, field(word, 10, 6), bits);
	if ((word & 0x3fe00800) == 0x1a800000)
		return choice_compute(paper, word);
	if ((word & 0x3fe00410) == 0x3a400000)
		paper->flags = conditional_flags(paper, word);
	else
		paper->stack.failed = true;
	return 0;
}

static uint64_t compute(struct evaluator *paper, uint32_t word, const struct insn *insn)
{
	const struct operand *first = insn->op == OP_COMPARE ? &insn->to : &insn->left;
	uint64_t left = operand_get(paper, first, 0), right;

	if (insn->op == OP_ADDRESS)
		return address_of(paper, &insn->from);
	right = operand_get(paper, &insn->from, 0);
	switch (insn->op) {
	case OP_MOVE:
		return insn->keeps_flags ? right : other_compute(paper, word);
	case OP_MOVE_SIGNED:
		return extended(right, 8 * insn->from.size, true);
	case OP_MULTIPLY:
		paper->stack.failed |= !insn->keeps_flags;
		return left + right * insn->factor * operand_get(paper, &insn->times, 1);
	case OP_ADD:
	case OP_SUBTRACT:
	case OP_COMPARE:
		if (!insn->keeps_flags)
			paper->flags =
				flags_of_sum(left, right, insn->op != OP_ADD, 8 * insn->to.size);
		return insn->op == OP_ADD ? left + right : left - right;
	default:
		return other_compute(paper, word);
	}
}

static bool branch_is_taken(struct evaluator *paper, uint32_t word, const struct insn *insn)
{
	uint64_t tested = operand_get(paper, &insn->left, 0);

	if (insn->left.kind == OPERAND_NONE)
		return condition_holds(paper, field(word, 0, 4));
	if (bit(word, 25))
		tested &= 1ULL << (32 * bit(word, 31) + field(word, 19, 5));
	return (tested != 0) == bit(word, 24);
}

static void step_data(struct evaluator *paper, uint32_t word, const struct insn *insn)
{
	struct insn second = insn_second_move(insn);
	uint64_t result = compute(paper, word, insn);

	if (insn->pair.kind != OPERAND_NONE)
		operand_set(paper, &second.to, compute(paper, word, &second));
	if (insn->op != OP_COMPARE)
		operand_set(paper, &insn->to, result);
	if (insn->writeback)
		paper->registers[RN(word)] += insn->writeback;
}

static void step(struct evaluator *paper, uint32_t word, const struct insn *insn)
{
	uint64_t target;

	paper->next += INSN_BYTES;
	switch (insn->op) {
	case OP_NOP:
		break;
	case OP_BRANCH:
		if (branch_is_taken(paper, word, insn))
			paper->next = insn->target;
		break;
	case OP_CALL:
	case OP_JUMP:
	case OP_RETURN:
		target = operand_get(paper, &insn->from, insn->target);
		if (insn->op == OP_CALL)
			paper->registers[REG_LINK] = paper->next;
		paper->next = target;
		break;
	default:
		step_data(paper, word, insn);
	}
}

bool evaluator_call(struct evaluator *paper, uint64_t function, uint64_t argument, uint64_t *result)
{
	memset(paper->registers, 0, sizeof(paper->registers));
	paper->registers[REG_ARG0] = argument;
	paper->registers[REG_STACK] = paper_stack_reset(&paper->stack);
	paper->registers[REG_LINK] = PAPER_CALLER;
	paper->flags = 0;
	paper->next = function;
	for (int i = 0; i < MOST_STEPS && !paper->stack.failed; i++) {
		uint32_t word;
		struct insn insn;

		if (paper->next == PAPER_CALLER) {
			*result = paper->registers[REG_RESULT];
			return true;
		}
		word = paper_load(&paper->stack, paper->next, sizeof(word));
		if (!insn_decode(NULL, (const uint8_t *)&word, sizeof(word), paper->next, &insn))
			return false;
		step(paper, word, &insn);
	}
	return false;
}
