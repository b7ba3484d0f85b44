/* SPDX-License-Identifier: MIT */
/* What the addresses in a live server mean. Every string that comes out has been cleaned. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "pgstall/model/terms.h"
#include "pgstall/model/who.h"
#include "pgstall/server/cluster.h"

#define SERVER_NAME_SIZE 96

struct server;

/* Layouts that are checked against the live server. Each can fail alone. */
enum server_check {
	CHECK_VERSION,
	CHECK_SHMEM_INDEX,
	CHECK_TRANCHE_NAMES,
	CHECK_LWLOCK_ARRAY,
	CHECK_HASH_TABLE,
	CHECK_WAIT_EVENT,
	CHECK_HELD_LWLOCKS,
	CHECK_BACKEND_ENTRY,
	CHECK_BUFFERS,
	CHECK_PINNED_BUFFERS,
	CHECK_PROCS,
	CHECK_WAIT_EVENT_NAMES,
	CHECK_COUNT,
};

struct check_result {
	const char *what;	 /* "shared memory index" */
	const char *unavailable; /* what is missing if it fails: "spinlock names" */
	char problem[160];	 /* empty if it fits */
};

/* What the probes read. Run-time addresses; 0 where missing or where the check failed. */
struct server_facts {
	uint64_t wait_event_pointer; /* &my_wait_event_info; not in 13, which is no problem */
	uint64_t held_lwlocks, num_held_lwlocks;
	uint32_t table_name_offset, table_shared_offset; /* in an HTAB */

	uint64_t backend_entry_pointer; /* &MyBEEntry, which is NULL as a process starts and ends */
	uint32_t entry_query_id_offset; /* 64 bits; not in 13. The other fields have 32. */
	uint32_t entry_database_offset, entry_user_offset, entry_backend_type_offset;

	/* A descriptor starts with its page, laid out as a struct page. */
	uint64_t buffer_descriptors_pointer,
		buffer_count_pointer; /* &BufferDescriptors, &NBuffers */
	uint32_t buffer_descriptor_size, content_lock_offset, buffer_state_offset;

	uint32_t lock_manager_tranche, buffer_content_tranche;

	/* From 19. buffer_content_tranche is then CONTENT_LOCK_TRANCHE. */
	bool own_content_locks;
	uint64_t pinned_buffers; /* PrivateRefCountArray */
};

struct lwlock_name {
	char name[SERVER_NAME_SIZE]; /* as in pg_stat_activity.wait_event, else "tranche N" */
	int partition;		     /* its index in a partitioned or named tranche, or -1 */
};

/* Counters that advance as a backend works, whatever its speed. They wrap. */
struct backend_progress {
	uint32_t transactions;
	uint64_t buffers; /* buffer accesses */
};

/* Fails only for lack of memory. `cluster` must outlive it. */
struct server *server_open(const struct cluster *cluster, struct error *error);
void server_close(struct server *server);

/*
 * Learns of new structures and tranches now, so that they have names even if the server exits
 * before anyone asks. Naming does not need it otherwise. It is cheap enough to call every second.
 */
void server_refresh(struct server *server);

/* How often a crash has been seen to give the server new shared memory. */
uint64_t server_crash_restarts(const struct server *server);

const struct check_result *server_check(const struct server *server, enum server_check check);
const struct server_facts *server_facts(const struct server *server);

/*
 * Names keep working after the server has gone. `pid` is a process that used the address; it is
 * asked, if it still lives, about what is private to it. `address` may be 0.
 */
void server_name_lwlock(struct server *server, pid_t pid, uint64_t address, uint16_t tranche,
			struct lwlock_name *name);
/* "XLOG Ctl+0". False, with `name` untouched, if nothing is known about the address. */
bool server_name_address(struct server *server, pid_t pid, uint64_t address,
			 char name[SERVER_NAME_SIZE]);
/* A constant string of the server or an extension: from `pid`, or else from the postmaster. */
bool server_read_constant(struct server *server, pid_t pid, uint64_t address, char *text,
			  size_t size);
/* The wait events of the two group updates, which versions spell differently. */
const char *server_group_update_name(const struct server *server, bool proc_array);

/* `raw` is a LOCKTAG. */
void server_describe_lock_tag(const struct server *server, const uint8_t raw[16],
			      struct lock_tag *tag);
/*
 * As in pg_stat_activity.backend_type, except that every kind of background worker is "background
 * worker". NULL if the number is not known.
 */
const char *server_backend_type_name(const struct server *server, uint32_t type);

/* 0 or empty: there is none. */
/* The rest only read `server`, so any thread may call them. */
/* The page in the buffer whose descriptor holds an address: its content lock or its header. */
bool server_read_page(const struct server *server, uint64_t address, struct page *page);
/* pg_postmaster_start_time(), in microseconds since 2000; or 0. */
uint64_t server_start_time(const struct server *server);
bool server_read_identity(const struct server *server, pid_t pid, struct backend_identity *out);
bool server_read_progress(const struct server *server, pid_t pid, struct backend_progress *out);
/* True for the checkpointer and its like, which serve no database. */
bool server_is_auxiliary(const struct server *server, pid_t pid);

/* A shared library that a process of the server has loaded. */
struct library {
	char path[PATH_MAX]; /* cleaned, for messages */
	int fd;		     /* the mapped file itself; closed after the call */
	uint64_t start;	     /* where its first byte is mapped */
};

/* Calls `visit` for each library of `pid`. -1 if the process is gone. */
int server_each_library(const struct server *server, pid_t pid,
			void (*visit)(const struct library *library, void *context), void *context);

#endif
