/* SPDX-License-Identifier: MIT */
/* Works out unwind rules from the code itself, where a file has none: musl is built without. */
#ifndef BINARY_EPILOGUE_H
#define BINARY_EPILOGUE_H

#include "binary/program.h"

struct derived_insn {
	struct insn insn;
	struct frame_range rule; /* for this instruction alone; its `end` is 0 if it is not known */
};

/*
 * The instructions that can follow `start` without a call or a return, by address, each with its
 * rule. Returns how many there are. The caller frees `*found`.
 */
size_t epilogue_derive(struct program *program, uint64_t start, struct derived_insn **found);

#endif
