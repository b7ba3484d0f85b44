// SPDX-License-Identifier: MIT
/* Reads what pg_oncpu has counted of its spins for LWLocks. */
#include "pgstall/server/hint_stats.h"

#include <stdio.h>

#include "pg_oncpu/tranche_stats.h"
#include "pgstall/server/state.h"

_Static_assert(HINT_STATS_ROWS == TRANCHE_STATS_ROWS, "one row of ours for each of pg_oncpu's");

static void row_add_shard(struct hint_spins *row, const uint64_t *counters)
{
	row->won += counters[TRANCHE_WON];
	row->timeouts += counters[TRANCHE_TIMEOUTS];
	row->off_cpu += counters[TRANCHE_OFF_CPU];
	row->skipped += counters[TRANCHE_SKIPPED];
	row->deferred += counters[TRANCHE_DEFERRED];
	row->yields += counters[TRANCHE_YIELDS];
	row->won_ns += counters[TRANCHE_WON_NS];
	row->wasted_ns += counters[TRANCHE_WASTED_NS];
}

enum hint_stats_result hint_stats_read(const struct server *server,
				       struct hint_spins rows[HINT_STATS_ROWS])
{
	const struct region *region = segment_region(&server->current->segment, TRANCHE_STATS_NAME);
	uint64_t shard[TRANCHE_STATS_ROWS][TRANCHE_COUNTERS], address;
	uint32_t header[2];

	if (!region ||
	    !remote_read(&server->postmaster, region->span.start, header, sizeof(header)))
		return HINT_STATS_ABSENT;
	if (header[0] != TRANCHE_STATS_MAGIC || header[1] != TRANCHE_STATS_VERSION ||
	    !span_holds(region->span, region->span.start, sizeof(struct tranche_stats)))
		return HINT_STATS_FOREIGN;
	memset(rows, 0, HINT_STATS_ROWS * sizeof(*rows));
	address = region->span.start + offsetof(struct tranche_stats, counters);
	for (int i = 0; i < TRANCHE_STATS_SHARDS; i++, address += sizeof(shard)) {
		if (!remote_read(&server->postmaster, address, shard, sizeof(shard)))
			return HINT_STATS_ABSENT;
		for (size_t row = 0; row < TRANCHE_STATS_ROWS; row++)
			row_add_shard(&rows[row], shard[row]);
	}
	return HINT_STATS_READ;
}

void hint_stats_key(struct server *server, size_t row, struct hint_spin_key *key)
{
	uint16_t tranche = row == TRANCHE_ROW_CONTENT ? server->facts.buffer_content_tranche : row;
	struct lwlock_name name = { .name = OTHERS };

	if (row != TRANCHE_ROW_OTHERS)
		server_name_lwlock(server, server->postmaster.pid, 0, tranche, &name);
	*key = (struct hint_spin_key){ 0 };
	snprintf(key->tranche, sizeof(key->tranche), "%s", name.name);
}
