// SPDX-License-Identifier: MIT
/* Allocation that does not fail. */
#include "base/alloc.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"

void out_of_memory(void)
{
	fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
	exit(EXIT_FAILURE);
}

void *xcalloc(size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size);

	if (!memory)
		out_of_memory();
	return memory;
}

void *array_grow(void *array, size_t count, size_t size)
{
	array = array_try_grow(array, count, size);
	if (!array)
		out_of_memory();
	memset((char *)array + count * size, 0, size);
	return array;
}
