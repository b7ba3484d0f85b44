// SPDX-License-Identifier: MIT
/*
 * Applies the unwind rules that libdw decodes. libdwfl could do that too, but it maps files that
 * the server's user can truncate, and keeps nothing from one process for the next.
 */
#include "pgstall/blockers/unwind.h"

#include <dwarf.h>

#include "base/util.h"
#include "binary/unwind.h"

#define PAGE_BYTES 4096
#define EXPRESSION_DEPTH 8

struct stack_reader {
	struct remote process;
	uint64_t page; /* 0: none yet */
	uint64_t words[PAGE_BYTES / sizeof(uint64_t)];
};

static bool stack_read(void *context, uint64_t address, uint64_t *value)
{
	struct stack_reader *reader = context;
	uint64_t page = address - address % PAGE_BYTES;

	if (!page || address % sizeof(*value))
		return false;
	if (page != reader->page)
		reader->page =
			remote_read(&reader->process, page, reader->words, PAGE_BYTES) ? page : 0;
	*value = reader->words[address % PAGE_BYTES / sizeof(*value)];
	return reader->page;
}

/* Returns false if it is not an operation that only pushes a value. */
static bool operand(const Dwarf_Op *op, const struct frame *frame, uint64_t cfa, uint64_t *value)
{
	if (op->atom == DW_OP_call_frame_cfa)
		*value = cfa;
	else if (op->atom == DW_OP_bregx && op->number < USER_REG_COUNT)
		*value = frame->regs[op->number] + op->number2;
	else if (op->atom >= DW_OP_breg0 && op->atom < DW_OP_breg0 + USER_REG_COUNT)
		*value = frame->regs[op->atom - DW_OP_breg0] + op->number;
	else if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
		*value = op->atom - DW_OP_lit0;
	else
		return false;
	return true;
}

static bool combine(const Dwarf_Op *op, uint64_t *left, uint64_t right)
{
	if (op->atom == DW_OP_plus)
		*left += right;
	else if (op->atom == DW_OP_and)
		*left &= right;
	else if (op->atom == DW_OP_shl && right < 64)
		*left <<= right;
	else if (op->atom == DW_OP_ge)
		*left = (int64_t)*left >= (int64_t)right;
	else
		return false;
	return true;
}

/* Knows the operations of ordinary frames, signal frames and the PLT. */
static bool evaluate(const Dwarf_Op *ops, size_t count, const struct frame *frame, uint64_t cfa,
		     struct stack_reader *reader, uint64_t *value)
{
	uint64_t stack[EXPRESSION_DEPTH] = { 0 };
	size_t depth = 0;

	for (size_t i = 0; i < count; i++) {
		const Dwarf_Op *op = &ops[i];

		if (depth < ARRAY_SIZE(stack) && operand(op, frame, cfa, &stack[depth])) {
			depth++;
		} else if (depth && op->atom == DW_OP_plus_uconst) {
			stack[depth - 1] += op->number;
		} else if (depth && op->atom == DW_OP_deref) {
			if (!stack_read(reader, stack[depth - 1], &stack[depth - 1]))
				return false;
		} else if (depth > 1 && combine(op, &stack[depth - 2], stack[depth - 1])) {
			depth--;
		} else {
			return false;
		}
	}
	*value = depth ? stack[depth - 1] : 0;
	return depth;
}

static bool restore(Dwarf_Frame *rule, int reg, const struct frame *frame, uint64_t cfa,
		    struct stack_reader *reader, uint64_t *value)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(rule, reg, room, &ops, &count))
		return false;
	if (!count) {
		*value = frame->regs[reg];
		/* A link register has the return address only until its function makes a call. */
		return reg != USER_REG_LINK || (REGS_LINK && frame->interrupted && !ops);
	}
	if (ops[count - 1].atom == DW_OP_stack_value)
		return evaluate(ops, count - 1, frame, cfa, reader, value);
	return evaluate(ops, count, frame, cfa, reader, value) && stack_read(reader, *value, value);
}

static bool step_by_derived_rule(const struct frame *frame, struct stack_reader *reader,
				 struct frame *caller)
{
	const struct frame_range *rule = module_derived_rule(frame->module, frame_address(frame));

	memcpy(caller->regs, frame->regs, sizeof(frame->regs));
	caller->interrupted = false;
	if (REGS_LINK && !frame->interrupted)
		caller->regs[USER_REG_LINK] = 0;
	return rule && frame_apply(rule, caller->regs, stack_read, reader);
}

static bool step_out_of_signal(const struct frame *frame, struct stack_reader *reader,
			       struct frame *caller)
{
	uint64_t code;

	if (!SIGNAL_RETURN_CODE ||
	    !remote_read(&reader->process, frame->regs[USER_REG_IP], &code, sizeof(code)) ||
	    code != SIGNAL_RETURN_CODE)
		return false;
	caller->interrupted = true;
	return remote_read(&reader->process, frame->regs[USER_REG_SP] + SIGNAL_REGISTERS_OFFSET,
			   caller->regs, sizeof(caller->regs));
}

static bool step(const struct frame *frame, struct stack_reader *reader, struct frame *caller)
{
	/* A call that never returns may be the last instruction of its function. */
	Dwarf_Frame *rule = module_rule(frame->module, frame_address(frame) - !frame->interrupted);
	Dwarf_Op *ops;
	uint64_t cfa;
	size_t count;

	if (!rule)
		return step_out_of_signal(frame, reader, caller) ||
		       step_by_derived_rule(frame, reader, caller);
	if (dwarf_frame_info(rule, NULL, NULL, &caller->interrupted) != USER_REG_LINK ||
	    dwarf_frame_cfa(rule, &ops, &count) || !evaluate(ops, count, frame, 0, reader, &cfa))
		return false;
	caller->regs[USER_REG_SP] = cfa;
	for (int reg = 0; reg <= USER_REG_LINK; reg++)
		if (reg != USER_REG_SP &&
		    !restore(rule, reg, frame, cfa, reader, &caller->regs[reg]))
			return false;
	caller->regs[USER_REG_IP] = caller->regs[USER_REG_LINK] & CODE_ADDRESS_MASK;
	return true;
}

size_t unwind(struct spaces *spaces, const struct task_sample *task,
	      struct frame frames[UNWIND_FRAMES])
{
	struct stack_reader reader = { .process = server_process(spaces->server, task->pid) };
	size_t count = 0;

	frames[0].interrupted = true;
	memcpy(frames[0].regs, task->regs, sizeof(task->regs));
	for (struct frame *frame = frames;; frame++) {
		frame->module =
			space_module(spaces, task->pid, frame->regs[USER_REG_IP], &frame->bias);
		if (!frame->module || ++count == UNWIND_FRAMES || !step(frame, &reader, frame + 1))
			return count;
	}
}
