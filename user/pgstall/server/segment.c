// SPDX-License-Identifier: MIT
/* Reads ShmemIndex, and adds the structures that it leaves out. */
#include "pgstall/server/segment.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "pgstall/server/procfs.h"

#define MAX_INDEX_ENTRIES 4096 /* a stock server has fewer than 100 */
#define MAX_UNLISTED 5

/* An entry that was being made during the last walk has been finished by now. */
#define INDEX_AGAIN_NS NS_PER_S

struct region_list {
	struct region *regions;
	size_t count;
	struct span bounds;
};

static void add(struct region_list *list, const char *name, uint64_t start, uint64_t size)
{
	struct region *region = &list->regions[list->count];

	if (!size || !name[0] || !span_holds(list->bounds, start, size))
		return;
	region->span = (struct span){ start, start + size };
	text_clean(region->name, sizeof(region->name), name, sizeof(region->name) - 1);
	list->count++;
}

static int compare_regions(const void *one, const void *other)
{
	const struct region *a = one, *b = other;

	return (a->span.start > b->span.start) - (a->span.start < b->span.start);
}

static int compare_with_region(const void *key, const void *element)
{
	const struct region *region = element;
	uint64_t address = *(const uint64_t *)key;

	return (address >= region->span.end) - (address < region->span.start);
}

static const struct region *region_at(const struct region *regions, size_t count, uint64_t address)
{
	return count ? bsearch(&address, regions, count, sizeof(*regions), compare_with_region)
		     : NULL;
}

/* False if two overlap, which no two allocations do. */
static bool sort(struct region_list *list)
{
	qsort(list->regions, list->count, sizeof(struct region), compare_regions);
	for (size_t i = 1; i < list->count; i++) {
		if (list->regions[i].span.start < list->regions[i - 1].span.end)
			return false;
	}
	return true;
}

/* Keeps the list sorted, and leaves it alone if the index has something in that place. */
static void add_unlisted(struct region_list *list, const char *name, uint64_t start, uint64_t end)
{
	for (size_t i = 0; i < list->count; i++) {
		if (start < list->regions[i].span.end && list->regions[i].span.start < end)
			return;
	}
	add(list, name, start, end - start);
	sort(list);
}

/*
 * InitProcGlobal allocates its header, the PGPROC array, arrays that the header's second pointer
 * leads to, and lastly ProcStructLock. The names are those that the index has for them from 18 on.
 */
static void add_procs(struct region_list *list, const struct remote *remote,
		      const struct region *header)
{
	uint64_t arrays[2], lock;

	if (header + 1 == list->regions + list->count ||
	    !remote_read(remote, header->span.start, arrays, sizeof(arrays)))
		return;
	lock = header[1].span.start - PG_ALLOCATION_UNIT;
	if (arrays[0] < header->span.end || arrays[1] <= arrays[0] || lock <= arrays[1])
		return;
	if (!strcmp(header[1].name, "Proc Array"))
		add_unlisted(list, "ProcStructLock spinlock", lock, lock + 1);
	add_unlisted(list, "PGPROC structures", arrays[0], arrays[1]);
}

static const char *read_index(const struct segment *segment, const struct remote *remote,
			      struct region_list *list)
{
	const struct segment_roots *roots = &segment->roots;
	uint64_t elements[MAX_INDEX_ENTRIES];
	struct dynahash_walk walk = { .elements = elements, .max = ARRAY_SIZE(elements) };
	const struct region *procs;
	struct pg_index_entry entry;
	struct dynahash index;

	if (!dynahash_open(&index, remote, segment->span, segment->index) ||
	    index.header.key_size != sizeof(entry.name) || index.header.entry_size < sizeof(entry))
		return "the index is not a hash table of the expected shape";
	dynahash_walk(&index, &walk);
	if (walk.damaged || walk.count == walk.max)
		return "the index has a chain that is broken or does not end";

	list->regions = calloc(walk.count + MAX_UNLISTED, sizeof(struct region));
	if (!list->regions)
		return "out of memory";
	for (size_t i = 0; i < walk.count; i++) {
		if (!remote_read(remote, elements[i] + sizeof(struct pg_hash_element), &entry,
				 sizeof(entry)))
			return "the index cannot be read";
		add(list, entry.name, entry.location, entry.size);
	}
	if (!sort(list))
		return "the index has entries that overlap";
	if (roots->proc_global) {
		procs = region_at(list->regions, list->count, roots->proc_global);
		if (!procs || strcmp(procs->name, "Proc Header") != 0)
			return "the index does not have \"Proc Header\" where ProcGlobal points";
		if (!roots->indexed_procs)
			add_procs(list, remote, procs);
	}
	add_unlisted(list, "ShmemLock", roots->shmem_lock, roots->shmem_lock + 1);
	add_unlisted(list, "MainLWLockArray", roots->lwlocks.start, roots->lwlocks.end);
	add_unlisted(list, "ShmemIndex", segment->index, index.directory);
	return NULL;
}

static struct span used_span(const struct segment *segment)
{
	return (struct span){ segment->span.start, segment->used_end };
}

static void note_tables(struct segment *segment, const struct remote *remote, uint64_t from)
{
	for (size_t i = 0; i < segment->region_count; i++) {
		struct region *region = &segment->regions[i];
		struct dynahash table;
		uint64_t directory_end;

		if ((region->span.start < from && !segment->roots.shared_allocator) ||
		    region->span.end - region->span.start <= sizeof(table.header) ||
		    !dynahash_open(&table, remote, segment->span, region->span.start))
			continue;
		/* Until 18 a table's allocation is its header and its directory, exactly. */
		directory_end = table.directory + 8 * table.header.directory_size;
		if (segment->roots.shared_allocator)
			region->entries = directory_end;
		else if (directory_end == region->span.end)
			elements_add_table(&segment->elements, region->name, region->span.start);
	}
}

/* Completes the header from the allocator that it leads to. */
static bool read_allocator(struct segment *segment, const struct remote *remote, uint64_t start,
			   struct pg_segment_header *header)
{
	uint64_t address = start + header->used;
	struct pg_allocator allocator;

	if (header->used > header->size ||
	    !remote_read(remote, address, &allocator, sizeof(allocator)))
		return false;
	segment->roots.shmem_lock = address + offsetof(struct pg_allocator, lock);
	header->used = allocator.used;
	header->index = allocator.index;
	return true;
}

static bool read_header(struct segment *segment, const struct remote *remote, struct span mapping,
			struct pg_segment_header *header)
{
	if (!remote_read(remote, mapping.start, header, sizeof(*header)) ||
	    header->magic != PG_SEGMENT_MAGIC ||
	    (segment->roots.shared_allocator &&
	     !read_allocator(segment, remote, mapping.start, header)) ||
	    header->used > header->size || !span_holds(mapping, mapping.start, header->size))
		return false;
	segment->used_end = mapping.start + header->used;
	return true;
}

/* On failure the regions stay as they were. */
static const char *load_index(struct segment *segment, const struct remote *remote)
{
	struct region_list list = { .bounds = segment->span };
	const char *problem = read_index(segment, remote, &list);
	bool first = !segment->regions;

	segment->indexed_end = segment->used_end;
	segment->indexed_ns = clock_ns(CLOCK_MONOTONIC);
	if (problem) {
		free(list.regions);
		return problem;
	}
	free(segment->regions);
	segment->regions = list.regions;
	segment->region_count = list.count;
	note_tables(segment, remote, first ? 0 : segment->roots.proc_global);

	/*
	 * Extensions' tables come after ProcGlobal, and unlike the large ones before it they may
	 * have locks in their elements. Those must still get names if the server exits.
	 */
	elements_learn_after(&segment->elements, remote, used_span(segment),
			     segment->roots.proc_global);
	return NULL;
}

/* UsedShmemSegAddr is of no use here: it is a small System V segment that only guards the start. */
static struct span mapping_around(pid_t pid, uint64_t address)
{
	struct procfs_mapping mapping;
	struct procfs_maps maps;
	struct span span = {};

	if (!procfs_maps_open(pid, &maps))
		return span;
	while (procfs_maps_next(&maps, &mapping) && mapping.start <= address) {
		if (address < mapping.end && mapping.shared)
			span = (struct span){ mapping.start, mapping.end };
	}
	procfs_maps_close(&maps);
	return span;
}

const char *segment_open(struct segment *segment, const struct remote *remote,
			 const struct segment_roots *roots)
{
	struct span mapping = mapping_around(remote->pid, roots->shmem_lock ?: roots->proc_global);
	struct pg_segment_header header;
	const char *problem;

	*segment = (struct segment){ .roots = *roots };
	if (!mapping.end)
		return "the main segment of shared memory was not found";
	if (!read_header(segment, remote, mapping, &header))
		return "shared memory does not start with the expected header";
	segment->span = (struct span){ mapping.start, mapping.start + header.size };
	segment->index = header.index;
	problem = load_index(segment, remote);
	if (problem)
		segment->index = 0;
	return problem;
}

void segment_close(struct segment *segment)
{
	elements_free(&segment->elements);
	free(segment->regions);
}

void segment_refresh(struct segment *segment, const struct remote *remote)
{
	struct pg_segment_header header;

	if (read_header(segment, remote, segment->span, &header) && segment->index &&
	    (segment->used_end != segment->indexed_end ||
	     clock_ns(CLOCK_MONOTONIC) - segment->indexed_ns > INDEX_AGAIN_NS))
		load_index(segment, remote);
}

const struct region *segment_region(const struct segment *segment, const char *name)
{
	for (size_t i = 0; i < segment->region_count; i++) {
		if (!strcmp(segment->regions[i].name, name))
			return &segment->regions[i];
	}
	return NULL;
}

static bool name_if_known(const struct segment *segment, uint64_t address, char *name, size_t size)
{
	const struct region *region = region_at(segment->regions, segment->region_count, address);
	const char *table = region ? NULL : elements_owner(&segment->elements, address);

	if (region && region->entries && address >= region->entries)
		snprintf(name, size, "%s", region->name);
	else if (region)
		snprintf(name, size, "%s+%" PRIu64, region->name, address - region->span.start);
	else if (table)
		snprintf(name, size, "%s", table);
	return region || table;
}

void segment_name_by_offset(const struct segment *segment, uint64_t address, char *name,
			    size_t size)
{
	snprintf(name, size, "shared memory+%" PRIu64, address - segment->span.start);
}

void segment_name(struct segment *segment, const struct remote *remote, uint64_t address,
		  char *name, size_t size)
{
	if (name_if_known(segment, address, name, size))
		return;
	if (remote) {
		segment_refresh(segment, remote);
		if (name_if_known(segment, address, name, size))
			return;
		if (address < segment->used_end)
			elements_search(&segment->elements, remote, used_span(segment), address);
	}
	if (!name_if_known(segment, address, name, size))
		segment_name_by_offset(segment, address, name, size);
}
