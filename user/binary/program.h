/* SPDX-License-Identifier: MIT */
/* What the analyses of one file share: its decoder, its unwind rules and facts about callees. */
#ifndef BINARY_PROGRAM_H
#define BINARY_PROGRAM_H

#include <elfutils/libdw.h>

#include "binary/frames.h"
#include "binary/insn.h"

#define PROGRAM_MAX_ROUTINES 24
#define PROGRAM_CALLEES 2048

struct callee {
	uint64_t address; /* of the function, or of its GOT slot */
	uint8_t routine;
	bool is_exchange; /* tas() where that is not inlined, or the helper that it calls */
	/* The argument that points at the word on which an atomic operation works; or REG_NONE. */
	uint8_t word_register;
	register_set clobbers; /* gcc keeps values in registers that a leaf function leaves alone */
	bool inspected;	       /* `returns` is set */
	bool returns;
};

struct program {
	const struct image *image;
	struct decoder *decoder;
	Dwarf_CFI *unwind; /* may be NULL */
	uint64_t routines[PROGRAM_MAX_ROUTINES];
	/* What the compiler has split from perform_spin_delay and from pg_usleep, or 0. */
	uint64_t delay_part, sleep_part;
	struct callee callees[PROGRAM_CALLEES]; /* a cache */
	int64_t budget; /* units of work left, so that no file can keep us busy for long */
};

/* NULL if memory ran out. */
struct program *program_open(const struct image *image);
void program_close(struct program *program);

static inline bool program_spend(struct program *program, int64_t work)
{
	program->budget -= work;
	return program->budget >= 0;
}

/* Decodes one instruction. */
bool program_insn(struct program *program, uint64_t address, struct insn *insn);

/* The one that covers an address, found from the start of its function, with its callee named. */
bool program_insn_around(struct program *program, uint64_t address, struct insn *insn);

/* Decodes a range and appends it to an array_append() array. */
bool program_decode(struct program *program, struct symbol range, struct insn **insns,
		    size_t *count);

/*
 * Sets the `routine` and `clobbers` of a call or a jump. A call of tas() becomes an OP_EXCHANGE,
 * and one of any other atomic operation gets its word as `left`.
 */
void program_name_callee(struct program *program, struct insn *insn);

/* False if the function at an address has no way out. */
bool program_may_return(struct program *program, uint64_t address);

/* The GOT slot through which a call or jump goes, directly or by way of the PLT; else 0. */
uint64_t program_slot(const struct program *program, const struct insn *insn);

/* Names a GOT slot. False, with `import` zeroed, if the loader puts no symbol there. */
bool program_import(const struct program *program, uint64_t slot, struct frame_import *import);

/* Whether an exported function starts at an address. */
bool program_exports(struct program *program, uint64_t address);

/* Whether the stack at an address holds more than a return address, as in a cold part. */
bool program_has_frame(struct program *program, uint64_t address);

#endif
