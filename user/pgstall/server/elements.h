/* SPDX-License-Identifier: MIT */
/* Which shared hash table owns an address. ShmemIndex lists their headers but no elements. */
#ifndef SERVER_ELEMENTS_H
#define SERVER_ELEMENTS_H

#include "pgstall/server/dynahash.h"

#define MAX_TABLES 64
#define REGION_NAME_SIZE 49

struct element_table {
	char name[REGION_NAME_SIZE];
	uint64_t header;
	struct span *runs; /* of elements; sorted and disjoint */
	size_t run_count;
	uint64_t walked_ns, walked_used; /* when, and how much of the segment was in use then */
};

/* Zeroed, it is empty. */
struct element_map {
	struct element_table tables[MAX_TABLES];
	size_t count;
	uint64_t busy_until_ns; /* see may_walk() */
};

void elements_add_table(struct element_map *map, const char *name, uint64_t header);
void elements_free(struct element_map *map);

/* From what is already known. NULL if none. */
const char *elements_owner(const struct element_map *map, uint64_t address);

/* `used` is the allocated part of the segment. Both ration the time that they take. */
void elements_search(struct element_map *map, const struct remote *remote, struct span used,
		     uint64_t address);
void elements_learn_after(struct element_map *map, const struct remote *remote, struct span used,
			  uint64_t address);

#endif
