// SPDX-License-Identifier: MIT
/* Reads and deletes the rows of a map in batches. */
#include "pgstall/trace/drain.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/alloc.h"

#define BATCH 64

/* Sources drain their maps from more than one thread. */
static uint64_t failures;

void map_failure_note(void)
{
	__atomic_add_fetch(&failures, 1, __ATOMIC_RELAXED);
}

uint64_t map_failures_take(void)
{
	return __atomic_exchange_n(&failures, 0, __ATOMIC_RELAXED);
}

bool flag_take(__u8 *flag)
{
	return __atomic_exchange_n(flag, 0, __ATOMIC_RELAXED);
}

void map_drain(const struct bpf_map *map, row_visitor *visit, void *context)
{
	size_t key_size = bpf_map__key_size(map), value_size = bpf_map__value_size(map);
	char *keys = xcalloc(BATCH, key_size), *values = xcalloc(BATCH, value_size);
	__u32 position = 0;
	int result = 0;

	/* Rows that cannot be deleted would be counted again at every drain. No key is all ones. */
	memset(keys, 0xff, key_size);
	if (bpf_map_delete_elem(bpf_map__fd(map), keys) != -ENOENT) {
		map_failure_note();
		result = -1;
	}
	/* The position is a bucket's number, which deleting behind it does not disturb. */
	while (!result) {
		__u32 count = BATCH, taken = 0;

		result = bpf_map_lookup_batch(bpf_map__fd(map), &position, &position, keys, values,
					      &count, NULL);
		if (result && result != -ENOENT) {
			map_failure_note();
			break;
		}
		for (size_t i = 0; i < count; i++)
			if (visit(context, keys + i * key_size, values + i * value_size))
				memmove(keys + taken++ * key_size, keys + i * key_size, key_size);
		if (taken && bpf_map_delete_batch(bpf_map__fd(map), keys, &taken, NULL))
			map_failure_note();
	}
	free(keys);
	free(values);
}

void counts_from_readings(struct count counts[COUNTER_COUNT],
			  const struct counter_reading readings[COUNTER_COUNT])
{
	for (int i = 0; i < COUNTER_COUNT; i++)
		counts[i] = (struct count){ .value = (double)readings[i].value,
					    .enabled = (double)readings[i].enabled,
					    .running = (double)readings[i].running };
}

struct page page_of(const struct buffer_tag *tag)
{
	/* An empty buffer's tag has no relation, and its other fields are not zeroes. */
	if (!tag->relfilenode)
		return (struct page){ 0 };
	return (struct page){ tag->tablespace, tag->database, tag->relfilenode, tag->fork,
			      tag->block };
}
