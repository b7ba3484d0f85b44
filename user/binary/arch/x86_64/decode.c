// SPDX-License-Identifier: MIT
/* Turns Capstone's x86-64 instructions into ours, and knows which of them suit a uprobe. */
#include <capstone/capstone.h>
#include <stdlib.h>
#include <string.h>

#include "binary/arch/x86_64/registers.h"
#include "base/util.h"

struct decoder {
	csh handle;
	cs_insn *insn;
};

struct decoder *decoder_open(void)
{
	struct decoder *decoder = calloc(1, sizeof(*decoder));

	if (!decoder || cs_open(CS_ARCH_X86, CS_MODE_64, &decoder->handle) != CS_ERR_OK) {
		free(decoder);
		return NULL;
	}
	cs_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON);
	decoder->insn = cs_malloc(decoder->handle);
	if (!decoder->insn) {
		decoder_close(decoder);
		return NULL;
	}
	return decoder;
}

void decoder_close(struct decoder *decoder)
{
	if (!decoder)
		return;
	if (decoder->insn)
		cs_free(decoder->insn, 1);
	cs_close(&decoder->handle);
	free(decoder);
}

static uint16_t register_bit(unsigned int name)
{
	return register_of(name) == REG_NONE ? 0 : REG_BIT(register_of(name));
}

static struct operand operand_of(const cs_insn *raw, int position)
{
	const cs_x86 *x86 = &raw->detail->x86;
	const cs_x86_op *op = &x86->operands[position];
	struct operand operand = { .base = REG_NONE, .index = REG_NONE };

	if (position >= x86->op_count)
		return operand;
	operand.size = op->size;
	operand.kind = OPERAND_OTHER;
	if (op->type == X86_OP_IMM) {
		operand.kind = OPERAND_NUMBER;
		operand.number = op->imm;
	} else if (op->type == X86_OP_REG) {
		operand.base = register_of(op->reg);
		if (operand.base != REG_NONE && !register_is_high_byte(op->reg))
			operand.kind = OPERAND_REGISTER;
	} else if (op->type == X86_OP_MEM && op->mem.segment != X86_REG_FS &&
		   op->mem.segment != X86_REG_GS && x86->addr_size == WORD_BYTES) {
		operand.kind = OPERAND_MEMORY;
		operand.base = register_of(op->mem.base);
		operand.index = register_of(op->mem.index);
		operand.scale = op->mem.scale;
		operand.number = op->mem.disp;
		operand.in_image = op->mem.base == X86_REG_RIP;
		if (operand.in_image)
			operand.number = (int64_t)(raw->address + raw->size + op->mem.disp);
	}
	return operand;
}

static struct operand number_operand(int64_t number, uint8_t size)
{
	return (struct operand){ .kind = OPERAND_NUMBER, .number = number, .size = size };
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
	for (; *prefixes; prefixes++) {
		if (!strncmp(text, *prefixes, strlen(*prefixes)))
			return true;
	}
	return false;
}

/* Capstone 4 leaves out some written registers, so those that could be written are added. */
static void decode_other(csh handle, const cs_insn *raw, struct insn *insn)
{
	static const char *const flagless[] = { "mov",	"vmov",	  "cmov",  "set", "pxor",
						"xorp", "punpck", "pshuf", "cvt", NULL };
	const cs_x86 *x86 = &raw->detail->x86;
	uint8_t read_count, written_count;
	cs_regs read, written;

	insn->op = OP_OTHER;
	insn->keeps_flags = starts_with_any(raw->mnemonic, flagless);
	if (cs_regs_access(handle, raw, read, &read_count, written, &written_count) != CS_ERR_OK) {
		insn->clobbers = REGS_ALL;
		return;
	}
	for (int i = 0; i < written_count; i++)
		insn->clobbers |= register_bit(written[i]);
	if (x86->op_count && x86->operands[0].type == X86_OP_REG)
		insn->clobbers |= register_bit(x86->operands[0].reg);

	if (raw->id == X86_INS_CMPXCHG)
		insn->clobbers |= REG_BIT(RAX);
	if (raw->id == X86_INS_SYSCALL)
		insn->clobbers |= REG_BIT(RAX) | REG_BIT(RCX) | REG_BIT(R11);
	if ((raw->id == X86_INS_XCHG || raw->id == X86_INS_XADD) &&
	    x86->operands[1].type == X86_OP_REG)
		insn->clobbers |= register_bit(x86->operands[1].reg);
	/* movs, cmps, stos, lods and scas; a8 and a9 are `test`. */
	if (x86->opcode[0] >= 0xa4 && x86->opcode[0] <= 0xaf && (x86->opcode[0] & 0xfe) != 0xa8) {
		insn->clobbers |= REG_BIT(RDI) | REG_BIT(RSI) | REG_BIT(RCX);
		insn->writes_block = true;
	}
}

/* An instruction that sets only the flags, in a way that we do not follow. */
static void decode_inspection(struct insn *insn)
{
	insn->op = OP_OTHER;
	if (insn->to.kind == OPERAND_MEMORY)
		insn->from = insn->to;
	insn->to.kind = OPERAND_NONE;
}

static bool decode_control(const cs_insn *raw, struct insn *insn)
{
	static const uint8_t conditions[16] = {
		IF_OTHER,     IF_NOT_OTHER, IF_BELOW,	    IF_NOT_BELOW,    IF_EQUAL, IF_NOT_EQUAL,
		IF_NOT_ABOVE, IF_ABOVE,	    IF_NEGATIVE,    IF_NOT_NEGATIVE, IF_OTHER, IF_NOT_OTHER,
		IF_LESS,      IF_NOT_LESS,  IF_NOT_GREATER, IF_GREATER,
	};
	const uint8_t *opcode = raw->detail->x86.opcode;

	if (raw->id == X86_INS_CALL) {
		insn->op = OP_CALL;
		insn->clobbers = REGS_ALL & ~REGS_PRESERVED;
	} else if (raw->id == X86_INS_JMP) {
		insn->op = OP_JUMP;
	} else if ((opcode[0] & 0xf0) == 0x70) {
		insn->op = OP_BRANCH;
		insn->condition = conditions[opcode[0] & 15];
	} else if (opcode[0] == 0x0f && (opcode[1] & 0xf0) == 0x80) {
		insn->op = OP_BRANCH;
		insn->condition = conditions[opcode[1] & 15];
	} else if ((opcode[0] & 0xfc) == 0xe0) { /* loop and jrcxz */
		insn->op = OP_BRANCH;
		insn->condition = IF_OTHER;
		insn->clobbers = REG_BIT(RCX);
	} else {
		return false;
	}
	insn->from = insn->to;
	insn->to.kind = OPERAND_NONE;
	insn->keeps_flags = insn->op != OP_CALL;
	if (insn->from.kind == OPERAND_NUMBER) {
		insn->target = insn->from.number;
		insn->emulated = (opcode[0] & 0xfc) != 0xe0;
	}
	return true;
}

static bool same_register(const struct insn *insn)
{
	return insn->to.kind == OPERAND_REGISTER && insn->from.kind == OPERAND_REGISTER &&
	       insn->to.base == insn->from.base;
}

/* Leaves OP_OTHER in place for a form that is not understood. */
static void decode_arithmetic(const cs_insn *raw, struct insn *insn)
{
	switch (raw->id) {
	case X86_INS_ADD:
		insn->op = OP_ADD;
		break;
	case X86_INS_SUB:
		insn->op = OP_SUBTRACT;
		break;
	case X86_INS_INC:
	case X86_INS_DEC:
		insn->op = OP_ADD;
		insn->from = number_operand(raw->id == X86_INS_INC ? 1 : -1, insn->to.size);
		break;
	case X86_INS_OR:
		insn->op = OP_OR;
		break;
	case X86_INS_XOR:
		if (same_register(insn)) {
			insn->op = OP_MOVE;
			insn->from = number_operand(0, insn->to.size);
		}
		break;
	case X86_INS_SHL:
		if (insn->from.kind == OPERAND_NUMBER && (uint64_t)insn->from.number < 31) {
			insn->op = OP_MULTIPLY;
			insn->factor = 1 << insn->from.number;
			insn->from = insn->to;
		}
		break;
	case X86_INS_IMUL:
		if (operand_of(raw, 2).kind == OPERAND_NUMBER) {
			insn->op = OP_MULTIPLY;
			insn->factor = (int32_t)operand_of(raw, 2).number;
		}
		break;
	default:
		break;
	}
}

static void decode_exchange(struct insn *insn)
{
	struct operand first = insn->to;

	if (insn->from.kind == OPERAND_MEMORY) {
		insn->to = insn->from;
		insn->from = first;
	}
	if (insn->to.kind == OPERAND_MEMORY && insn->from.kind == OPERAND_REGISTER &&
	    insn->to.size == 1) {
		insn->op = OP_EXCHANGE;
		insn->clobbers = REG_BIT(insn->from.base);
	}
}

static void decode_data(csh handle, const cs_insn *raw, struct insn *insn)
{
	insn->keeps_flags = true;
	switch (raw->id) {
	case X86_INS_NOP:
	case X86_INS_PAUSE:
	case X86_INS_ENDBR64:
		insn->op = OP_NOP;
		insn->to.kind = OPERAND_NONE;
		return;
	case X86_INS_MOV:
	case X86_INS_MOVABS:
	case X86_INS_MOVZX:
		insn->op = OP_MOVE;
		break;
	case X86_INS_CDQE:
		insn->to = (struct operand){ .kind = OPERAND_REGISTER, .base = RAX, .size = 8 };
		insn->from = (struct operand){ .kind = OPERAND_REGISTER, .base = RAX, .size = 4 };
		/* fall through */
	case X86_INS_MOVSX:
	case X86_INS_MOVSXD:
		insn->op = OP_MOVE_SIGNED;
		break;
	case X86_INS_LEA:
		insn->op = OP_ADDRESS;
		break;
	case X86_INS_PUSH:
		insn->op = OP_PUSH;
		insn->from = insn->to;
		insn->to.kind = OPERAND_NONE;
		insn->emulated = (raw->bytes[insn->size - 1] & 0xf8) == 0x50 &&
				 (insn->size == 1 || (insn->size == 2 && raw->bytes[0] == 0x41));
		return;
	case X86_INS_POP:
		insn->op = OP_POP;
		break;
	case X86_INS_LEAVE:
		insn->op = OP_LEAVE;
		insn->clobbers = REG_BIT(RBP);
		return;
	case X86_INS_RET:
		insn->op = OP_RETURN;
		return;
	case X86_INS_UD2:
	case X86_INS_HLT:
	case X86_INS_INT3:
		insn->op = OP_TRAP;
		insn->can_probe = false;
		return;
	case X86_INS_CMP:
		insn->op = OP_COMPARE;
		return;
	case X86_INS_TEST:
		insn->keeps_flags = false;
		if (!same_register(insn)) {
			decode_inspection(insn);
			return;
		}
		insn->op = OP_COMPARE;
		insn->from = number_operand(0, insn->to.size);
		return;
	case X86_INS_BT:
		insn->keeps_flags = false;
		decode_inspection(insn);
		return;
	case X86_INS_XCHG:
		decode_exchange(insn);
		break;
	default:
		insn->keeps_flags = false;
		decode_arithmetic(raw, insn);
		break;
	}
	if (insn->op == OP_OTHER)
		decode_other(handle, raw, insn);
	else if (insn->to.kind != OPERAND_MEMORY && insn->to.base != REG_NONE)
		insn->clobbers |= REG_BIT(insn->to.base);
}

/*
 * arch/x86/kernel/uprobes.c refuses the lock prefix, the es, cs, ss and ds overrides, and a branch
 * with an operand-size prefix. It has also mistaken vector instructions for others.
 */
static bool kernel_accepts(const cs_insn *raw, const struct insn *insn)
{
	for (int i = 0; i < raw->size; i++) {
		switch (raw->bytes[i]) {
		case 0x66:
			if (insn->target || insn->op == OP_NOP)
				return false;
			break;
		case 0x64:
		case 0x65:
		case 0x67:
		case 0xf2:
		case 0xf3:
			break;
		case 0x26:
		case 0x2e:
		case 0x36:
		case 0x3e:
		case 0xf0:
		case 0x62:
		case 0xc4:
		case 0xc5:
			return false;
		default:
			return true;
		}
	}
	return false;
}

bool insn_decode(struct decoder *decoder, const uint8_t *bytes, size_t size, uint64_t address,
		 struct insn *insn)
{
	const cs_insn *raw = decoder->insn;

	if (!cs_disasm_iter(decoder->handle, &bytes, &size, &address, decoder->insn))
		return false;
	*insn = (struct insn){
		.address = raw->address,
		.size = raw->size,
		.to = operand_of(raw, 0),
		.from = operand_of(raw, 1),
		.can_probe = true,
	};
	if (!decode_control(raw, insn))
		decode_data(decoder->handle, raw, insn);

	/* A one-byte nop is emulated too, but it may be a USDT probe's, so we leave it alone. */
	if (!kernel_accepts(raw, insn) || (insn->op == OP_NOP && insn->size == 1))
		insn->can_probe = insn->emulated = false;
	return true;
}
