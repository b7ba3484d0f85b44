// SPDX-License-Identifier: MIT
/* Says who the processes in a graph of heavyweight locks are, and what they really wait for. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/util.h"
#include "pgstall/model/labels.h"
#include "pgstall/server/heavy_layout.h"
#include "pgstall/server/heavy_locks.h"
#include "pgstall/server/relcache.h"
#include "pgstall/server/state.h"
#include "pgstall/server/status.h"
#include "pgstall/server/wait_events.h"

/* The context of a wait for a row is the innermost, or from 19 the one after that of the lock. */
#define CONTEXTS_TRIED 2

/* That context and its argument are variables of one small function. */
#define CONTEXT_FRAME_BYTES 256

/* For the name of one relation. */
#define HOLDERS_ASKED 2
#define OTHERS_ASKED 64

static uint64_t age_ns(uint64_t since_ns)
{
	uint64_t now = clock_ns(CLOCK_REALTIME);

	return since_ns ? MAX(now, since_ns + 1) - since_ns : 0;
}

/* Each prepared transaction has a PGPROC and an entry of the same index, in arrays of their own. */
static void prepared_describe(const struct server *server, struct graph_proc *proc)
{
	const struct region *region =
		segment_region(&server->current->segment, "Prepared Transaction Table");
	uint16_t gid_offset = heavy_layout_of(server->layout->major).gid;
	size_t entry_size = roundup(gid_offset + GID_SIZE, sizeof(uint64_t));
	const struct remote *postmaster = &server->postmaster;
	uint64_t first_proc, number, room, address;
	size_t live = procs_locate(server, &first_proc);
	struct pg_prepared entry;

	number = (proc->address - first_proc) / server->layout->proc.size;
	if (!live || number < live)
		return;
	proc->who.state = LOCKER_PREPARED;
	if (!region || region->span.end - region->span.start < sizeof(struct pg_prepared_table))
		return;
	room = (region->span.end - region->span.start - sizeof(struct pg_prepared_table)) /
	       (sizeof(uint64_t) + entry_size);
	address = region->span.start + sizeof(struct pg_prepared_table) + room * sizeof(uint64_t) +
		  (number - live) * entry_size;
	if (number - live >= room || !remote_read(postmaster, address, &entry, sizeof(entry)) ||
	    (uint64_t)entry.proc_number != number)
		return;
	proc->prepared_xid = entry.xid;
	proc->who.transaction_ns = proc->state_ns = age_ns(timestamp_ns(entry.prepared_at));
	proc->gid = xcalloc(1, GID_SIZE);
	remote_string(postmaster, address + gid_offset, proc->gid, GID_SIZE);
}

static enum locker_state state_of(const struct backend_status *status)
{
	switch (status->state) {
	case SESSION_ACTIVE:
		return LOCKER_ACTIVE;
	case SESSION_IDLE_IN_TRANSACTION:
	case SESSION_IDLE_IN_ABORTED:
		return LOCKER_IDLE_IN_TRANSACTION;
	case SESSION_IDLE:
		return LOCKER_IDLE;
	default:
		/* Without track_activities, and in the startup process. */
		if (status->wait_event >> 24 != WAIT_CLASS_CLIENT)
			return LOCKER_ACTIVE;
		return status->in_transaction ? LOCKER_IDLE_IN_TRANSACTION : LOCKER_IDLE;
	}
}

void heavy_proc_describe(struct heavy_reader *reader, struct graph_proc *proc)
{
	struct heavy_locker *who = &proc->who;
	struct status_slot slot = { 0 };
	struct backend_status status;
	struct wait_event_name event;

	if (proc->described || !reader->status_reads)
		return;
	reader->status_reads--;
	proc->described = true;
	if (!proc->server_pid) {
		prepared_describe(reader->server, proc);
		return;
	}
	if (!who->pid || !server_read_status(reader->server, who->pid, &slot, &status) ||
	    !status.valid || slot.proc != proc->address)
		return;
	who->state = state_of(&status);
	who->database = status.database;
	who->user = status.user;
	who->query_id = status.query_id;
	who->transaction_ns = age_ns(status.transaction_start_ns);
	proc->state_ns = age_ns(status.state_start_ns);
	proc->wait_event = status.wait_event;
	text_clean(who->application, sizeof(who->application), status.application,
		   sizeof(status.application));
	text_clean(who->backend_type, sizeof(who->backend_type), slot.backend_type,
		   sizeof(slot.backend_type));
	if (!status.wait_event)
		return;
	server_wait_event(reader->server, status.wait_event, &event);
	snprintf(who->wait_event, sizeof(who->wait_event), "%s:%s", event.type, event.name);
}

static struct lock_tag relation_tag(uint32_t database, uint32_t relation)
{
	return (struct lock_tag){ { database, relation }, "relation" };
}

static bool context_is_row_wait(const struct remote *process, uint64_t address,
				const struct pg_error_context *context, struct graph_proc *waiter)
{
	struct pg_relation relation;
	struct pg_row_wait wait;

	if (context->argument - (address - CONTEXT_FRAME_BYTES) > 2 * CONTEXT_FRAME_BYTES ||
	    !remote_read(process, context->argument, &wait, sizeof(wait)) ||
	    wait.operation < PG_ROW_UPDATE || wait.operation > PG_ROW_CHECK_EXCLUSION ||
	    !remote_read(process, wait.relation, &relation, sizeof(relation)) || !relation.oid ||
	    relation.oid != relation.lock_oid)
		return false;
	waiter->object = relation_tag(relation.lock_database, relation.oid);
	if (wait.operation == PG_ROW_INSERT_INDEX || wait.operation == PG_ROW_INSERT_UNIQUE ||
	    wait.operation == PG_ROW_CHECK_EXCLUSION)
		waiter->cause = CAUSE_KEY;
	return true;
}

/*
 * A lock on a transaction's id does not say which row is wanted. The waiter knows: it has set the
 * context that an error would show, `while updating tuple (0,1) in relation "orders"`.
 */
static void row_wait_read(const struct server *server, struct graph_proc *waiter)
{
	struct remote process = remote_sibling(&server->postmaster, waiter->who.pid);
	uint64_t stack = server_symbol(server, "error_context_stack"), address;
	struct pg_error_context context;

	if (!stack || !remote_read(&process, stack, &address, sizeof(address)))
		return;
	for (int tried = 0; tried < CONTEXTS_TRIED && address; tried++) {
		if (!remote_read(&process, address, &context, sizeof(context)) ||
		    context_is_row_wait(&process, address, &context, waiter))
			return;
		address = context.previous;
	}
	/* 13 cannot tell this wait from the waiter's next one, so a young one proves nothing. */
	if (waiter->wait_start && heavy_wait_lasts(server, waiter))
		waiter->cause = CAUSE_TRANSACTION;
}

static void transaction_wait_explain(struct heavy_reader *reader, struct graph_proc *waiter)
{
	const struct graph_proc *head = waiter->awaited->queue.list[0];

	waiter->cause = CAUSE_ROW;
	waiter->object = relation_tag(0, 0);
	/* The first to wait for a row holds a lock on its tuple, and the rest queue for that. */
	for_each_hold(hold, waiter->leader->group_holds)
		if (!strcmp(hold->lock->tag.type, "tuple"))
			waiter->object =
				relation_tag(hold->lock->tag.fields[0], hold->lock->tag.fields[1]);
	if (reader->row_reads) {
		reader->row_reads--;
		row_wait_read(reader->server, waiter);
	}
	if (tag_is_sum(&waiter->object) && waiter->cause == CAUSE_ROW && head->object.type[0]) {
		waiter->object = head->object;
		waiter->cause = head->cause;
	}
	if (waiter->cause == CAUSE_TRANSACTION)
		waiter->object = waiter->awaited->tag;
}

static enum heavy_cause cause_of(const struct lock_tag *tag)
{
	static const struct {
		const char *type;
		enum heavy_cause cause;
	} causes[] = {
		{ "relation", CAUSE_RELATION }, { "extend", CAUSE_EXTEND },
		{ "tuple", CAUSE_ROW },		{ "virtualxid", CAUSE_TRANSACTION },
		{ "spectoken", CAUSE_KEY },	{ "advisory", CAUSE_ADVISORY },
	};
	static const struct lock_tag notify = { { 0, PG_DATABASE_CATALOG }, "object" };

	for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
		if (!strcmp(tag->type, causes[i].type))
			return causes[i].cause;
	return memcmp(tag, &notify, sizeof(notify)) ? CAUSE_OTHER_LOCK : CAUSE_NOTIFY;
}

static bool name_ask(struct heavy_reader *reader, pid_t pid, const struct name_key *key,
		     size_t *reads)
{
	char name[RELATION_NAME_SIZE];

	if (!pid || !*reads)
		return false;
	(*reads)--;
	if (!relcache_name(reader->server, pid, key->database, key->id, name))
		return false;
	snapshot_set_name(reader->names, key, name);
	return true;
}

/*
 * LOCK TABLE does not open its table, and neither has a process that waits to, so any other may
 * have to be asked. Each reading begins somewhere else among those.
 */
static void object_name(struct heavy_reader *reader, struct graph_proc *waiter)
{
	struct graph_lock *lock = waiter->awaited;
	struct name_key key;
	size_t start;

	if (!name_key_of_tag(&waiter->object, &key) || snapshot_name(reader->names, key) ||
	    lock->unnamed || name_ask(reader, waiter->who.pid, &key, &reader->name_reads))
		return;
	for (size_t i = 0; i < MIN(lock->holds.count, HOLDERS_ASKED); i++)
		if (name_ask(reader, lock->holds.list[i].proc->who.pid, &key, &reader->name_reads))
			return;
	start = clock_ns(CLOCK_MONOTONIC) / NS_PER_US;
	for (size_t i = 0; i < MIN(reader->pid_count, OTHERS_ASKED); i++)
		if (name_ask(reader, reader->pids[(start + i) % reader->pid_count].pid, &key,
			     &reader->stray_name_reads))
			return;
	lock->unnamed = true;
}

void heavy_wait_explain(struct heavy_reader *reader, struct graph_proc *waiter)
{
	const struct lock_tag *tag = &waiter->awaited->tag;

	if (waiter->object.type[0])
		return;
	if (!strcmp(tag->type, "transactionid")) {
		transaction_wait_explain(reader, waiter);
	} else {
		waiter->cause = cause_of(tag);
		waiter->object = *tag;
		if (waiter->cause == CAUSE_ROW)
			waiter->object = relation_tag(tag->fields[0], tag->fields[1]);
		else if (waiter->cause == CAUSE_KEY)
			waiter->object = relation_tag(0, 0);
	}
	object_name(reader, waiter);
}
