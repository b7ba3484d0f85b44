/* SPDX-License-Identifier: MIT */
/* Arrays that grow, for code that must outlive a lack of memory. alloc.h has those that exit. */
#ifndef BASE_ARRAY_H
#define BASE_ARRAY_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* Room for one more item, or NULL. The capacity is the power of two that the count implies. */
static inline void *array_try_grow(void *items, size_t count, size_t item_size)
{
	if (items && (count & (count - 1)))
		return items;
	return reallocarray(items, count ? 2 * count : 1, item_size);
}

/* False if memory ran out, which leaves the array as it was. */
#define array_append(items, count, item)                                                           \
	({                                                                                         \
		typeof(items) grown_ = array_try_grow(items, count, sizeof(*(items)));             \
		if (grown_) {                                                                      \
			(items) = grown_;                                                          \
			grown_[(count)++] = (item);                                                \
		}                                                                                  \
		grown_ != NULL;                                                                    \
	})

/* For qsort and bsearch, on items that begin with a 64-bit address. */
static inline int address_compare(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static inline void array_sort(void *items, size_t count, size_t item_size)
{
	if (count)
		qsort(items, count, item_size, address_compare);
}

#endif
