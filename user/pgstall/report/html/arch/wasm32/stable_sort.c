// SPDX-License-Identifier: MIT
/*
 * The qsort() of the module. glibc's leaves equal elements in their order and wasi-libc's does not,
 * so without this a verdict could name another of two equal holders than a report does.
 */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

typedef int compare_fn(const void *first, const void *second);

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
void __real_qsort(void *array, size_t count, size_t size, compare_fn *compare);
void __wrap_qsort(void *array, size_t count, size_t size, compare_fn *compare);

struct place {
	const char *element;
	compare_fn *compare;
};

static int place_compare(const void *first, const void *second)
{
	const struct place *a = first, *b = second;

	return a->compare(a->element, b->element) ?: (int)(a->element - b->element);
}

void __wrap_qsort(void *array, size_t count, size_t size, compare_fn *compare)
{
	struct place *places = xcalloc(count, sizeof(*places));
	char *copy = memcpy(xcalloc(count, size), array, count * size);

	for (size_t i = 0; i < count; i++)
		places[i] = (struct place){ copy + i * size, compare };
	__real_qsort(places, count, sizeof(*places), place_compare);
	for (size_t i = 0; i < count; i++)
		memcpy((char *)array + i * size, places[i].element, size);
	free(copy);
	free(places);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
