/* SPDX-License-Identifier: MIT */
/* What a live server's memory says about its work: wait events, counters and settings. */
#ifndef SERVER_ACTIVITY_H
#define SERVER_ACTIVITY_H

#include "pgstall/model/activity.h"
#include "pgstall/server/layout.h"
#include "pgstall/server/server.h"

/* Run-time addresses of the server's variables; 0 where the executable lacks one. */
struct activity_reader {
	const struct server *server;
	uint64_t my_proc, my_xact, wal_usage, checkpoint_stats;
	uint64_t max_connections, max_locks, fast_path_groups, wal_compression;
	enum toggle huge_pages;
};

/* Where a backend's shared state lies, which never changes. Zeroed, it is still to be found. */
struct backend_slot {
	uint64_t proc, overflow_flag;
};

struct backend_state {
	enum wait_class wait; /* waiting for another's I/O on a buffer counts as I/O */
	bool in_transaction, fast_path_full, subxact_overflow;
};

/* Since the backend began. */
struct backend_usage {
	uint64_t buffer_hits, buffer_reads, wal_records, wal_full_pages, wal_bytes;
};

/* When each phase of the last checkpoint began, since 1970; 0 if it has yet to. */
struct checkpoint_times {
	uint64_t write_ns, sync_ns, done_ns;
};

struct statement_state {
	uint64_t entries;
	uint64_t median_usage; /* its bits; each eviction computes it anew */
	uint64_t evictions;
	bool counts_evictions; /* 13 does not */
};

/* Nothing that depends on a layout is read from a server whose version is not known. */
void activity_reader_open(struct activity_reader *reader, const struct server *server);

/* Each is false if the process is gone, or has no such thing. */
bool activity_read_state(const struct activity_reader *reader, pid_t pid, struct backend_slot *slot,
			 struct backend_state *state);
bool activity_read_usage(const struct activity_reader *reader, pid_t pid,
			 struct backend_usage *usage);
bool activity_read_checkpoint(const struct activity_reader *reader, pid_t pid,
			      struct checkpoint_times *times);

/* These two are for the thread that names things. */
bool activity_read_statements(const struct activity_reader *reader, struct statement_state *state);
void activity_read_settings(const struct activity_reader *reader, uint64_t gauges[GAUGE_COUNT]);

#endif
