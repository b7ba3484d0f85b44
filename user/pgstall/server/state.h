/* SPDX-License-Identifier: MIT */
/* The state behind server.h, shared by the files that implement it. */
#ifndef SERVER_STATE_H
#define SERVER_STATE_H

#include "binary/statics.h"
#include "pgstall/server/dynamic.h"
#include "pgstall/server/partitions.h"
#include "pgstall/server/server.h"
#include "pgstall/server/tranches.h"

#define CONSTANT_SLOTS 512
#define MAX_LOCK_TYPES 32

/* Run-time addresses of the server's variables; 0 where the executable lacks one. */
struct variables {
	uint64_t shmem_lock, guard_segment, proc_global, main_lwlocks, named_tranches;
	uint64_t buffer_usage, next_transaction, buffer_table;
	uint64_t database, backend_type, processing_mode, own_pid, own_proc, worker_entry;
	uint64_t own_xact;
	uint64_t start_time;
	struct tranche_roots tranches;
};

/* After a crash the postmaster makes new shared memory, often at the same address. */
struct generation_id {
	uint64_t proc_global;
	uint32_t dsm_control; /* random, and 0 until the segment is ready */
};

/* What is known about one life of the shared memory. */
struct generation {
	struct generation_id id;
	struct segment segment;
	struct partition_map partitions;
	struct tranche_map tranches;
};

struct constant {
	uint64_t address;
	pid_t pid; /* the postmaster's, if it is the same in every process */
	char text[SERVER_NAME_SIZE];
};

struct server {
	/* Constant after server_open. */
	const struct cluster *cluster;
	const struct layout *layout;
	struct remote postmaster;
	struct variables variables;
	struct server_facts facts;
	struct check_result checks[CHECK_COUNT];
	char lock_types[MAX_LOCK_TYPES][sizeof(((struct lock_tag *)0)->type)];
	size_t statement_bytes; /* that are read of a statement's text */

	/* For the thread that names things. */
	struct generation *current, *previous;
	uint64_t crash_restarts;
	struct dynamic_cache dynamic;
	struct wait_event_map *wait_events;
	struct constant constants[CONSTANT_SLOTS];
};

static inline bool server_fits(const struct server *server, enum server_check check)
{
	return !server->checks[check].problem[0];
}

/* The run-time address of a link-time one, unless that is 0. */
static inline uint64_t server_relocate(const struct server *server, uint64_t address)
{
	return address ? server->cluster->bias + address : 0;
}

uint64_t server_symbol(const struct server *server, const char *name);

/* checks.c. Each records its own problems; `problem` may be NULL. */
void checks_init(struct server *server);
void checks_record(struct server *server, enum server_check check, const char *problem);
void checks_version(struct server *server, const struct partition_map *partitions);
void checks_probe_facts(struct server *server, const struct statics *statics);

/* Whether a process agrees with a layout: 1 if so, 0 if not, -1 if it cannot tell. */
typedef int witness_fn(const struct server *server, const struct remote *process,
		       uint64_t variable);
/* False if children were able to tell and none agreed. */
bool checks_ask_children(const struct server *server, witness_fn *witness, uint64_t variable);

/* procs.c. The number of PGPROCs, or 0. They move when the postmaster makes new shared memory. */
uint32_t procs_locate(const struct server *server, uint64_t *first);

/* objects.c. The buffer descriptor that holds an address, or 0. */
uint64_t descriptor_around(const struct server *server, uint64_t address);

/* status.c and wait_events.c. */
void statuses_open(struct server *server);
void wait_events_close(struct server *server);

/* identity.c, objects.c, procs.c and wait_events.c. Each returns what does not fit, or NULL. */
const char *identity_open(struct server *server);
const char *objects_open(struct server *server);
const char *procs_open(const struct server *server);
const char *wait_events_open(struct server *server);

#endif
