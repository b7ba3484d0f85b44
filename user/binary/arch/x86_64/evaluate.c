// SPDX-License-Identifier: MIT
/* Follows the x86-64 instructions that compilers make of a switch, with every value known. */
#include "binary/evaluate.h"

#include <capstone/capstone.h>
#include <stdlib.h>

#include "binary/arch/x86_64/registers.h"
#include "binary/paper_stack.h"

#define MOST_STEPS 400
#define LONGEST_INSN 15

struct evaluator {
	csh handle;
	cs_insn *insn;

	struct paper {
		uint64_t registers[R15 + 1], next;
		bool zero, sign, carry, overflow;
		struct paper_stack stack;
	} paper;
};

struct evaluator *evaluator_open(evaluator_read_fn *read, void *context)
{
	struct evaluator *evaluator = calloc(1, sizeof(*evaluator));

	if (!evaluator || cs_open(CS_ARCH_X86, CS_MODE_64, &evaluator->handle) != CS_ERR_OK) {
		free(evaluator);
		return NULL;
	}
	cs_option(evaluator->handle, CS_OPT_DETAIL, CS_OPT_ON);
	evaluator->insn = cs_malloc(evaluator->handle);
	evaluator->paper.stack = (struct paper_stack){ .read = read, .context = context };
	if (evaluator->insn)
		return evaluator;
	evaluator_close(evaluator);
	return NULL;
}

void evaluator_close(struct evaluator *evaluator)
{
	if (!evaluator)
		return;
	if (evaluator->insn)
		cs_free(evaluator->insn, 1);
	cs_close(&evaluator->handle);
	free(evaluator);
}

static uint64_t truncated(uint64_t value, unsigned int size)
{
	return size < sizeof(value) ? value & ((1ULL << 8 * size) - 1) : value;
}

static bool is_negative(uint64_t value, unsigned int size)
{
	return value >> (8 * size - 1) & 1;
}

static uint64_t sign_extended(uint64_t value, unsigned int size)
{
	return is_negative(value, size) ? value | ~truncated(UINT64_MAX, size) : value;
}

static uint64_t *register_at(struct paper *paper, unsigned int name)
{
	if (register_of(name) != REG_NONE && !register_is_high_byte(name))
		return &paper->registers[register_of(name)];
	paper->stack.failed |= name != X86_REG_RIP;
	return &paper->next;
}

static uint64_t address_of(struct paper *paper, const x86_op_mem *memory)
{
	uint64_t address = memory->disp;

	if (memory->base)
		address += *register_at(paper, memory->base);
	if (memory->index)
		address += *register_at(paper, memory->index) * memory->scale;
	return address;
}

static uint64_t operand_get(struct evaluator *evaluator, const cs_x86_op *op)
{
	if (op->type == X86_OP_IMM)
		return op->imm;
	if (op->type == X86_OP_REG)
		return truncated(*register_at(&evaluator->paper, op->reg), op->size);
	/* This is the stack protector's canary, which only has to equal itself. */
	if (op->mem.segment == X86_REG_FS)
		return 0;
	return paper_load(&evaluator->paper.stack, address_of(&evaluator->paper, &op->mem),
			  op->size);
}

static void operand_set(struct paper *paper, const cs_x86_op *op, uint64_t value)
{
	uint64_t *target;

	if (op->type == X86_OP_MEM) {
		paper_store(&paper->stack, address_of(paper, &op->mem), value, op->size);
		return;
	}
	/* Writing 32 bits clears the upper half, and writing fewer leaves the rest. */
	target = register_at(paper, op->reg);
	*target = (op->size < 4 ? *target - truncated(*target, op->size) : 0) |
		  truncated(value, op->size);
}

static void push(struct paper *paper, uint64_t value)
{
	paper->registers[RSP] -= sizeof(value);
	paper_store(&paper->stack, paper->registers[RSP], value, sizeof(value));
}

static uint64_t pop(struct evaluator *evaluator)
{
	evaluator->paper.registers[RSP] += sizeof(uint64_t);
	return paper_load(&evaluator->paper.stack,
			  evaluator->paper.registers[RSP] - sizeof(uint64_t), sizeof(uint64_t));
}

/* `code` is the last four bits of the opcode of a jcc, a cmovcc or a setcc. */
static bool condition_holds(struct paper *paper, unsigned int code)
{
	bool less = paper->sign != paper->overflow;
	const bool holds[] = {
		paper->overflow, paper->carry, paper->zero, paper->carry || paper->zero,
		paper->sign,	 false,	       less,	    less || paper->zero
	};

	paper->stack.failed |= (code & 14) == 10; /* parity */
	return holds[code >> 1 & 7] != (code & 1);
}

/* False if it is not one of these. */
static bool step_conditional(struct evaluator *evaluator, const cs_x86 *x86)
{
	unsigned int opcode = x86->opcode[0] == 0x0f ? 0x100 | x86->opcode[1] : x86->opcode[0];
	const cs_x86_op *ops = x86->operands;
	struct paper *paper = &evaluator->paper;

	switch (opcode & ~15U) {
	case 0x70:
	case 0x180:
		if (condition_holds(paper, opcode))
			paper->next = ops[0].imm;
		return true;
	case 0x140:
		operand_set(paper, ops,
			    operand_get(evaluator, ops + condition_holds(paper, opcode)));
		return true;
	case 0x190:
		operand_set(paper, ops, condition_holds(paper, opcode));
		return true;
	default:
		return false;
	}
}

static void step_arithmetic(struct evaluator *evaluator, unsigned int id, const cs_x86 *x86)
{
	const cs_x86_op *ops = x86->operands;
	struct paper *paper = &evaluator->paper;
	unsigned int size = ops[0].size, bits = 8 * size;
	uint64_t a = operand_get(evaluator, ops), result;
	uint64_t b = x86->op_count > 1 ? truncated(operand_get(evaluator, ops + 1), size) : 1;

	paper->carry = paper->overflow = false;
	switch (id) {
	case X86_INS_ADD:
	case X86_INS_INC:
		result = truncated(a + b, size);
		paper->carry = result < a;
		paper->overflow = is_negative((a ^ result) & (b ^ result), size);
		break;
	case X86_INS_SUB:
	case X86_INS_DEC:
	case X86_INS_CMP:
		result = truncated(a - b, size);
		paper->carry = a < b;
		paper->overflow = is_negative((a ^ b) & (a ^ result), size);
		break;
	case X86_INS_AND:
	case X86_INS_TEST:
		result = a & b;
		break;
	case X86_INS_OR:
		result = a | b;
		break;
	case X86_INS_XOR:
		result = a ^ b;
		break;
	case X86_INS_SHL:
		result = truncated(a << b % bits, size);
		break;
	case X86_INS_SHR:
		result = a >> b % bits;
		break;
	case X86_INS_ROL:
		result = truncated(a << b % bits | a >> (bits - b % bits) % bits, size);
		break;
	default:
		paper->stack.failed = true;
		return;
	}
	paper->zero = !result;
	paper->sign = is_negative(result, size);
	if (id != X86_INS_CMP && id != X86_INS_TEST)
		operand_set(paper, ops, result);
}

static void step(struct evaluator *evaluator, const cs_insn *insn)
{
	const cs_x86 *x86 = &insn->detail->x86;
	const cs_x86_op *ops = x86->operands;
	struct paper *paper = &evaluator->paper;
	uint64_t target;

	switch (insn->id) {
	case X86_INS_NOP:
	case X86_INS_ENDBR64:
		break;
	case X86_INS_MOV:
	case X86_INS_MOVABS:
	case X86_INS_MOVZX:
		operand_set(paper, ops, operand_get(evaluator, ops + 1));
		break;
	case X86_INS_MOVSX:
	case X86_INS_MOVSXD:
		operand_set(paper, ops,
			    sign_extended(operand_get(evaluator, ops + 1), ops[1].size));
		break;
	case X86_INS_CDQE:
		paper->registers[RAX] = sign_extended((uint32_t)paper->registers[RAX], 4);
		break;
	case X86_INS_LEA:
		operand_set(paper, ops, address_of(paper, &ops[1].mem));
		break;
	case X86_INS_PUSH:
		push(paper, operand_get(evaluator, ops));
		break;
	case X86_INS_POP:
		operand_set(paper, ops, pop(evaluator));
		break;
	case X86_INS_LEAVE:
		paper->registers[RSP] = paper->registers[RBP];
		paper->registers[RBP] = pop(evaluator);
		break;
	case X86_INS_CALL:
	case X86_INS_JMP:
		target = operand_get(evaluator, ops);
		if (insn->id == X86_INS_CALL)
			push(paper, paper->next);
		paper->next = target;
		break;
	case X86_INS_RET:
		paper->next = pop(evaluator);
		break;
	default:
		if (!x86->op_count)
			paper->stack.failed = true;
		else if (!step_conditional(evaluator, x86))
			step_arithmetic(evaluator, insn->id, x86);
	}
}

static bool fetch(struct evaluator *evaluator)
{
	const cs_x86 *x86 = &evaluator->insn->detail->x86;
	const struct paper_stack *stack = &evaluator->paper.stack;
	uint8_t code[LONGEST_INSN];
	const uint8_t *bytes = code;
	size_t size = sizeof(code);

	if (!stack->read(stack->context, evaluator->paper.next, code, size) ||
	    !cs_disasm_iter(evaluator->handle, &bytes, &size, &evaluator->paper.next,
			    evaluator->insn))
		return false;
	for (int i = 0; i < x86->op_count; i++)
		if (!x86->operands[i].size || x86->operands[i].size > sizeof(uint64_t))
			return false;
	return true;
}

bool evaluator_call(struct evaluator *evaluator, uint64_t function, uint64_t argument,
		    uint64_t *result)
{
	struct paper *paper = &evaluator->paper;

	*paper = (struct paper){ .next = function, .stack = paper->stack };
	paper->registers[RDI] = argument;
	paper->registers[RSP] = paper_stack_reset(&paper->stack);
	push(paper, PAPER_CALLER);
	for (int i = 0; i < MOST_STEPS && !paper->stack.failed; i++) {
		if (paper->next == PAPER_CALLER) {
			*result = paper->registers[RAX];
			return true;
		}
		if (!fetch(evaluator))
			return false;
		step(evaluator, evaluator->insn);
	}
	return false;
}
