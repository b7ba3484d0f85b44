/* SPDX-License-Identifier: MIT */
/* Unwind rules for the functions that run inside critical sections, small enough for BPF. */
#ifndef BINARY_FRAMES_H
#define BINARY_FRAMES_H

#include "binary/arch/isa.h"
#include "binary/image.h"

#define FRAME_MAX_RANGES 4000

/*
 * While the next instruction lies in [start, end), the caller's stack pointer after the return is
 * CFA = reg[cfa_register] + cfa_offset. frame_apply() tells the rest.
 */
struct frame_range {
	uint64_t start, end;
	int32_t cfa_offset;
	uint8_t cfa_register; /* DWARF: the stack pointer or the frame pointer */
	/* For each of REGS_IN_FRAMES: an offset from the CFA, or 0 if not saved. */
	int16_t saved[FRAME_SAVED_COUNT];
};

struct frame_import {
	uint64_t got_slot;
	char name[64]; /* raw bytes of the file */
};

struct frame_table {
	struct frame_range *ranges; /* sorted, disjoint */
	size_t range_count;
	struct frame_import *imports; /* what those functions call through the GOT */
	size_t import_count;
	bool truncated; /* FRAME_MAX_RANGES was reached; the deepest callees are left out */
};

/*
 * Covers the functions or PLT stubs around `roots`, and what they call or jump to directly on a
 * path that returns, `depth` levels down. With `roots` NULL it covers every function. Of s_lock it
 * covers only what runs with the lock held, so that a waiter never unwinds to a section_call.
 */
int frame_table_build(const struct image *image, const uint64_t *roots, size_t root_count,
		      unsigned int depth, struct frame_table *table, struct error *error);
void frame_table_free(struct frame_table *table);

#endif
