/* SPDX-License-Identifier: MIT */
/*
 * Executes instructions on symbolic values. It assumes what compiled C allows: a store changes only
 * what is loaded through the same expression, and a callee writes only to the part of its caller's
 * frame that lies at or above an address that the caller has taken.
 */
#ifndef BINARY_MACHINE_H
#define BINARY_MACHINE_H

#include "binary/insn.h"
#include "binary/value.h"

#define MACHINE_MAX_SLOTS 72

/* What holds a value: the registers, then these. */
enum place {
	PLACE_FLAGS = REG_COUNT, /* a value that is 0 if and only if IF_EQUAL holds */
	PLACE_PHASE,		 /* this and the next four belong to the section analysis */
	PLACE_LOCK,
	PLACE_SAMPLE_LOCK,
	PLACE_OUTCOME,
	PLACE_GUARD,
	PLACE_SLOTS,
	PLACE_COUNT = PLACE_SLOTS + MACHINE_MAX_SLOTS,
};

struct state {
	struct value places[PLACE_COUNT];
};

/* A part of the stack frame, by its distance from the stack pointer at entry. */
struct slot {
	int32_t offset;
	uint8_t width;
};

struct machine {
	const struct image *image;
	struct terms terms;
	struct value stack; /* the stack pointer at entry */
	uint32_t bias;	    /* the term of a link-time address */
	struct slot slots[MACHINE_MAX_SLOTS];
	int slot_count;
	int32_t escaped; /* the lowest offset in the frame whose address was taken */

	int32_t serial;		 /* names what the current instruction produces */
	bool calls_keep_memory;	 /* loads mean the same before and after a call */
	struct value global_int; /* if known, what every 32-bit global reads as */
};

bool machine_init(struct machine *machine, const struct image *image, struct state *entry);
void machine_free(struct machine *machine);

static inline int machine_places(const struct machine *machine)
{
	return PLACE_SLOTS + machine->slot_count;
}

/* A value that is equal only to itself. */
struct value machine_name(struct machine *machine, int32_t serial, int place);

struct value machine_address(struct machine *machine, const struct state *state,
			     const struct operand *operand);
struct value machine_read(struct machine *machine, struct state *state,
			  const struct operand *operand);

/* `serial` must differ between instructions. */
void machine_step(struct machine *machine, struct state *state, const struct insn *insn,
		  int32_t serial);

/* For a branch: a value that is 0 if and only if IF_EQUAL holds. */
struct value machine_tested(struct machine *machine, struct state *state, const struct insn *insn);

/* The first operand of a sum or a comparison. */
static inline const struct operand *insn_left(const struct insn *insn)
{
	return insn->left.kind != OPERAND_NONE ? &insn->left : &insn->to;
}

/* The memory operand that an instruction reads or changes in place, or NULL. */
const struct operand *insn_memory_read(const struct insn *insn);

#endif
