// SPDX-License-Identifier: MIT
/* Reads wait events, counters and settings from a live server, without its locks. */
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

#define MAX_PROC_BYTES 1024
#define PAGE_BYTES 8192
#define MAX_CPUS 8192
#define SECONDS_1970_TO_2000 946684800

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
	reader->my_proc = server_symbol(server, "MyProc");
	reader->my_xact = server_symbol(server, "MyPgXact");
	reader->wal_usage = server_symbol(server, "pgWalUsage");
	reader->checkpoint_stats = server_symbol(server, "CheckpointStats");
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

static bool group_is_full(uint64_t bits)
{
	return ((bits | bits >> 1 | bits >> 2) & GROUP_LOW_BITS) == GROUP_LOW_BITS;
}

/* From 18 on `bits` points to several groups, and each relation can use only one of them. */
static bool fast_path_is_full(const struct activity_reader *reader, uint64_t bits)
{
	uint64_t groups[MAX_GROUPS];
	uint32_t count;

	if (!reader->fast_path_groups)
		return group_is_full(bits);
	count = group_count(reader);
	if (!remote_read(&reader->server->postmaster, bits, groups, count * sizeof(*groups)))
		return false;
	for (uint32_t i = 0; i < count; i++)
		if (group_is_full(groups[i]))
			return true;
	return false;
}

static bool find_slot(const struct activity_reader *reader, pid_t pid, struct backend_slot *slot)
{
	struct remote process = remote_sibling(&reader->server->postmaster, pid);

	/* 13 sets MyPgXact just after MyProc. */
	if (reader->my_xact) {
		uint64_t xact = remote_pointer(&process, reader->my_xact);

		if (!xact)
			return false;
		slot->overflow_flag = xact + PG_XACT_OVERFLOWED;
	}
	slot->proc = remote_pointer(&process, reader->my_proc);
	return slot->proc;
}

static enum wait_class wait_class_of(const struct layout *layout, uint32_t event)
{
	if (layout->ipc.buffer_io && event == PG_WAIT_EVENT(WAIT_CLASS_IPC, layout->ipc.buffer_io))
		return WAIT_CLASS_IO;
	return event >> 24;
}

bool activity_read_state(const struct activity_reader *reader, pid_t pid, struct backend_slot *slot,
			 struct backend_state *state)
{
	const struct remote *postmaster = &reader->server->postmaster;
	const struct proc_layout *layout = &reader->server->layout->proc;
	uint8_t proc[MAX_PROC_BYTES], overflowed = 0;
	uint32_t event, transaction;
	uint64_t bits;

	if (!reader->my_proc || (!slot->proc && !find_slot(reader, pid, slot)) ||
	    !remote_read(postmaster, slot->proc, proc, layout->size))
		return false;
	memcpy(&event, proc + layout->wait_event, sizeof(event));
	memcpy(&transaction, proc + layout->local_xid, sizeof(transaction));
	memcpy(&bits, proc + layout->fast_path_bits, sizeof(bits));
	*state = (struct backend_state){ .wait = wait_class_of(reader->server->layout, event),
					 .in_transaction = transaction };
	if (!transaction)
		return true;

	if (layout->subxact_overflowed)
		overflowed = proc[layout->subxact_overflowed];
	else if (!remote_read(postmaster, slot->overflow_flag, &overflowed, sizeof(overflowed)))
		return false;
	state->subxact_overflow = overflowed;
	state->fast_path_full = fast_path_is_full(reader, bits);
	return true;
}

bool activity_read_usage(const struct activity_reader *reader, pid_t pid,
			 struct backend_usage *usage)
{
	struct remote process = remote_sibling(&reader->server->postmaster, pid);
	struct pg_buffer_usage buffers;
	struct pg_wal_usage wal;

	if (!remote_read(&process, reader->wal_usage, &wal, sizeof(wal)) ||
	    !remote_read(&process, reader->server->variables.buffer_usage, &buffers,
			 sizeof(buffers)))
		return false;
	*usage = (struct backend_usage){ buffers.shared_hit, buffers.shared_read, wal.records,
					 wal.full_pages, wal.bytes };
	return true;
}

static uint64_t since_1970(int64_t timestamp)
{
	return timestamp > 0 ? (uint64_t)timestamp * NS_PER_US + SECONDS_1970_TO_2000 * NS_PER_S
			     : 0;
}

bool activity_read_checkpoint(const struct activity_reader *reader, pid_t pid,
			      struct checkpoint_times *times)
{
	struct remote process = remote_sibling(&reader->server->postmaster, pid);
	struct pg_checkpoint_stats stats;

	/* A checkpoint that is skipped for lack of work has a start and nothing else. */
	if (!remote_read(&process, reader->checkpoint_stats, &stats, sizeof(stats)) ||
	    stats.write <= 0)
		return false;
	*times = (struct checkpoint_times){ since_1970(stats.write), since_1970(stats.sync),
					    since_1970(stats.sync_end) };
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
	if (reader->my_proc)
		gauges[GAUGE_FAST_PATH_SLOTS] = (uint64_t)group_count(reader) * GROUP_SLOTS;
	/* From 16 on it has room to be aligned for direct I/O, which is less than a page. */
	if (buffers)
		gauges[GAUGE_SHARED_BUFFER_BYTES] =
			(buffers->span.end - buffers->span.start) / PAGE_BYTES * PAGE_BYTES;
	if (remote_read(&server->postmaster, reader->wal_compression, &compression,
			sizeof(compression)))
		gauges[GAUGE_WAL_COMPRESSION] = compression ? TOGGLE_ON : TOGGLE_OFF;
}
