// SPDX-License-Identifier: MIT
/* Identities and stacks. */
#include "pgstall/trace/identities.h"

#include <bpf/bpf.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/util.h"
#include "binary/unwind.h"
#include "pgstall/model/labels.h"
#include "pgstall/server/layout.h"
#include "pgstall/server/status.h"
#include "pgstall/server/symbols/symbols.h"

#define SAME_PLACE(ours, theirs)                                                                   \
	(offsetof(struct connection, ours) == offsetof(struct pg_backend_entry, theirs))

_Static_assert(SAME_PLACE(backend_type, type) && SAME_PLACE(database, database) &&
		       SAME_PLACE(user, user) && SAME_PLACE(family, client),
	       "a connection starts as a PgBackendStatus does");

struct known_connection {
	uint64_t hash;
	uint32_t backend_type, database, user;
	char application[APPLICATION_SIZE], client[CLIENT_SIZE];
	UT_hash_handle hh;
};

/* A stack's frames as "outer;inner". There are at most STACKS. */
struct stack_text {
	uint32_t id;
	UT_hash_handle hh;
	char text[];
};

/* An LWLock's holder is seen as it wakes a waiter. These frames, and those inside, say nothing. */
static bool frame_is_release(const char *name)
{
	return !strncmp(name, "LWLockRelease", strlen("LWLockRelease")) ||
	       !strcmp(name, "LWLockUpdateVar") || !strcmp(name, "PGSemaphoreUnlock");
}

static struct stack_text *stack_describe(struct identities *identities, uint32_t id,
					 const struct stack *stack)
{
	char names[STACK_DEPTH][FRAME_NAME_SIZE], *end;
	size_t depth = 0, innermost = 0, length = 1;
	struct stack_text *entry;

	for (; depth < STACK_DEPTH && stack->frames[depth]; depth++) {
		symbols_name(identities->symbols, (pid_t)stack->pid, stack->frames[depth] - 1,
			     names[depth]);
		/* The chain of frame pointers has run into a function that keeps none. */
		if (depth && !strcmp(names[depth], "[unknown]"))
			break;
		if (frame_is_release(names[depth]))
			innermost = depth + 1;
		length += strlen(names[depth]) + 1;
	}
	if (innermost == depth && depth)
		innermost--;
	entry = xcalloc(1, sizeof(*entry) + length);
	entry->id = id;
	for (end = entry->text; depth > innermost; depth--)
		end += sprintf(end, "%s%s", names[depth - 1], depth - 1 > innermost ? ";" : "");
	return entry;
}

static const char *stack_text(struct identities *identities, uint32_t id)
{
	struct stack_text *entry;
	struct stack stack;

	HASH_FIND(hh, identities->stacks, &id, sizeof(id), entry);
	if (!entry) {
		if (bpf_map_lookup_elem(bpf_map__fd(identities->probes->bpf->maps.stacks), &id,
					&stack))
			return NULL;
		entry = stack_describe(identities, id, &stack);
		HASH_ADD(hh, identities->stacks, id, sizeof(id), entry);
	}
	return entry->text[0] ? entry->text : NULL;
}

/* NULL if so many others came after it that the probes' table has forgotten it. */
static const struct known_connection *connection_find(struct identities *identities, uint64_t hash)
{
	struct known_connection *known;
	struct connection raw;

	HASH_FIND(hh, identities->connections, &hash, sizeof(hash), known);
	if (known || bpf_map_lookup_elem(bpf_map__fd(identities->probes->bpf->maps.connections),
					 &hash, &raw))
		return known;
	if (HASH_COUNT(identities->connections) == CONNECTIONS)
		rows_free(identities->connections, free);
	known = xcalloc(1, sizeof(*known));
	*known = (struct known_connection){ .hash = hash,
					    .backend_type = raw.backend_type,
					    .database = raw.database,
					    .user = raw.user };
	text_clean(known->application, sizeof(known->application), (const char *)raw.application,
		   sizeof(raw.application));
	client_format((const char *)&raw + offsetof(struct connection, family),
		      offsetof(struct connection, application) -
			      offsetof(struct connection, family),
		      known->client);
	HASH_ADD(hh, identities->connections, hash, sizeof(hash), known);
	return known;
}

static void connection_name(struct identities *identities, uint64_t hash, struct who *who,
			    struct snapshot *snapshot)
{
	const struct trace_settings *settings = &identities->probes->bpf->rodata->settings;
	const struct known_connection *known = connection_find(identities, hash);

	if (!known) {
		who->others = true;
		return;
	}
	who->database = settings->database_offset ? known->database : 0;
	who->user = settings->user_offset ? known->user : 0;
	if (settings->backend_type_offset)
		who->backend_type =
			snapshot_intern(snapshot, server_backend_type_name(identities->server,
									   known->backend_type));
	if (settings->application_offset)
		who->application = snapshot_intern(snapshot, known->application);
	if (settings->client_offset && known->client[0])
		who->client = snapshot_intern(snapshot, known->client);
}

void identities_plan(struct identities *identities, struct probes *probes,
		     const struct server *server, bool always, struct conditions *conditions)
{
	struct trace_settings *settings = &probes->bpf->rodata->settings;
	const struct server_facts *facts = probes->facts;
	enum grouping by = conditions->by;

	*identities = (struct identities){ .probes = probes, .server = server };
	if (always || by == BY_QUERY) {
		settings->query_id_offset = facts->entry_query_id_offset;
		if (facts->backend_entry_pointer && !facts->entry_query_id_offset)
			conditions_lack(conditions, "query ids",
					"backends publish them from PostgreSQL 14");
	}
	if (always || by == BY_DATABASE)
		settings->database_offset = facts->entry_database_offset;
	if (always || by == BY_USER)
		settings->user_offset = facts->entry_user_offset;
	if (always || by == BY_BACKEND)
		settings->backend_type_offset = facts->entry_backend_type_offset;
	if (always || by == BY_APPLICATION)
		settings->application_offset = offsetof(struct pg_backend_entry, application);
	if (always || by == BY_CLIENT)
		settings->client_offset = offsetof(struct pg_backend_entry, client);
	if (always || (by > BY_CLASS && by != BY_CALLER))
		settings->backend_entry_pointer = facts->backend_entry_pointer;
	else
		bpf_map__set_max_entries(probes->bpf->maps.connections, 1);
	if (by == BY_CALLER || settings->sites_by_caller)
		identities->symbols = symbols_open(probes->cluster, server);
	if (by != BY_CALLER) {
		bpf_map__set_max_entries(probes->bpf->maps.stacks, 1);
		return;
	}
	settings->stacks = true;
	settings->frame_pointers = keeps_frame_pointers(probes->cluster->image);
	if (!settings->frame_pointers)
		conditions_lack(
			conditions, "callers beyond the first",
			"the server was built without frame pointers (-fno-omit-frame-pointer)");
}

struct who identities_name(struct identities *identities, const struct identity *identity,
			   struct snapshot *snapshot)
{
	struct who who = { .query_id = identity->query_id, .others = identity->others };

	if (identity->connection)
		connection_name(identities, identity->connection, &who, snapshot);
	if (identity->stack && identities->symbols)
		who.stack = snapshot_intern(snapshot, stack_text(identities, identity->stack));
	return who;
}

void identities_close(struct identities *identities)
{
	rows_free(identities->stacks, free);
	rows_free(identities->connections, free);
	if (identities->symbols)
		symbols_close(identities->symbols);
	*identities = (struct identities){ 0 };
}
