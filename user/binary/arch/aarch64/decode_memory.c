// SPDX-License-Identifier: MIT
/* The half of the arm64 decoder that is for loads, stores and atomic operations. */
#include "binary/arch/aarch64/operands.h"

/* ld4 and st4 */
#define LARGEST_ACCESS 64

static struct operand memory_at(uint32_t word, int64_t offset, unsigned int size)
{
	return operand_of(OPERAND_MEMORY, RN(word), offset, size);
}

/* `mode` is 1 to move the base register after the access, 3 to move it before, and else even. */
static struct operand memory_indexed(uint32_t word, struct insn *insn, unsigned int mode,
				     int64_t offset, unsigned int size)
{
	if (mode & 1) {
		insn->writeback = (int32_t)offset;
		insn->clobbers |= REG_BIT(RN(word));
	}
	return memory_at(word, mode == 1 ? 0 : offset, size);
}

static bool is_vector(uint32_t word)
{
	return bit(word, 26);
}

static void transfer_vector(struct insn *insn, struct operand memory, bool loads)
{
	*(loads ? &insn->from : &insn->to) = memory;
}

/* `operation` is 0 to store, 1 to load, and 2 or 3 to load and extend the sign to 64 or 32 bits. */
static void transfer(uint32_t word, struct insn *insn, struct operand memory,
		     unsigned int operation)
{
	unsigned int size = memory.size == WORD_BYTES || operation == 2 ? WORD_BYTES : 4;

	if (is_vector(word)) {
		transfer_vector(insn, memory, operation & 1);
	} else if (!operation) {
		insn->op = OP_MOVE;
		insn->to = memory;
		insn->from = register_or_zero(RD(word), memory.size);
	} else if (operation == 1 || memory.size < WORD_BYTES) { /* else it only prefetches */
		insn->op = operation == 1 ? OP_MOVE : OP_MOVE_SIGNED;
		insn->to = written(insn, register_or_zero(RD(word), size));
		insn->from = memory;
	}
}

static void exchange(uint32_t word, struct insn *insn)
{
	struct operand memory = memory_at(word, 0, 1 << field(word, 30, 2));

	if (memory.size != sizeof(spinlock_word) || RD(word) == ZERO_OR_SP)
		return;
	insn->op = OP_EXCHANGE;
	insn->to = memory;
	insn->from = register_or_sp(RD(word), memory.size);
}

/*
 * Before Armv8.1 an exchange is a loop: ldxr, stxr, and cbnz back if the store failed. It counts as
 * one instruction, so a section starts only after it: at the cbnz, no one register tells the
 * outcome.
 */
static void fuse_exchange(const uint8_t *bytes, struct insn *insn)
{
	uint32_t load = word_at(bytes), store = word_at(bytes + INSN_BYTES);
	uint32_t cbnz_back = 0x35ffffc0 | RM(store);

	if ((store & 0x3fe00000) != 0x08000000 || RN(store) != RN(load) ||
	    word_at(bytes + 2 * (size_t)INSN_BYTES) != cbnz_back)
		return;
	exchange(load, insn);
	if (insn->op == OP_EXCHANGE) {
		insn->size = 3 * INSN_BYTES;
		clobbers_add(insn, RM(store));
	}
}

/* Exclusive accesses, those that acquire or release, and cas. */
static void decode_ordered(const uint8_t *bytes, size_t size, struct insn *insn)
{
	uint32_t word = word_at(bytes);
	struct operand memory = memory_at(word, 0, 1 << field(word, 30, 2));
	bool loads = bit(word, 22);

	/* A trap between an exclusive load and its store would make the store fail for ever. */
	insn->can_probe = bit(word, 23);
	if (bit(word, 21)) {
		insn->to = memory;
		clobbers_add(insn, RM(word));
		if (bit(word, 23))
			return;
		/* ldxp, stxp and casp */
		insn->to.size = 2 * WORD_BYTES;
		clobbers_add(insn, RM(word) | 1);
		clobbers_add(insn, RD(word));
		clobbers_add(insn, RA(word));
	} else if (bit(word, 23) || loads) {
		transfer(word, insn, memory, loads);
		if (!bit(word, 23) && size >= 3 * (size_t)INSN_BYTES)
			fuse_exchange(bytes, insn);
	} else {
		insn->to = memory;
		clobbers_add(insn, RM(word));
	}
}

static void decode_literal(uint32_t word, struct insn *insn)
{
	unsigned int form = field(word, 30, 2);
	unsigned int size = is_vector(word) ? 4 << form : 4 << (form & 1);

	transfer(word, insn,
		 image_memory(insn->address + signed_field(word, 5, 19) * INSN_BYTES, size),
		 is_vector(word) || form < 2 ? 1 : 2);
	insn->can_probe = insn->emulated = insn->op != OP_OTHER;
}

static void decode_pair(uint32_t word, struct insn *insn)
{
	unsigned int form = field(word, 30, 2), size = 4 << (is_vector(word) ? form : form >> 1);
	bool loads = bit(word, 22);
	struct operand memory = memory_indexed(word, insn, field(word, 23, 2),
					       signed_field(word, 15, 7) * size, size);

	if (is_vector(word)) {
		memory.size *= 2;
		transfer_vector(insn, memory, loads);
		return;
	}
	transfer(word, insn, memory, loads ? 1 + (form == 1) : 0);
	insn->pair = register_or_zero(RA(word), form ? WORD_BYTES : 4);
	if (loads)
		insn->pair = written(insn, insn->pair);
}

static void decode_atomic(uint32_t word, struct insn *insn)
{
	struct operand memory = memory_at(word, 0, 1 << field(word, 30, 2));
	unsigned int operation = field(word, 12, 4);

	if (operation == 12) { /* ldapr */
		transfer(word, insn, memory, 1);
		return;
	}
	insn->to = memory;
	clobbers_add(insn, RD(word));
	if (operation == 8) /* swp */
		exchange(word, insn);
}

/* Memory tags, copying and the like. They may change each register that they name. */
static void decode_rare(uint32_t word, struct insn *insn)
{
	clobbers_add(insn, RD(word));
	clobbers_add(insn, RM(word));
	insn->clobbers |= REG_BIT(RN(word));
	insn->writes_block = true;
	insn->keeps_flags = insn->can_probe = false;
}

static void decode_single(uint32_t word, struct insn *insn)
{
	unsigned int operation = field(word, 22, 2), mode = field(word, 10, 2);
	unsigned int size = is_vector(word) && operation >= 2 ? 16 : 1 << field(word, 30, 2);
	struct operand memory = memory_at(word, 0, size);

	if (bit(word, 24)) {
		memory.number = (int64_t)field(word, 10, 12) * size;
	} else if (!bit(word, 21)) {
		memory = memory_indexed(word, insn, mode, signed_field(word, 12, 9), size);
	} else if (mode != 2) {
		(mode ? decode_rare : decode_atomic)(word, insn);
		return;
	} else if (RM(word) != ZERO_OR_SP) {
		memory.index = RM(word);
		memory.scale = bit(word, 12) ? size : 1;
		memory.index_size = bit(word, 13) ? WORD_BYTES : 4;
		memory.is_signed = bit(word, 15);
	}
	transfer(word, insn, memory, operation);
}

void decode_memory(const uint8_t *bytes, size_t size, struct insn *insn)
{
	uint32_t word = word_at(bytes);

	insn->keeps_flags = true;
	if ((word & 0x3f000000) == 0x08000000) {
		decode_ordered(bytes, size, insn);
	} else if ((word & 0x3b000000) == 0x18000000) {
		decode_literal(word, insn);
	} else if ((word & 0x3a000000) == 0x28000000) {
		decode_pair(word, insn);
	} else if ((word & 0x3a000000) == 0x38000000) {
		decode_single(word, insn);
	} else if ((word & 0x3f200c00) == 0x19000000) { /* stlur and ldapur */
		transfer(word, insn,
			 memory_at(word, signed_field(word, 12, 9), 1 << field(word, 30, 2)),
			 field(word, 22, 2));
	} else if ((word & 0xbe000000) == 0x0c000000) { /* ld1, st1 and the like */
		transfer_vector(insn, memory_at(word, 0, LARGEST_ACCESS), bit(word, 22));
		insn->clobbers = bit(word, 23) ? REG_BIT(RN(word)) : 0;
	} else {
		decode_rare(word, insn);
	}
}
