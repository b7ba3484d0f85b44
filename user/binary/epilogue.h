/* SPDX-License-Identifier: MIT */
/* Works out unwind rules from the code itself, where a file has none: musl is built without. */
#ifndef BINARY_EPILOGUE_H
#define BINARY_EPILOGUE_H

#include "binary/program.h"

#define LARGEST_FRAME 32000 /* a saved register's place has 16 bits */

struct derived_insn {
	struct insn insn;
	struct frame_range rule; /* for this instruction alone; its `end` is 0 if it is not known */
};

/*
 * The instructions that can follow `start` without a call or a return, by address, each with its
 * rule. Returns how many there are. The caller frees `*found`.
 */
size_t epilogue_derive(struct program *program, uint64_t start, struct derived_insn **found);

/* The place in a rule of a register that a callee must save, or NULL. */
int16_t *frame_saved_place(struct frame_range *rule, const struct operand *operand);

/* The instruction set implements the rest. */

/* Whether an instruction leaves its function, with the frame gone. */
bool epilogue_ends(const struct insn *insn);

/* Turns the rule after an instruction into the one before it. False if that cannot be done. */
bool epilogue_undo(const struct insn *insn, struct frame_range *rule);

#endif
