// SPDX-License-Identifier: MIT
/* Finds the runs of memory that the elements of each shared hash table occupy. */
#include "pgstall/server/elements.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"

#define MAX_RUNS 1024
#define SEARCH_ELEMENTS 65536 /* about 0.1 s */
#define LEARN_ELEMENTS 8192   /* pg_stat_statements has 5,000 by default */

/*
 * Holes that are bridged, in elements. A whole walk misses only elements that moved during it, and
 * another table's allocation, of 32 elements or more, hardly fits. A partial walk is a sample.
 */
#define HOLE_AFTER_WHOLE_WALK 16
#define HOLE_AFTER_PARTIAL_WALK 4096

#define WALK_AGAIN_NS (5 * NS_PER_S)
#define TIME_SHARE 50		   /* walks take a fiftieth of the time, */
#define BURST_NS (500 * NS_PER_MS) /* once they have used up this much */

void elements_add_table(struct element_map *map, const char *name, uint64_t header)
{
	for (size_t i = 0; i < map->count; i++) {
		if (map->tables[i].header == header)
			return;
	}
	if (map->count == MAX_TABLES)
		return;
	map->tables[map->count].header = header;
	snprintf(map->tables[map->count++].name, REGION_NAME_SIZE, "%s", name);
}

void elements_free(struct element_map *map)
{
	for (size_t i = 0; i < map->count; i++)
		free(map->tables[i].runs);
}

static int compare_with_run(const void *address, const void *run)
{
	const struct span *span = run;

	return (*(const uint64_t *)address >= span->end) -
	       (*(const uint64_t *)address < span->start);
}

static bool owns(const struct element_table *table, uint64_t address)
{
	return table->runs && bsearch(&address, table->runs, table->run_count, sizeof(struct span),
				      compare_with_run);
}

const char *elements_owner(const struct element_map *map, uint64_t address)
{
	for (size_t i = 0; i < map->count; i++) {
		if (owns(&map->tables[i], address))
			return map->tables[i].name;
	}
	return NULL;
}

static int compare_runs(const void *one, const void *other)
{
	const struct span *a = one, *b = other;

	return (a->start > b->start) - (a->start < b->start);
}

/* Adds the walk's elements to what earlier walks found. */
static void merge(struct element_table *table, const struct dynahash_walk *walk, uint64_t stride)
{
	uint64_t bridged =
		walk->count < walk->max ? HOLE_AFTER_WHOLE_WALK : HOLE_AFTER_PARTIAL_WALK;
	size_t count = table->run_count + walk->count, last = 0;
	struct span *runs = walk->count ? reallocarray(table->runs, count, sizeof(*runs)) : NULL;

	if (!runs)
		return;
	for (size_t i = 0; i < walk->count; i++)
		runs[table->run_count + i] =
			(struct span){ walk->elements[i], walk->elements[i] + stride };
	qsort(runs, count, sizeof(*runs), compare_runs);
	for (size_t i = 1; i < count; i++) {
		uint64_t hole = runs[i].start - MIN(runs[last].end, runs[i].start);

		if (hole % stride == 0 && hole / stride <= bridged)
			runs[last].end = MAX(runs[last].end, runs[i].end);
		else if (last + 1 < MAX_RUNS)
			runs[++last] = runs[i];
	}
	table->run_count = last + 1;
	table->runs = reallocarray(runs, table->run_count, sizeof(*runs)) ?: runs;
}

/* An address that no table owns is asked about again and again, and must not keep us walking. */
static bool may_walk(const struct element_map *map, const struct element_table *table,
		     struct span used, uint64_t now)
{
	return map->busy_until_ns < now + TIME_SHARE * BURST_NS &&
	       (table->walked_used != used.end || now - table->walked_ns > WALK_AGAIN_NS);
}

/* Returns how many elements it saw. */
static size_t walk_table(struct element_map *map, struct element_table *table,
			 const struct remote *remote, struct span used, size_t max)
{
	struct dynahash_walk walk = { .max = max, .with_free = true };
	uint64_t now = clock_ns(CLOCK_MONOTONIC), spent = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct dynahash hash;

	if (!may_walk(map, table, used, now))
		return 0;
	walk.elements = calloc(max, sizeof(*walk.elements));
	if (walk.elements && dynahash_open(&hash, remote, used, table->header)) {
		dynahash_walk(&hash, &walk);
		merge(table, &walk, hash.stride);
	}
	free(walk.elements);

	/* A search may yet get further than a shorter walk did. */
	if (walk.count < max || max == SEARCH_ELEMENTS) {
		table->walked_ns = now;
		table->walked_used = used.end;
	}
	spent = clock_ns(CLOCK_THREAD_CPUTIME_ID) - spent;
	map->busy_until_ns = MAX(map->busy_until_ns, now) + TIME_SHARE * spent;
	return walk.count;
}

/* Elements follow their header, most of them directly, so the nearest table is the likeliest. */
void elements_search(struct element_map *map, const struct remote *remote, struct span used,
		     uint64_t address)
{
	for (size_t i = map->count; i--;) {
		struct element_table *table = &map->tables[i];

		if (table->header < address &&
		    walk_table(map, table, remote, used, SEARCH_ELEMENTS) && owns(table, address))
			return;
	}
}

void elements_learn_after(struct element_map *map, const struct remote *remote, struct span used,
			  uint64_t address)
{
	size_t left = LEARN_ELEMENTS;

	for (size_t i = map->count; left && i--;) {
		struct element_table *table = &map->tables[i];

		if (table->header > address && !table->runs)
			left -= walk_table(map, table, remote, used, left);
	}
}
