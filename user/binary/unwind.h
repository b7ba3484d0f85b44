/* SPDX-License-Identifier: MIT */
/* Unwind rules one at a time. Addresses are link-time ones. */
#ifndef BINARY_UNWIND_H
#define BINARY_UNWIND_H

#include <elfutils/libdw.h>

#include "binary/frames.h"

/*
 * False if the row has no simple rule; range->end is set even then. range->start is left to the
 * caller, because after DW_CFA_restore_state libdw gives the start of the row that was remembered.
 */
bool frame_decode(Dwarf_Frame *frame, struct frame_range *range);

/*
 * The rule that holds before the instruction at `address` runs, and from there to range->end.
 * False if it has no simple one.
 */
bool frame_at(const struct image *image, uint64_t address, struct frame_range *range);

typedef bool stack_word_fn(void *context, uint64_t address, uint64_t *word);

/*
 * Turns registers, which the instruction pointer follows, into those that the caller will see.
 * False if there is no caller, or its address cannot be read.
 */
bool frame_apply(const struct frame_range *rule, uint64_t regs[REG_COUNT + 1], stack_word_fn *read,
		 void *context);

/* Where the return address lies, from the CFA; 0 while it is in the link register. */
int32_t frame_return_offset(const struct frame_range *rule);

bool frame_has_pointer(const struct frame_range *rule);

/* Whether nearly every function that has a frame also has a frame pointer. */
bool keeps_frame_pointers(const struct image *image);

#endif
