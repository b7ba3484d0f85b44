/* SPDX-License-Identifier: MIT */
/* The instructions that lead straight to an exported function. */
#ifndef BINARY_DIRECT_CALLS_H
#define BINARY_DIRECT_CALLS_H

#include "binary/image.h"

/*
 * Stores where each direct call of the function, or jump to it, ends: at most `capacity` ascending
 * addresses, all in the function's own segment. Returns how many. Each has been decoded from the
 * start of its caller, so none is a likeness inside other instructions.
 */
size_t direct_calls_find(const struct image *image, uint64_t function, uint64_t *ends,
			 size_t capacity);

#endif
