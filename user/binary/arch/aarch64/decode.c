// SPDX-License-Identifier: MIT
/*
 * Turns arm64 instructions into ours, and knows which of them suit a uprobe.
 *
 * Capstone 4 rejects the atomic instructions of Armv8.1, with which spinlocks are taken. Here an
 * instruction's group tells which registers it can write, so none has to be rejected.
 */
#include <stdlib.h>

#include "binary/arch/aarch64/operands.h"

/* An instruction's `factor` has 32 bits. */
#define LONGEST_SHIFT 30

struct decoder {
	char stateless;
};

struct decoder *decoder_open(void)
{
	return calloc(1, sizeof(struct decoder));
}

void decoder_close(struct decoder *decoder)
{
	free(decoder);
}

static void move(struct insn *insn, struct operand from)
{
	insn->op = OP_MOVE;
	insn->from = from;
}

/* add, sub and their forms that set the flags, of which cmp and cmn keep nothing else. */
static void decode_sum(uint32_t word, struct insn *insn, struct operand left, struct operand right,
		       unsigned int shift)
{
	bool subtracts = bit(word, 30);

	insn->keeps_flags = !bit(word, 29);
	if (insn->to.kind == OPERAND_NONE) {
		if (shift || (!subtracts && right.kind != OPERAND_NUMBER))
			return;
		insn->op = OP_COMPARE;
		insn->to = left;
		insn->from = subtracts ? right : constant(-right.number, right.size);
	} else if (right.kind == OPERAND_NUMBER && !right.number && insn->keeps_flags) {
		move(insn, left);
	} else if (shift <= LONGEST_SHIFT) {
		insn->op = shift ? OP_MULTIPLY : subtracts ? OP_SUBTRACT : OP_ADD;
		insn->factor = (subtracts ? -1 : 1) * (1 << shift);
		insn->left = left;
		insn->from = right;
	}
}

/* and, orr, eor and ands. */
static void decode_logic(uint32_t word, struct insn *insn, struct operand right)
{
	struct operand left = register_or_zero(RN(word), RESULT_BYTES(word));
	unsigned int operation = field(word, 29, 2);

	if (operation == 1 && left.kind == OPERAND_NUMBER) {
		move(insn, right);
	} else if (operation == 1) {
		insn->op = OP_OR;
		insn->left = left;
		insn->from = right;
	} else if (operation != 2 && right.kind == OPERAND_NUMBER) {
		for (unsigned int size = 1; size < left.size; size *= 2)
			if ((uint64_t)right.number == low_bits(8 * size))
				move(insn, register_or_zero(RN(word), size));
	}
}

/* Of sbfm and ubfm, the forms that extend a register, shift it left, or do both. */
static void decode_bitfield(uint32_t word, struct insn *insn)
{
	unsigned int bits = 8 * RESULT_BYTES(word), width = field(word, 10, 6) + 1;
	unsigned int rotation = field(word, 16, 6), shift = (bits - rotation) % bits;
	bool is_signed = !bit(word, 30);

	if (bit(word, 29) || (rotation && rotation < width) || shift > LONGEST_SHIFT)
		return;
	if (width + shift == bits)
		width = bits;
	if (width < 8 || width > bits || (width & (width - 1)))
		return;
	insn->op = shift ? OP_MULTIPLY : OP_MOVE;
	insn->factor = 1 << shift;
	insn->from = register_or_zero(RN(word), width / 8);
	insn->from.is_signed = is_signed;
}

static void decode_immediate(uint32_t word, struct insn *insn)
{
	unsigned int size = RESULT_BYTES(word), kind = field(word, 23, 3);
	unsigned int operation = field(word, 29, 2);
	bool sets_flags = (kind == 2 && bit(word, 29)) || (kind == 4 && operation == 3);
	bool may_be_sp = kind >= 2 && kind <= 4 && !sets_flags;
	uint64_t wide = (uint64_t)field(word, 5, 16) << 16 * field(word, 21, 2);

	insn->keeps_flags = !sets_flags;
	insn->to = written(insn, (may_be_sp ? register_or_sp : register_or_zero)(
					 RD(word), kind < 2 ? WORD_BYTES : size));
	switch (kind) {
	case 0:
	case 1:
		insn->op = OP_ADDRESS;
		insn->from = image_memory(relative_address(word, insn->address), WORD_BYTES);
		insn->emulated = true;
		break;
	case 2:
		decode_sum(word, insn, register_or_sp(RN(word), size),
			   constant(field(word, 10, 12) << 12 * bit(word, 22), size), 0);
		break;
	case 4:
		decode_logic(word, insn, constant((int64_t)logical_constant(word), size));
		break;
	case 5: /* movn and movz; movk keeps the rest of the register */
		if (!bit(word, 29))
			move(insn, constant((int64_t)(operation ? wide : ~wide), size));
		break;
	case 6:
		decode_bitfield(word, insn);
		break;
	default:
		break;
	}
}

/* madd, msub, and their forms that extend 32-bit factors. */
static void decode_product(uint32_t word, struct insn *insn)
{
	unsigned int form = field(word, 21, 3), size = form ? 4 : RESULT_BYTES(word);

	if (form != 0 && form != 1 && form != 5)
		return;
	insn->op = OP_MULTIPLY;
	insn->factor = bit(word, 15) ? -1 : 1;
	insn->left = register_or_zero(RA(word), RESULT_BYTES(word));
	insn->from = register_or_zero(RN(word), size);
	insn->times = register_or_zero(RM(word), size);
	insn->from.is_signed = insn->times.is_signed = form == 1;
}

static void decode_register(uint32_t word, struct insn *insn)
{
	unsigned int size = RESULT_BYTES(word), shift = field(word, 10, 6);
	struct operand right = register_or_zero(RM(word), size);
	bool extends = (word & 0x11200000) == 0x01200000;

	insn->keeps_flags = !bit(word, 29);
	/* ccmp and ccmn have flags where the others have their result. */
	if ((word & 0x1fe00000) == 0x1a400000)
		return;
	insn->to = written(insn, (extends && !bit(word, 29) ? register_or_sp
							    : register_or_zero)(RD(word), size));
	if (bit(word, 28)) {
		if (bit(word, 24))
			decode_product(word, insn);
	} else if (!bit(word, 24)) {
		insn->keeps_flags = field(word, 29, 2) != 3;
		if (!shift && !bit(word, 21))
			decode_logic(word, insn, right);
	} else if (extends) {
		right.size = 1 << field(word, 13, 2);
		right.is_signed = bit(word, 15);
		decode_sum(word, insn, register_or_sp(RN(word), size), right, field(word, 10, 3));
	} else if (!shift || !field(word, 22, 2)) {
		decode_sum(word, insn, register_or_zero(RN(word), size), right, shift);
	}
}

/* Few of these write a general register or the flags. */
static void decode_vector(uint32_t word, struct insn *insn)
{
	unsigned int operation = field(word, 16, 3);
	bool converts = (word & 0x5f20fc00) == 0x1e200000 || (word & 0x5f200000) == 0x1e000000;
	bool compares = (word & 0x5f203c00) == 0x1e202000 || (word & 0x5f200c00) == 0x1e200400;
	bool extracts = (word & 0xbfe0ec00) == 0x0e002c00;

	if (extracts || (converts && operation != 2 && operation != 3 && operation != 7))
		clobbers_add(insn, RD(word));
	insn->keeps_flags = !compares && !(converts && field(word, 16, 5) == 0x1e); /* fjcvtzs */
}

/* SVE and what is newer. A vector register is taken for the general one of the same number. */
static void decode_unknown(uint32_t word, struct insn *insn)
{
	if (!field(word, 16, 16)) {
		insn->op = OP_TRAP;
	} else if ((word & 0xffa0f800) == 0x04205000) { /* addvl and addpl */
		insn->clobbers = REG_BIT(RD(word));
	} else {
		clobbers_add(insn, RD(word));
		insn->writes_block = field(word, 29, 3) == 7;
	}
	insn->can_probe = false;
}

static void decode_branch(uint32_t word, struct insn *insn)
{
	static const uint8_t conditions[16] = {
		IF_EQUAL,    IF_NOT_EQUAL,    IF_NOT_BELOW, IF_BELOW,
		IF_NEGATIVE, IF_NOT_NEGATIVE, IF_OTHER,	    IF_NOT_OTHER,
		IF_ABOVE,    IF_NOT_ABOVE,    IF_NOT_LESS,  IF_LESS,
		IF_GREATER,  IF_NOT_GREATER,  IF_OTHER,	    IF_NOT_OTHER,
	};
	bool tests_bit = field(word, 25, 6) == 0x1b;

	insn->op = OP_BRANCH;
	insn->target = insn->address + signed_field(word, 5, tests_bit ? 14 : 19) * INSN_BYTES;
	if (bit(word, 30)) {
		insn->condition = conditions[field(word, 0, 4)];
		insn->can_probe = !bit(word, 4);
		return;
	}
	/* cbz, cbnz, tbz and tbnz */
	insn->left = register_or_zero(RD(word), RESULT_BYTES(word));
	if (!tests_bit)
		insn->condition = IF_EQUAL;
	else
		insn->condition = field(word, 19, 5) == 31 ? IF_NOT_NEGATIVE : IF_OTHER;
	insn->condition ^= bit(word, 24);
}

/*
 * Hints and barriers change nothing that the analyses follow. Some hints sign the link register,
 * so whoever reads a return address strips it.
 */
static void decode_system(uint32_t word, struct insn *insn)
{
	if ((word & 0xffffe01f) == 0xd503201f) {
		insn->op = OP_NOP;
		/* The kernel steps bti and the signing hints. A plain nop may be a USDT probe's. */
		insn->can_probe = (word & 0xffffff3f) == 0xd503241f || field(word, 8, 5) == 3;
		return;
	}
	insn->can_probe = false;
	if ((word & 0xffe0001f) == 0xd4000001) { /* svc */
		insn->clobbers = REG_BIT(REG_RESULT);
	} else if (!bit(word, 24)) {
		insn->op = OP_TRAP;
	} else if (bit(word, 21)) { /* mrs */
		clobbers_add(insn, RD(word));
	} else { /* msr, or cache maintenance such as dc zva */
		insn->keeps_flags = false;
		insn->writes_block = true;
	}
}

/* arch/arm64/kernel/probes/decode-insn.c emulates each branch but those that authenticate. */
static void decode_control(uint32_t word, struct insn *insn)
{
	static const uint8_t by_register[] = { OP_JUMP, OP_CALL, OP_RETURN, OP_TRAP };

	insn->keeps_flags = true;
	if (field(word, 25, 7) == 0x6a) {
		decode_system(word, insn);
		return;
	}
	if (is_direct_jump_or_call(word)) {
		insn->op = is_direct_call(word) ? OP_CALL : OP_JUMP;
		insn->target = direct_target(word, insn->address);
	} else if (field(word, 25, 7) == 0x6b) {
		insn->op = by_register[field(word, 21, 2)];
		insn->can_probe = !bit(word, 11);
		insn->from = register_or_sp(
			insn->op == OP_RETURN && bit(word, 11) ? REG_LINK : RN(word), WORD_BYTES);
	} else if (field(word, 26, 5) == 0x0d || field(word, 24, 8) == 0x54) {
		decode_branch(word, insn);
	} else {
		insn->op = OP_TRAP;
		insn->can_probe = false;
	}
	if (insn->op == OP_CALL) {
		insn->clobbers = REGS_ALL & ~REGS_PRESERVED;
		insn->keeps_flags = false;
	}
	insn->emulated = insn->can_probe;
}

bool insn_decode(struct decoder *decoder, const uint8_t *bytes, size_t size, uint64_t address,
		 struct insn *insn)
{
	uint32_t word;

	(void)decoder;
	if (size < INSN_BYTES || address % INSN_BYTES)
		return false;
	word = word_at(bytes);
	*insn = (struct insn){ .address = address,
			       .size = INSN_BYTES,
			       .to = NO_OPERAND,
			       .from = NO_OPERAND,
			       .can_probe = true };
	switch (group_of(word)) {
	case GROUP_IMMEDIATE:
		decode_immediate(word, insn);
		break;
	case GROUP_CONTROL:
		decode_control(word, insn);
		break;
	case GROUP_MEMORY:
		decode_memory(bytes, size, insn);
		break;
	case GROUP_REGISTER:
		decode_register(word, insn);
		break;
	case GROUP_VECTOR:
		decode_vector(word, insn);
		break;
	default:
		decode_unknown(word, insn);
	}
	return true;
}
