// SPDX-License-Identifier: MIT
/* Follows the bucket chains and free lists of a shared hash table. */
#include "pgstall/server/dynahash.h"

#include "base/util.h"

#define MAX_ENTRY_BYTES (1 << 24)
#define MAX_SEGMENTS_WALKED 4096

/* HASHHDR ends in a few counts, how many depending on the release; its directory follows. */
#define MAX_TRAILING_COUNTS 12

bool dynahash_open(struct dynahash *table, const struct remote *remote, struct span bounds,
		   uint64_t address)
{
	struct {
		struct pg_hash_header header;
		uint64_t tail[MAX_TRAILING_COUNTS + 1];
	} raw;
	const struct pg_hash_header *header = &raw.header;

	if (!span_holds(bounds, address, sizeof(raw)) ||
	    !remote_read(remote, address, &raw, sizeof(raw)))
		return false;
	if (!header->key_size || header->key_size > header->entry_size ||
	    header->entry_size > MAX_ENTRY_BYTES || header->directory_size > UINT32_MAX ||
	    header->segments > header->directory_size ||
	    header->segments <= header->max_bucket / PG_HASH_SEGMENT_BUCKETS ||
	    header->high_mask != 2 * header->low_mask + 1)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(raw.tail); i++) {
		uint64_t place = address + sizeof(*header) + i * sizeof(uint64_t);

		/* From 19 the header's last word points at the directory. */
		if (!span_holds(bounds, raw.tail[i], sizeof(uint64_t)) ||
		    raw.tail[i] == place + sizeof(uint64_t))
			continue;
		*table = (struct dynahash){
			.remote = remote,
			.bounds = bounds,
			.header = *header,
			.address = address,
			.directory = place,
			.stride = sizeof(struct pg_hash_element) + roundup(header->entry_size, 8),
		};
		return true;
	}
	return false;
}

static void walk_chain(const struct dynahash *table, uint64_t element, struct dynahash_walk *walk)
{
	for (uint64_t next; element && walk->count < walk->max; element = next) {
		if (element % 8 || !span_holds(table->bounds, element, table->stride) ||
		    !remote_read(table->remote, element, &next, sizeof(next))) {
			walk->damaged = true;
			return;
		}
		walk->elements[walk->count++] = element;
	}
}

void dynahash_walk(const struct dynahash *table, struct dynahash_walk *walk)
{
	uint64_t segments = MIN(table->header.segments, MAX_SEGMENTS_WALKED);

	for (uint64_t i = 0; i < segments && walk->count < walk->max; i++) {
		uint64_t segment = remote_pointer(table->remote, table->directory + 8 * i);
		uint64_t buckets[PG_HASH_SEGMENT_BUCKETS];

		if (!span_holds(table->bounds, segment, sizeof(buckets)) ||
		    !remote_read(table->remote, segment, buckets, sizeof(buckets))) {
			walk->damaged = true;
			break;
		}
		for (size_t bucket = 0; bucket < ARRAY_SIZE(buckets); bucket++)
			walk_chain(table, buckets[bucket], walk);
	}
	/* Heads are read afresh: one that has been taken into use no longer leads to the rest. */
	for (size_t i = 0; walk->with_free && i < PG_HASH_FREE_LISTS; i++) {
		uint64_t head =
			table->address + offsetof(struct pg_hash_header, free_lists[i].first);

		walk_chain(table, remote_pointer(table->remote, head), walk);
	}
}
