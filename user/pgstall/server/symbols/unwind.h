/* SPDX-License-Identifier: MIT */
/* Unwind rules one at a time. Addresses are link-time ones. */
#ifndef SERVER_SYMBOLS_UNWIND_H
#define SERVER_SYMBOLS_UNWIND_H

#include "binary/frames.h"

/*
 * The rule that holds before the instruction at `address` runs, and from there to range->end.
 * False if it has no simple one.
 */
bool frame_at(const struct image *image, uint64_t address, struct frame_range *range);

/* Whether nearly every function that has a frame also has a frame pointer. */
bool keeps_frame_pointers(const struct image *image);

#endif
