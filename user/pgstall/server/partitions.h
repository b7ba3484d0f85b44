/* SPDX-License-Identifier: MIT */
/* The arrays in which several LWLocks share a tranche, and a lock's place in them. */
#ifndef SERVER_PARTITIONS_H
#define SERVER_PARTITIONS_H

#include "pgstall/server/segment.h"

#define MAX_LOCK_ROWS 256
#define LOCK_MANAGER_ROW 1 /* after BufferMapping */

struct lock_array {
	struct span span;
	uint16_t tranche;
};

/* Zeroed, it is empty. */
struct partition_map {
	struct lock_array rows[MAX_LOCK_ROWS];
	size_t count;
	struct span main_array;
	int individual_locks;
	uint16_t buffer_mapping_tranche;
};

/*
 * `array` is MainLWLockArray. `named` is NamedLWLockTrancheArray, which lies just after it, or 0.
 * Returns what does not fit, or NULL.
 */
const char *partitions_read_main(struct partition_map *map, const struct remote *remote,
				 uint64_t array, uint64_t named);

/* WALInsert's locks, and those of SLRU banks unless `bank_locks_offset` is 0. */
void partitions_read_structures(struct partition_map *map, const struct remote *remote,
				const struct segment *segment, int bank_locks_offset);

/* -1 if it is in no array. */
int partitions_find(const struct partition_map *map, uint64_t address, uint16_t tranche);

#endif
