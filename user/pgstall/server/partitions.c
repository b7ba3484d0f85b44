// SPDX-License-Identifier: MIT
/* Measures arrays of LWLocks by the tranches in them, so that retuned builds fit as well. */
#include "pgstall/server/partitions.h"

#include "base/util.h"

#define MIN_INDIVIDUAL_LOCKS 32
#define MAX_MAIN_LOCKS 65536
#define PARTITIONED_TRANCHES 3 /* BufferMapping, LockManager, PredicateLockManager */
#define XLOG_INSERT_WORDS 64   /* enough to cover XLogCtlInsert */

static int tranche_at(const struct remote *remote, uint64_t lock)
{
	uint16_t tranche;

	return remote_read(remote, lock, &tranche, sizeof(tranche)) ? tranche : -1;
}

static void add_row(struct partition_map *map, uint64_t start, uint64_t end, int tranche)
{
	if (tranche > 0 && end - start > PG_LWLOCK_STRIDE && map->count < MAX_LOCK_ROWS)
		map->rows[map->count++] = (struct lock_array){ { start, end }, tranche };
}

/* Adds the row that starts at `start`, and returns where it ends. */
static uint64_t read_row(struct partition_map *map, const struct remote *remote, uint64_t start,
			 uint64_t limit)
{
	int tranche = tranche_at(remote, start);
	uint64_t end = start + PG_LWLOCK_STRIDE;

	if (tranche < 0)
		return limit;
	while (end < limit && tranche_at(remote, end) == tranche)
		end += PG_LWLOCK_STRIDE;
	add_row(map, start, end, tranche);
	return end;
}

const char *partitions_read_main(struct partition_map *map, const struct remote *remote,
				 uint64_t array, uint64_t named)
{
	uint64_t next = array, limit = array + MAX_MAIN_LOCKS * PG_LWLOCK_STRIDE;
	int individual = 0;

	*map = (struct partition_map){};
	if (!array)
		return "MainLWLockArray was not found";
	for (; tranche_at(remote, next) == individual; next += PG_LWLOCK_STRIDE)
		individual++;
	if (individual < MIN_INDIVIDUAL_LOCKS)
		return "MainLWLockArray does not start with one lock of each tranche";

	for (size_t i = 0; i < PARTITIONED_TRANCHES; i++) {
		next = read_row(map, remote, next, limit);
		if (map->count != i + 1 || map->rows[i].tranche != map->rows[0].tranche + i) {
			map->count = 0;
			return "MainLWLockArray does not have the three partitioned tranches";
		}
	}
	while (next < MIN(named, limit) && named % PG_LWLOCK_STRIDE == 0)
		next = read_row(map, remote, next, MIN(named, limit));

	map->main_array = (struct span){ array, next };
	map->individual_locks = individual;
	map->buffer_mapping_tranche = map->rows[0].tranche;
	return NULL;
}

/* XLogCtlData is private to xlog.c, but it points at the locks, which lie in its own allocation. */
static void read_wal_insert(struct partition_map *map, const struct remote *remote,
			    struct span control)
{
	uint64_t words[XLOG_INSERT_WORDS];

	if (!remote_read(remote, control.start, words, sizeof(words)))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (span_holds(control, words[i], 2 * PG_LWLOCK_STRIDE) &&
		    words[i] % PG_LWLOCK_STRIDE == 0 &&
		    tranche_at(remote, words[i]) < map->buffer_mapping_tranche &&
		    tranche_at(remote, words[i]) >= map->individual_locks)
			read_row(map, remote, words[i],
				 MIN(control.end, words[i] + MAX_MAIN_LOCKS * PG_LWLOCK_STRIDE));
	}
}

/* An SLRU is known by its shape, whoever made it: a lock for each slot, then one for each bank. */
static void read_banks(struct partition_map *map, const struct remote *remote, struct span slru,
		       int offset)
{
	uint64_t locks[2], size;
	uint32_t slots;

	if (!span_holds(slru, slru.start + offset, sizeof(uint64_t)) ||
	    !remote_read(remote, slru.start, &slots, sizeof(slots)) ||
	    !remote_read(remote, slru.start + offset - sizeof(uint64_t), locks, sizeof(locks)))
		return;
	size = (uint64_t)slots / PG_SLRU_BANK_SLOTS * PG_LWLOCK_STRIDE;
	if (locks[1] - locks[0] == (uint64_t)slots * PG_LWLOCK_STRIDE &&
	    span_holds(slru, locks[1], size))
		add_row(map, locks[1], locks[1] + size, tranche_at(remote, locks[1]));
}

void partitions_read_structures(struct partition_map *map, const struct remote *remote,
				const struct segment *segment, int bank_locks_offset)
{
	const struct region *control = segment_region(segment, "XLOG Ctl");

	if (!map->count)
		return;
	if (control)
		read_wal_insert(map, remote, control->span);
	for (size_t i = 0; bank_locks_offset && i < segment->region_count; i++)
		read_banks(map, remote, segment->regions[i].span, bank_locks_offset);
}

int partitions_find(const struct partition_map *map, uint64_t address, uint16_t tranche)
{
	for (size_t i = 0; i < map->count; i++) {
		const struct lock_array *row = &map->rows[i];

		if (row->tranche == tranche && span_holds(row->span, address, 1) &&
		    (address - row->span.start) % PG_LWLOCK_STRIDE == 0)
			return (address - row->span.start) / PG_LWLOCK_STRIDE;
	}
	return -1;
}
