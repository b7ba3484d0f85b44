// SPDX-License-Identifier: MIT
/* Reads each backend's PGPROC and PgBackendStatus, many at a time. */
#include "pgstall/server/status.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/text.h"
#include "base/util.h"
#include "pgstall/server/state.h"

#define PIECES_OF_STATUS 6
#define STATUSES_AT_ONCE (REMOTE_MOST_PIECES / PIECES_OF_STATUS)
#define MAX_PROC_BYTES 1024
#define MAX_ENTRY_BYTES 512

#define SECONDS_1970_TO_2000 946684800
#define LATEST_TIMESTAMP (500LL * 365 * 86400 * 1000000)

uint64_t timestamp_ns(int64_t timestamp)
{
	if (timestamp <= 0 || timestamp > LATEST_TIMESTAMP)
		return 0;
	return (uint64_t)timestamp * NS_PER_US + SECONDS_1970_TO_2000 * NS_PER_S;
}

void client_format(const void *address, size_t size, char client[CLIENT_SIZE])
{
	union {
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} socket = { 0 };

	memcpy(&socket, address, MIN(size, sizeof(socket)));
	memset(client, 0, CLIENT_SIZE);
	if (socket.v4.sin_family == AF_INET)
		inet_ntop(AF_INET, &socket.v4.sin_addr, client, CLIENT_SIZE);
	else if (socket.v6.sin6_family == AF_INET6)
		inet_ntop(AF_INET6, &socket.v6.sin6_addr, client, CLIENT_SIZE);
	else if (socket.v4.sin_family == AF_UNIX)
		snprintf(client, CLIENT_SIZE, "local");
}

static enum process_kind kind_of(const char *backend_type, bool is_worker)
{
	static const struct {
		const char *type;
		enum process_kind kind;
	} kinds[] = {
		{ "client backend", PROCESS_CLIENT_BACKEND },
		{ "dead-end client backend", PROCESS_CLIENT_BACKEND },
		{ "autovacuum worker", PROCESS_AUTOVACUUM },
		{ "walsender", PROCESS_WAL_SENDER },
		{ "checkpointer", PROCESS_CHECKPOINTER },
		{ "background writer", PROCESS_BACKGROUND_WRITER },
		{ "walwriter", PROCESS_WAL_WRITER },
		{ "io worker", PROCESS_IO_WORKER },
		{ "startup", PROCESS_STARTUP },
	};

	if (is_worker)
		return strcmp(backend_type, "parallel worker") ? PROCESS_BACKGROUND_WORKER
							       : PROCESS_PARALLEL_WORKER;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (!strcmp(backend_type, kinds[i].type))
			return kinds[i].kind;
	return PROCESS_OTHER;
}

static void type_name(const struct server *server, const struct remote *process, uint32_t type,
		      uint64_t worker, struct status_slot *slot)
{
	/* A child of the postmaster has type 0 until it has read what its client wants. */
	const char *name = type ? server_backend_type_name(server, type) : "client backend";
	bool is_worker = name && !strcmp(name, "background worker");

	snprintf(slot->backend_type, sizeof(slot->backend_type), "%s", name ?: "");
	if (worker && is_worker)
		remote_string(process, worker + PG_WORKER_TYPE_OFFSET, slot->backend_type,
			      sizeof(slot->backend_type));
	slot->kind = kind_of(slot->backend_type, is_worker);
}

bool server_reads_statuses(const struct server *server)
{
	return server_fits(server, CHECK_VERSION) && server_fits(server, CHECK_PROCS) &&
	       server->facts.backend_entry_pointer;
}

bool server_find_status(const struct server *server, pid_t pid, struct status_slot *slot)
{
	struct remote process = remote_sibling(&server->postmaster, pid);
	const struct variables *variables = &server->variables;
	struct pg_backend_entry entry;
	uint64_t worker;
	uint32_t type;
	const struct remote_piece pieces[] = {
		REMOTE_PIECE(variables->own_pid, slot->server_pid),
		REMOTE_PIECE(variables->backend_type, type),
		REMOTE_PIECE(variables->worker_entry, worker),
		REMOTE_PIECE(variables->own_proc, slot->proc),
		REMOTE_PIECE(server->facts.backend_entry_pointer, slot->entry),
		REMOTE_PIECE(variables->own_xact, slot->xact),
	};

	*slot = (struct status_slot){ .kind = PROCESS_OTHER };
	if (pid == server->postmaster.pid) {
		slot->kind = PROCESS_POSTMASTER;
		return false;
	}
	if (!server_reads_statuses(server) ||
	    !remote_gather(&process, pieces, ARRAY_SIZE(pieces) - !variables->own_xact))
		return false;
	type_name(server, &process, type, worker, slot);
	if (!slot->proc || !remote_read(&server->postmaster, slot->entry, &entry, sizeof(entry)) ||
	    entry.pid != slot->server_pid || (variables->own_xact && !slot->xact))
		return false;
	slot->application = entry.application;
	slot->text = entry.text;
	client_format(entry.client, sizeof(entry.client), slot->client);
	return true;
}

struct raw_status {
	uint8_t proc[MAX_PROC_BYTES], entry[MAX_ENTRY_BYTES];
	struct pg_xact xact;
	char application[APPLICATION_SIZE];
	int32_t changes; /* the entry's count of them, read again after the text */
};

static enum session_state state_of(const struct layout *layout, uint32_t state)
{
	/* The fourth is that of a fast-path function call. */
	static const enum session_state from_idle[] = { SESSION_IDLE, SESSION_ACTIVE,
							SESSION_IDLE_IN_TRANSACTION, SESSION_ACTIVE,
							SESSION_IDLE_IN_ABORTED };

	state -= layout->entry_idle;
	return state < ARRAY_SIZE(from_idle) ? from_idle[state] : SESSION_UNKNOWN;
}

#define TAKE(to, bytes, offset) memcpy(&(to), (bytes) + (offset), sizeof(to))

static void status_decode(const struct layout *layout, const struct status_slot *slot,
			  struct raw_status *raw, struct backend_status *status)
{
	const struct proc_layout *proc = &layout->proc;
	struct pg_backend_entry entry;
	uint32_t local_xid;

	TAKE(entry, raw->entry, 0);
	if (entry.pid != slot->server_pid)
		return;
	if (proc->xid) {
		TAKE(raw->xact.xid, raw->proc, proc->xid);
		TAKE(raw->xact.xmin, raw->proc, proc->xid + sizeof(uint32_t));
		raw->xact.flags = raw->proc[proc->flags];
		raw->xact.overflowed = raw->proc[proc->subxact_overflowed];
	}
	TAKE(local_xid, raw->proc, proc->local_xid);
	*status = (struct backend_status){
		.valid = true,
		.state = state_of(layout, entry.state),
		.database = entry.database,
		.user = entry.user,
		.transaction_start_ns = timestamp_ns(entry.transaction_start),
		.statement_start_ns = timestamp_ns(entry.statement_start),
		.state_start_ns = timestamp_ns(entry.state_start),
		.xid = raw->xact.xid,
		.xmin = raw->xact.xmin,
		.in_transaction = local_xid,
		.in_vacuum = raw->xact.flags & PG_PROC_IN_VACUUM,
		.subxact_overflow = local_xid && raw->xact.overflowed,
	};
	TAKE(status->wait_event, raw->proc, proc->wait_event);
	TAKE(status->fast_path_bits, raw->proc, proc->fast_path_bits);
	TAKE(status->leader, raw->proc, proc->group_leader);
	if (status->leader == slot->proc)
		status->leader = 0;
	if (layout->entry_query_id)
		TAKE(status->query_id, raw->entry, layout->entry_query_id);
	text_clean(status->application, sizeof(status->application), raw->application,
		   sizeof(raw->application));
}

/* A backend makes its entry's count odd before a change, and even again after it. */
static bool is_torn(const struct raw_status *raw)
{
	return raw->changes & 1 || memcmp(raw->entry, &raw->changes, sizeof(raw->changes)) != 0;
}

static bool statuses_read(const struct server *server, const struct status_slot *const *slots,
			  struct backend_status *statuses, char (*texts)[STATEMENT_BYTES],
			  size_t count)
{
	struct remote_piece pieces[REMOTE_MOST_PIECES], *piece = pieces;
	const struct layout *layout = server->layout;
	struct raw_status raws[STATUSES_AT_ONCE];

	memset(statuses, 0, count * sizeof(*statuses));
	for (size_t i = 0; i < count; i++) {
		const struct status_slot *slot = slots[i];
		struct raw_status *raw = &raws[i];

		*piece++ = REMOTE_PIECE(slot->application, raw->application);
		if (!layout->proc.xid)
			*piece++ = REMOTE_PIECE(slot->xact, raw->xact);
		*piece++ = (struct remote_piece){ slot->proc, raw->proc, layout->proc.size };
		*piece++ = (struct remote_piece){ slot->entry, raw->entry, layout->entry_size };
		if (!texts)
			continue;
		*piece++ = (struct remote_piece){ slot->text, texts[i], server->statement_bytes };
		*piece++ = REMOTE_PIECE(slot->entry, raw->changes);
	}
	if (!remote_gather(&server->postmaster, pieces, piece - pieces))
		return false;
	for (size_t i = 0; i < count; i++) {
		status_decode(layout, slots[i], &raws[i], &statuses[i]);
		if (texts)
			texts[i][is_torn(&raws[i]) ? 0 : server->statement_bytes] = '\0';
	}
	return true;
}

void server_read_statuses(const struct server *server, const struct status_slot *const *slots,
			  struct backend_status *statuses, char (*texts)[STATEMENT_BYTES],
			  size_t count)
{
	for (size_t first = 0; first < count; first += STATUSES_AT_ONCE) {
		size_t some = MIN(count - first, STATUSES_AT_ONCE);
		bool read = statuses_read(server, slots + first, statuses + first,
					  texts ? texts + first : NULL, some);

		/* One backend's bad pointer must not hide the others. A torn text gets a retry. */
		for (size_t i = first; i < first + some; i++)
			if (!read || (texts && !texts[i][0] && statuses[i].state == SESSION_ACTIVE))
				statuses_read(server, slots + i, statuses + i,
					      texts ? texts + i : NULL, 1);
	}
}

bool server_read_status(const struct server *server, pid_t pid, struct status_slot *slot,
			struct backend_status *status)
{
	const struct status_slot *found = slot;

	*status = (struct backend_status){ 0 };
	return server_find_status(server, pid, slot) &&
	       statuses_read(server, &found, status, NULL, 1) && status->valid;
}

void statuses_open(struct server *server)
{
	uint32_t size;

	if (remote_read(&server->postmaster,
			server_symbol(server, "pgstat_track_activity_query_size"), &size,
			sizeof(size)))
		server->statement_bytes = MIN(size, STATEMENT_BYTES - 1);
}
