/* SPDX-License-Identifier: MIT */
/* What a live server's memory says about its work: its counters and its sizes. */
#ifndef SERVER_ACTIVITY_H
#define SERVER_ACTIVITY_H

#include "pgstall/model/activity.h"
#include "pgstall/server/layout.h"
#include "pgstall/server/server.h"

/* Run-time addresses of the server's variables; 0 where the executable lacks one. */
struct activity_reader {
	const struct server *server;
	uint64_t wal_usage, transam;
	uint64_t max_connections, max_locks, fast_path_groups, wal_compression;
	uint32_t group_count; /* of each backend's fast-path slots; 0 if that is not known */
	enum toggle huge_pages;
};

/* Since the backend began. */
struct backend_usage {
	uint64_t buffer_hits, buffer_reads, wal_records, wal_full_pages, wal_bytes;
	uint32_t next_transaction; /* its next local id, which wraps; 0 if that is not known */
};

/* These wrap. */
struct xid_counts {
	uint32_t next, ended;
};

struct statement_state {
	uint64_t entries;
	uint64_t median_usage; /* its bits; each eviction computes it anew */
	uint64_t evictions;
	bool counts_evictions; /* 13 does not */
};

/* Nothing that depends on a layout is read from a server whose version is not known. */
void activity_reader_open(struct activity_reader *reader, const struct server *server);

/* `bits` are those of a struct backend_status. */
bool activity_fast_path_is_full(const struct activity_reader *reader, uint64_t bits);

/* Waiting for another's I/O on a buffer counts as I/O. */
enum wait_class activity_wait_class(const struct activity_reader *reader, uint32_t event);

/* Each is false if the process is gone, or has no such thing. */
bool activity_read_usage(const struct activity_reader *reader, pid_t pid,
			 struct backend_usage *usage);
bool activity_read_xids(const struct activity_reader *reader, struct xid_counts *counts);

/* The rest are for the thread that names things. */
bool activity_read_parallel_launches(const struct activity_reader *reader, uint32_t *count);
bool activity_read_free_list(const struct activity_reader *reader, bool *stocked);
bool activity_read_statements(const struct activity_reader *reader, struct statement_state *state);
void activity_read_settings(const struct activity_reader *reader, uint64_t gauges[GAUGE_COUNT]);

#endif
