/* SPDX-License-Identifier: MIT */
/* Reads backends' rows of pg_stat_activity from shared memory. Any thread may call these. */
#ifndef SERVER_STATUS_H
#define SERVER_STATUS_H

#include "pgstall/model/activity.h"
#include "pgstall/server/server.h"

/* Where a process's shared state lies, and what else never changes once it has started. */
struct status_slot {
	uint64_t proc, entry; /* its PGPROC and its PgBackendStatus */
	uint64_t xact;	      /* in 13, its PGXACT */
	uint64_t application, text;
	pid_t server_pid; /* in the server's PID namespace */
	enum process_kind kind;
	char backend_type[SERVER_NAME_SIZE]; /* a background worker's own type */
	char client[CLIENT_SIZE];	     /* without the port; "local"; or empty */
};

#define STATEMENT_BYTES 1024 /* the default of track_activity_query_size */

/* It is read without locks, so its members may be from moments a microsecond apart. */
struct backend_status {
	enum session_state state;
	uint32_t wait_event;
	uint32_t database, user;
	uint64_t query_id;
	uint64_t transaction_start_ns, statement_start_ns, state_start_ns; /* since 1970, or 0 */

	uint32_t xid, xmin; /* 0: none */
	bool valid;	    /* false if the process has left its slot */
	bool in_transaction, in_vacuum, subxact_overflow;
	uint64_t fast_path_bits; /* as in struct proc_layout */
	uint64_t leader;	 /* for a parallel worker, its leader's PGPROC */
	char application[APPLICATION_SIZE];
};

/* Whether the layouts that all of this needs fit the server. */
bool server_reads_statuses(const struct server *server);

/*
 * Fills `slot` as far as the process has started. False if it has no entry in pg_stat_activity yet,
 * has gone, or the layouts do not fit; `kind` may be known even then.
 */
bool server_find_status(const struct server *server, pid_t pid, struct status_slot *slot);

/*
 * Reads many with few system calls. Unless it is NULL, `texts` gets the start of each one's current
 * or last statement, as raw bytes that end in NUL. It is empty if it changed while it was read.
 */
void server_read_statuses(const struct server *server, const struct status_slot *const *slots,
			  struct backend_status *statuses, char (*texts)[STATEMENT_BYTES],
			  size_t count);

/* Both of those for one process. */
bool server_read_status(const struct server *server, pid_t pid, struct status_slot *slot,
			struct backend_status *status);

/* The client of a raw SockAddr, as `struct status_slot` has it. */
void client_format(const void *address, size_t size, char client[CLIENT_SIZE]);

/* One of PostgreSQL's timestamps in nanoseconds since 1970. 0 stays 0, as does an absurd one. */
uint64_t timestamp_ns(int64_t timestamp);

#endif
