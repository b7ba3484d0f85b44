/* SPDX-License-Identifier: MIT */
/* Allocation for programs whose memory is bounded, and that can only stop if there is none. */
#ifndef BASE_ALLOC_H
#define BASE_ALLOC_H

#include <stddef.h>

void out_of_memory(void) __attribute__((noreturn));

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));

/* Makes room for element `count` of an array that has only ever grown through this function. */
void *array_grow(void *array, size_t count, size_t size) __attribute__((returns_nonnull));

/* A pointer to a new, zeroed last element. */
#define ARRAY_APPEND(array, count)                                                                 \
	((array) = array_grow(array, count, sizeof(*(array))), &(array)[(count)++])

#endif
