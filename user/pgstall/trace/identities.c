// SPDX-License-Identifier: MIT
/* Identities and stacks. */
#include "pgstall/trace/identities.h"

#include <bpf/bpf.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/util.h"
#include "binary/unwind.h"
#include "pgstall/model/labels.h"
#include "pgstall/server/symbols/symbols.h"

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
	if (always || (by > BY_CLASS && by != BY_CALLER))
		settings->backend_entry_pointer = facts->backend_entry_pointer;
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
	struct who who = { .query_id = identity->query_id,
			   .database = identity->database,
			   .user = identity->user };

	if (identity->backend_type)
		who.backend_type = snapshot_intern(
			snapshot,
			server_backend_type_name(identities->server, identity->backend_type - 1));
	if (identity->stack && identities->symbols)
		who.stack = snapshot_intern(snapshot, stack_text(identities, identity->stack));
	return who;
}

void identities_close(struct identities *identities)
{
	rows_free(identities->stacks, free);
	if (identities->symbols)
		symbols_close(identities->symbols);
	*identities = (struct identities){ 0 };
}
