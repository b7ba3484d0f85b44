// SPDX-License-Identifier: MIT
/* Tests what the probes will assume against the live postmaster. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "pgstall/server/datadir.h"
#include "pgstall/server/procfs.h"
#include "pgstall/server/state.h"

#define MAX_WITNESSES 16

static const struct check_result backends[CHECK_COUNT] = {
	[CHECK_VERSION] = { "server version",
			    "group updates, modes, content locks of 19 and later, SLRU banks, backend types, activity",
			    "" },
	[CHECK_SHMEM_INDEX] = { "shared memory index",
				"spinlock names, WALInsert and SLRU partitions", "" },
	[CHECK_TRANCHE_NAMES] = { "tranche names", "LWLock names", "" },
	[CHECK_LWLOCK_ARRAY] = { "LWLock array", "LWLock partitions", "" },
	[CHECK_HASH_TABLE] = { "hash table layout", "hash table names", "" },
	[CHECK_WAIT_EVENT] = { "wait event pointer", "wait events of backends", "" },
	[CHECK_HELD_LWLOCKS] = { "list of held LWLocks", "LWLock holders", "" },
	[CHECK_BACKEND_ENTRY] = { "backend status", "queries, databases, users and backend types",
				  "" },
	[CHECK_BUFFERS] = { "buffer descriptors", "pages", "" },
	[CHECK_PINNED_BUFFERS] = { "list of pinned buffers", "holders of content locks", "" },
	[CHECK_PROCS] = { "process array", "lists of waiters", "" },
	[CHECK_WAIT_EVENT_NAMES] = { "wait event names", "names of wait events", "" },
};

void checks_init(struct server *server)
{
	memcpy(server->checks, backends, sizeof(backends));
}

void checks_record(struct server *server, enum server_check check, const char *problem)
{
	struct check_result *result = &server->checks[check];

	snprintf(result->problem, sizeof(result->problem), "%s", problem ?: "");
}

static int major_of_data(pid_t pid)
{
	int fd = procfs_open(pid, "cwd", O_PATH | O_DIRECTORY), major;

	if (fd < 0)
		return 0;
	major = datadir_number(fd, "PG_VERSION");
	close(fd);
	return major;
}

void checks_version(struct server *server, const struct partition_map *partitions)
{
	const struct cluster *cluster = server->cluster;
	struct check_result *result = &server->checks[CHECK_VERSION];
	int expected = server->layout->individual_lwlocks, data = major_of_data(cluster->pid);

	if (!cluster->major)
		checks_record(server, CHECK_VERSION, "the executable has no version string");
	else if (cluster->major != server->layout->major)
		snprintf(result->problem, sizeof(result->problem),
			 "PostgreSQL %d is newer than this pgstall, which knows %d to %d",
			 cluster->major, OLDEST_MAJOR, NEWEST_MAJOR);
	else if (strstr(cluster->version, "beta") || strstr(cluster->version, "devel"))
		snprintf(result->problem, sizeof(result->problem),
			 "PostgreSQL %s is older than the release whose layouts pgstall knows",
			 cluster->version);
	else if (data > 0 && data != cluster->major)
		snprintf(result->problem, sizeof(result->problem),
			 "the executable says %d, but PG_VERSION says %d", cluster->major, data);
	else if (partitions->count && partitions->individual_locks != expected)
		snprintf(result->problem, sizeof(result->problem),
			 "the server has %d individual LWLocks, but a stock %d has %d",
			 partitions->individual_locks, cluster->major, expected);
}

/* `extra` is how many more bytes than ours an HTAB may have before its name. */
static const char *hash_table_problem(struct server *server, uint32_t extra)
{
	const struct remote *postmaster = &server->postmaster;
	uint64_t address = remote_pointer(postmaster, server->variables.buffer_table), key_size;
	uint64_t header = remote_pointer(postmaster, address);
	struct pg_hash_table table; /* read so that its last fields are in place */
	char name[SERVER_NAME_SIZE];

	if (!header || !remote_read(postmaster, address + extra, &table, sizeof(table)))
		return "the buffer lookup table was not found";
	if (!remote_string(postmaster, table.name, name, sizeof(name)) ||
	    strcmp(name, "Shared Buffer Lookup Table") != 0)
		return "the buffer lookup table does not have its name in the expected place";
	if (table.shared != 1 ||
	    !remote_read(postmaster, header + offsetof(struct pg_hash_header, key_size), &key_size,
			 sizeof(key_size)) ||
	    key_size != table.key_size)
		return "the buffer lookup table does not have its flags in the expected place";
	server->facts.table_name_offset = extra + offsetof(struct pg_hash_table, name);
	server->facts.table_shared_offset = extra + offsetof(struct pg_hash_table, shared);
	return NULL;
}

static const char *wait_event_problem(struct server *server)
{
	const struct remote *postmaster = &server->postmaster;
	uint64_t pointer = server_symbol(server, "my_wait_event_info");
	uint32_t event;

	if (!pointer)
		return server->layout->wait_event_pointer ? "my_wait_event_info was not found"
							  : NULL;
	/* An event has its class in the top byte, and nothing in the byte below. */
	if (!remote_read(postmaster, remote_pointer(postmaster, pointer), &event, sizeof(event)) ||
	    (event & 0xf0ff0000))
		return "my_wait_event_info does not point at a wait event";
	server->facts.wait_event_pointer = pointer;
	return NULL;
}

/* Releasing a lock does not clear its slot, so the first has a lock in any process that took one.
 */
static int held_witness(const struct server *server, const struct remote *process, uint64_t list)
{
	struct pg_held_lwlock first;
	uint16_t tranche;

	(void)server;
	if (!remote_read(process, list, &first, sizeof(first)) || !(first.lock | first.mode))
		return -1;
	return first.mode <= PG_LW_SHARED &&
	       remote_read(process, first.lock, &tranche, sizeof(tranche));
}

static const char *held_lwlocks_problem(struct server *server, const struct statics *statics)
{
	const struct remote *postmaster = &server->postmaster;
	uint64_t list = server_relocate(server, statics->held_lwlocks);
	uint64_t counter = server_relocate(server, statics->num_held_lwlocks);
	uint32_t count;
	int answer;

	if (!list || !remote_read(postmaster, counter, &count, sizeof(count)))
		return "held_lwlocks was not found in the executable";
	/* The postmaster holds two at most, only while it makes shared memory, and from 19 none. */
	answer = held_witness(server, postmaster, list);
	if (count > 2 || !answer ||
	    (answer < 0 && !checks_ask_children(server, held_witness, list)))
		return "held_lwlocks does not look like a list of locks and modes";
	server->facts.held_lwlocks = list;
	server->facts.num_held_lwlocks = counter;
	return NULL;
}

static const char *pinned_buffers_problem(struct server *server, const struct statics *statics)
{
	if (!server->facts.own_content_locks)
		return NULL;
	server->facts.pinned_buffers = server_relocate(server, statics->pinned_buffers);
	return statics->pinned_buffers ? NULL
				       : "PrivateRefCountArray was not found in the executable";
}

/* One that agrees is enough, since another may be half way through starting or ending. */
bool checks_ask_children(const struct server *server, witness_fn *witness, uint64_t variable)
{
	pid_t children[MAX_WITNESSES];
	size_t count = procfs_children(server->postmaster.pid, children, MAX_WITNESSES);
	bool refuted = false;

	for (size_t i = 0; i < count; i++) {
		struct remote process = remote_sibling(&server->postmaster, children[i]);
		int answer = witness(server, &process, variable);

		if (answer > 0)
			return true;
		refuted |= !answer;
	}
	return !refuted;
}

void checks_probe_facts(struct server *server, const struct statics *statics)
{
	checks_record(server, CHECK_HASH_TABLE,
		      hash_table_problem(server, sizeof(uint64_t)) ? hash_table_problem(server, 0)
								   : NULL);
	checks_record(server, CHECK_WAIT_EVENT, wait_event_problem(server));
	checks_record(server, CHECK_HELD_LWLOCKS, held_lwlocks_problem(server, statics));
	checks_record(server, CHECK_BACKEND_ENTRY, identity_open(server));
	checks_record(server, CHECK_BUFFERS, objects_open(server));
	checks_record(server, CHECK_PINNED_BUFFERS, pinned_buffers_problem(server, statics));
	checks_record(server, CHECK_PROCS, procs_open(server));
}
