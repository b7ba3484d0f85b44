/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Checks and indexes the records of held locks, alike in both providers and the library. */
#ifndef ONCPU_HOLD_LIST_H
#define ONCPU_HOLD_LIST_H

#ifndef __KERNEL__
#include <stdbool.h>
#endif

#include "oncpu_uapi.h"

/* Where a member records its locks. Either part may be all zeroes. */
struct hold_records {
	struct oncpu_hold_list list;
	struct oncpu_hold_array array;
};

#define ARRAY_WORDS (ONCPU_MAX_ARRAY_BYTES / sizeof(__u32))

/* A member's array, as it was read. */
struct array_copy {
	__u32 words[ARRAY_WORDS];
};

static inline bool oncpu_hold_list_valid(const struct oncpu_hold_list *list)
{
	if (list->flags || list->reserved)
		return false;
	return !list->count ||
	       (list->entries && list->capacity && list->offset + sizeof(__u64) <= list->stride);
}

/* Where the lock's address is in the entry that is `age` before the last of `count`. */
static inline __u64 oncpu_hold_list_entry(const struct oncpu_hold_list *list, __u32 count,
					  __u32 age)
{
	return list->entries + (__u64)(count - 1 - age) * list->stride + list->offset;
}

static inline __u32 oncpu_hold_array_bytes(const struct oncpu_hold_array *array)
{
	return (__u32)array->length * array->stride;
}

static inline bool oncpu_hold_array_valid(const struct oncpu_hold_array *array)
{
	if (array->flags || array->reserved)
		return false;
	return !array->entries ||
	       (array->length && array->length <= ONCPU_MAX_ARRAY_LENGTH &&
		oncpu_hold_array_bytes(array) <= ONCPU_MAX_ARRAY_BYTES &&
		array->number_offset < array->stride && array->mark_offset < array->stride &&
		(array->stride | array->number_offset | array->mark_offset) % sizeof(__u32) == 0);
}

static inline bool oncpu_hold_records_valid(const struct hold_records *records)
{
	return oncpu_hold_list_valid(&records->list) && oncpu_hold_array_valid(&records->array);
}

/* The number of the lock in an entry if it is held, or else 0. */
static inline __u32 oncpu_hold_array_number(const struct oncpu_hold_array *array,
					    const struct array_copy *copy, __u32 index)
{
	__u32 entry = index * array->stride;

	if (!copy->words[(entry + array->mark_offset) / sizeof(__u32) % ARRAY_WORDS])
		return 0;
	return copy->words[(entry + array->number_offset) / sizeof(__u32) % ARRAY_WORDS];
}

#endif
