/* SPDX-License-Identifier: MIT */
/* An instruction, reduced to what the analyses need, and the instruction set's side of that. */
#ifndef BINARY_INSN_H
#define BINARY_INSN_H

#include "binary/image.h"
#include "binary/rule.h"
#include "binary/arch/isa.h"

#define REG_BIT(number) (1U << (number))

enum op {
	OP_OTHER, /* writes `to`, if that is memory, and `clobbers` */
	OP_NOP,
	OP_MOVE, /* zero-extends */
	OP_MOVE_SIGNED,
	OP_ADDRESS,
	OP_ADD, /* this, the next and OP_OR combine `left`, or else `to`, with `from` */
	OP_SUBTRACT,
	OP_MULTIPLY, /* to = left + from * factor * times, as far as it has those */
	OP_OR,
	OP_COMPARE,
	OP_PUSH,
	OP_POP,
	OP_LEAVE,
	OP_EXCHANGE, /* of the spinlock at `to` with the register `from`: an attempt to take it */
	OP_CALL,
	OP_JUMP,
	OP_BRANCH, /* on the flags, or on how `left` compares with 0 if it has that */
	OP_RETURN,
	OP_TRAP,
};

/* Each even condition is followed by its negation. */
enum condition {
	IF_EQUAL,
	IF_NOT_EQUAL,
	IF_BELOW,
	IF_NOT_BELOW,
	IF_ABOVE,
	IF_NOT_ABOVE,
	IF_LESS,
	IF_NOT_LESS,
	IF_GREATER,
	IF_NOT_GREATER,
	IF_NEGATIVE,
	IF_NOT_NEGATIVE,
	IF_OTHER,
	IF_NOT_OTHER,
};

enum operand_kind {
	OPERAND_NONE,
	OPERAND_REGISTER, /* `base` */
	OPERAND_NUMBER,
	OPERAND_MEMORY, /* at base + index * scale + number */
	OPERAND_OTHER,
};

struct operand {
	int64_t number;
	uint8_t kind, size, base, index, scale;
	uint8_t index_size; /* 0 for a whole register */
	bool is_signed;	    /* the register, or the index, is sign-extended from its size */
	bool in_image;	    /* `number` is a link-time address */
};

/* The functions that the analyses know by name. */
enum routine {
	ROUTINE_OTHER,
	ROUTINE_S_LOCK,
	ROUTINE_SPIN_DELAY, /* perform_spin_delay, or the part of that which sleeps */
	ROUTINE_SEMAPHORE,
	ROUTINE_SEM_WAIT,
	ROUTINE_SLEEP, /* pg_usleep, a part of that, or what it calls */
	ROUTINE_REPORT_START,
	ROUTINE_ERROR_START,
	ROUTINE_REPORT_FINISH,
	ROUTINE_NO_RETURN,
};

struct insn {
	uint64_t address;
	uint64_t target; /* of a direct call, jump or branch */
	struct operand to, from, left, times;
	struct operand pair; /* a second register that a move loads or stores, next in memory */
	int32_t factor;
	int32_t writeback;     /* is added to the base register of the memory operand afterwards */
	register_set clobbers; /* the registers that it may write */
	uint8_t size, op, condition, routine;
	bool keeps_flags;
	bool writes_block; /* a string instruction: memory of unknown extent */
	bool can_probe;	   /* the kernel accepts a uprobe here */
	bool emulated;	   /* and needs no single step for it */
};

/* What a move does with its `pair`. */
static inline struct insn insn_second_move(const struct insn *insn)
{
	struct insn second = *insn;
	bool loads = insn->from.kind == OPERAND_MEMORY;
	struct operand *memory = loads ? &second.from : &second.to;

	*(loads ? &second.to : &second.from) = insn->pair;
	memory->number += memory->size;
	return second;
}

struct decoder;

struct decoder *decoder_open(void);
void decoder_close(struct decoder *decoder);
bool insn_decode(struct decoder *decoder, const uint8_t *bytes, size_t size, uint64_t address,
		 struct insn *insn);

/* If `address` is a PLT stub: the GOT slot through which it jumps, and its length so far. */
uint64_t stub_slot(const struct image *image, uint64_t address, size_t *length);

/* Whether these bytes could hold an OP_EXCHANGE, or a direct call. Far cheaper than decoding. */
bool bytes_may_exchange(const uint8_t *bytes, size_t size);
bool bytes_may_call(const uint8_t *bytes, size_t size);

/*
 * Finds what looks like a call of, or a jump to, the named function without decoding anything, so
 * a hit may lie inside another instruction. Stores up to `capacity` ascending addresses, each of
 * the hit's last byte, and returns how many there are in all.
 */
size_t calls_scan(const struct image *image, const char *name, uint64_t *hits, size_t capacity);

/* The same for the function at an address, which must be called directly. */
size_t calls_scan_address(const struct image *image, uint64_t function, uint64_t *hits,
			  size_t capacity);

#endif
