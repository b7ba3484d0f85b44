// SPDX-License-Identifier: MIT
/* Reads counters and sizes from a live server, without its locks. */
#include "pgstall/server/activity.h"

#include <sched.h>
#include <stddef.h>
#include <string.h>

#include "base/util.h"
#include "pgstall/server/procfs.h"
#include "pgstall/server/state.h"

/* A group is 16 slots of 3 bits, one for each weak lock mode. */
#define GROUP_SLOTS 16
#define GROUP_LOW_BITS 0x249249249249ULL
#define MAX_GROUPS 1024

#define PAGE_BYTES 8192
#define MAX_CPUS 8192

/* huge_pages = try leaves no trace in the server before 17, but the kernel names the mapping. */
static enum toggle find_huge_pages(const struct server *server)
{
	enum toggle huge_pages = TOGGLE_UNKNOWN;
	struct procfs_mapping mapping;
	struct procfs_maps maps;

	if (!procfs_maps_open(server->postmaster.pid, &maps))
		return huge_pages;
	while (procfs_maps_next(&maps, &mapping)) {
		if (mapping.start != server->current->segment.span.start)
			continue;
		if (strstr(mapping.path, "/anon_hugepage"))
			huge_pages = TOGGLE_ON;
		else if (strstr(mapping.path, "/dev/zero"))
			huge_pages = TOGGLE_OFF;
	}
	procfs_maps_close(&maps);
	return huge_pages;
}

/* 0 if it cannot be read or is negative. */
static uint32_t read_setting(const struct activity_reader *reader, uint64_t address)
{
	int32_t value;

	return remote_read(&reader->server->postmaster, address, &value, sizeof(value))
		       ? MAX(value, 0)
		       : 0;
}

static uint32_t group_count(const struct activity_reader *reader)
{
	uint32_t count =
		reader->fast_path_groups ? read_setting(reader, reader->fast_path_groups) : 1;

	return count <= MAX_GROUPS ? count : 0;
}

void activity_reader_open(struct activity_reader *reader, const struct server *server)
{
	*reader = (struct activity_reader){
		.server = server,
		.max_connections = server_symbol(server, "MaxConnections"),
		.max_locks = server_symbol(server, "max_locks_per_xact"),
		.fast_path_groups = server_symbol(server, "FastPathLockGroupsPerBackend"),
		.wal_compression = server_symbol(server, "wal_compression"),
		.huge_pages = find_huge_pages(server),
	};
	if (!server_fits(server, CHECK_VERSION) || !server_fits(server, CHECK_PROCS))
		return;
	reader->wal_usage = server_symbol(server, "pgWalUsage");
	reader->transam = server_symbol(server, "TransamVariables")
				  ?: server_symbol(server, "ShmemVariableCache");
	reader->group_count = group_count(reader);
}

static bool group_is_full(uint64_t bits)
{
	return ((bits | bits >> 1 | bits >> 2) & GROUP_LOW_BITS) == GROUP_LOW_BITS;
}

/* From 18 on `bits` points to several groups, and each relation can use only one of them. */
bool activity_fast_path_is_full(const struct activity_reader *reader, uint64_t bits)
{
	uint64_t groups[MAX_GROUPS];
	uint32_t count = reader->group_count;

	if (!reader->fast_path_groups)
		return group_is_full(bits);
	if (!remote_read(&reader->server->postmaster, bits, groups, count * sizeof(*groups)))
		return false;
	for (uint32_t i = 0; i < count; i++)
		if (group_is_full(groups[i]))
			return true;
	return false;
}

enum wait_class activity_wait_class(const struct activity_reader *reader, uint32_t event)
{
	uint16_t buffer_io = reader->server->layout->ipc.buffer_io;

	if (buffer_io && event == PG_WAIT_EVENT(WAIT_CLASS_IPC, buffer_io))
		return WAIT_CLASS_IO;
	return event >> 24;
}

bool activity_read_usage(const struct activity_reader *reader, pid_t pid,
			 struct backend_usage *usage)
{
	struct remote process = remote_sibling(&reader->server->postmaster, pid);
	const struct variables *variables = &reader->server->variables;
	struct pg_buffer_usage buffers;
	struct pg_wal_usage wal;
	uint32_t next = 0;
	const struct remote_piece pieces[] = {
		REMOTE_PIECE(reader->wal_usage, wal),
		REMOTE_PIECE(variables->buffer_usage, buffers),
		REMOTE_PIECE(variables->next_transaction, next),
	};

	if (!remote_gather(&process, pieces, ARRAY_SIZE(pieces) - !variables->next_transaction))
		return false;
	*usage = (struct backend_usage){ buffers.shared_hit, buffers.shared_read, wal.records,
					 wal.full_pages,     wal.bytes,		  next };
	return true;
}

bool activity_read_xids(const struct activity_reader *reader, struct xid_counts *counts)
{
	const struct remote *postmaster = &reader->server->postmaster;
	struct pg_transam transam;

	if (!remote_read(postmaster, remote_pointer(postmaster, reader->transam), &transam,
			 sizeof(transam)))
		return false;
	counts->next = transam.next_xid;
	counts->ended = reader->server->layout->major < 14 ? transam.latest_ended : transam.ended;
	return true;
}

static bool shared_word_read(const struct server *server, const char *name, uint64_t offset,
			     uint32_t *word)
{
	const struct region *region = segment_region(&server->current->segment, name);

	return region && server_fits(server, CHECK_VERSION) &&
	       remote_read(&server->postmaster, region->span.start + offset, word, sizeof(*word));
}

bool activity_read_parallel_launches(const struct activity_reader *reader, uint32_t *count)
{
	return shared_word_read(reader->server, "Background Worker Data", PG_PARALLEL_REGISTERED,
				count);
}

bool activity_read_free_list(const struct activity_reader *reader, bool *stocked)
{
	uint32_t first;

	if (reader->server->layout->major >= 19 ||
	    !shared_word_read(reader->server, "Buffer Strategy Status", PG_FIRST_FREE_BUFFER,
			      &first))
		return false;
	*stocked = (int32_t)first >= 0;
	return true;
}

bool activity_read_statements(const struct activity_reader *reader, struct statement_state *state)
{
	const struct server *server = reader->server;
	const struct segment *segment = &server->current->segment;
	const struct region *shared = segment_region(segment, "pg_stat_statements");
	const struct region *hash = segment_region(segment, "pg_stat_statements hash");
	struct pg_statements_state raw = { 0 };
	struct dynahash table;
	uint64_t start;
	size_t size;

	if (!shared || !hash)
		return false;
	start = shared->span.start + server->layout->statements_extra;
	size = shared->span.end - start;
	if ((size != sizeof(raw) && size != offsetof(struct pg_statements_state, evictions)) ||
	    !remote_read(&server->postmaster, start, &raw, size) ||
	    !dynahash_open(&table, &server->postmaster, segment->span, hash->span.start))
		return false;
	/* A table without partitions uses only its first free list. */
	*state = (struct statement_state){ .entries = MAX(table.header.free_lists[0].entries, 0),
					   .median_usage = raw.median_usage,
					   .evictions = raw.evictions,
					   .counts_evictions = size == sizeof(raw) };
	return true;
}

static uint64_t cpu_count(pid_t pid)
{
	cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];

	return sched_getaffinity(pid, sizeof(cpus), cpus) ? 0 : CPU_COUNT_S(sizeof(cpus), cpus);
}

void activity_read_settings(const struct activity_reader *reader, uint64_t gauges[GAUGE_COUNT])
{
	const struct server *server = reader->server;
	const struct region *buffers = segment_region(&server->current->segment, "Buffer Blocks");
	uint8_t compression; /* a bool until 14, then an enum */

	if (!remote_is_alive(&server->postmaster))
		return;
	gauges[GAUGE_CPUS] = cpu_count(server->postmaster.pid);
	gauges[GAUGE_MAX_CONNECTIONS] = read_setting(reader, reader->max_connections);
	gauges[GAUGE_MAX_LOCKS] = read_setting(reader, reader->max_locks);
	gauges[GAUGE_HUGE_PAGES] = reader->huge_pages;
	gauges[GAUGE_FAST_PATH_SLOTS] = (uint64_t)reader->group_count * GROUP_SLOTS;
	/* From 16 on it has room to be aligned for direct I/O, which is less than a page. */
	if (buffers)
		gauges[GAUGE_SHARED_BUFFER_BYTES] =
			(buffers->span.end - buffers->span.start) / PAGE_BYTES * PAGE_BYTES;
	if (remote_read(&server->postmaster, reader->wal_compression, &compression,
			sizeof(compression)))
		gauges[GAUGE_WAL_COMPRESSION] = compression ? TOGGLE_ON : TOGGLE_OFF;
}
