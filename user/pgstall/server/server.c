// SPDX-License-Identifier: MIT
/* Opens a server, follows its shared memory across crash restarts, and names addresses in it. */
#include <stdlib.h>
#include <string.h>

#include "pgstall/server/procfs.h"
#include "pgstall/server/state.h"

uint64_t server_symbol(const struct server *server, const char *name)
{
	struct symbol symbol;

	if (!image_symbol(server->cluster->image, name, &symbol))
		return 0;
	return server_relocate(server, symbol.address);
}

static void find_variables(struct server *server, const struct statics *statics)
{
	server->variables = (struct variables){
		.shmem_lock = server_symbol(server, "ShmemLock"),
		.guard_segment = server_symbol(server, "UsedShmemSegAddr"),
		.proc_global = server_symbol(server, "ProcGlobal"),
		.main_lwlocks = server_symbol(server, "MainLWLockArray"),
		.named_tranches = server_symbol(server, "NamedLWLockTrancheArray"),
		.buffer_usage = server_symbol(server, "pgBufferUsage"),
		.next_transaction = server_relocate(server, statics->next_local_transaction_id),
		.buffer_table = server_relocate(server, statics->shared_buffer_table),
		.database = server_symbol(server, "MyDatabaseId"),
		.backend_type = server_symbol(server, "MyBackendType"),
		.processing_mode = server_symbol(server, "Mode"),
		.start_time = server_symbol(server, "PgStartTime"),
		.own_pid = server_symbol(server, "MyProcPid"),
		.own_proc = server_symbol(server, "MyProc"),
		.own_xact = server_symbol(server, "MyPgXact"),
		.worker_entry = server_symbol(server, "MyBgworkerEntry"),
	};
	server->variables.tranches = (struct tranche_roots){
		.individual = server_relocate(server, statics->individual_lwlock_names),
		.builtin = server_relocate(server, statics->builtin_tranche_names),
		.registered = server_relocate(server, statics->tranche_names),
		.registered_count = server_relocate(server, statics->tranche_names_allocated),
		.first_builtin = statics->first_builtin_tranche,
		.first_user = statics->first_user_tranche,
		.shared = !server_symbol(server, "LWLockRegisterTranche"),
	};
}

static struct generation_id read_generation_id(const struct server *server)
{
	const struct remote *postmaster = &server->postmaster;
	struct generation_id id = { remote_pointer(postmaster, server->variables.proc_global), 0 };
	struct pg_segment_header guard;

	if (remote_read(postmaster, remote_pointer(postmaster, server->variables.guard_segment),
			&guard, sizeof(guard)))
		id.dsm_control = guard.dsm_control;
	return id;
}

static const char *open_tranches(struct server *server, struct generation *generation)
{
	const char *problem = tranches_open(&generation->tranches, &server->postmaster,
					    &server->variables.tranches);
	const char *name;

	if (problem || !generation->partitions.count)
		return problem;
	name = tranches_name(&generation->tranches, generation->partitions.buffer_mapping_tranche);
	if (name && !strcmp(name, "BufferMapping"))
		return NULL;
	tranches_close(&generation->tranches);
	return "the first partitioned tranche is not called BufferMapping";
}

/* Only the first generation's checks are recorded, because other threads may read them. */
static struct generation *generation_open(struct server *server, struct generation_id id)
{
	struct generation *generation = calloc(1, sizeof(*generation));
	const struct remote *postmaster = &server->postmaster;
	const struct variables *variables = &server->variables;
	const char *array_problem, *index_problem, *names_problem;
	const struct region *listed;
	struct segment_roots roots = {
		.shmem_lock = remote_pointer(postmaster, variables->shmem_lock),
		.proc_global = id.proc_global,
		.shared_allocator = !variables->shmem_lock,
		.indexed_procs = server->layout->indexed_procs,
	};

	if (!generation)
		return NULL;
	generation->id = id;
	array_problem = partitions_read_main(&generation->partitions, postmaster,
					     remote_pointer(postmaster, variables->main_lwlocks),
					     remote_pointer(postmaster, variables->named_tranches));
	roots.lwlocks = generation->partitions.main_array;
	index_problem = segment_open(&generation->segment, postmaster, &roots);
	/* From 19 only the index tells where the extensions' locks end. */
	listed = segment_region(&generation->segment, "Main LWLock array");
	if (listed && !array_problem)
		partitions_read_main(&generation->partitions, postmaster, listed->span.start,
				     listed->span.end);
	names_problem = open_tranches(server, generation);
	if (!server->current) {
		checks_record(server, CHECK_LWLOCK_ARRAY, array_problem);
		checks_record(server, CHECK_SHMEM_INDEX, index_problem);
		checks_record(server, CHECK_TRANCHE_NAMES, names_problem);
		checks_version(server, &generation->partitions);
	}
	partitions_read_structures(
		&generation->partitions, postmaster, &generation->segment,
		server_fits(server, CHECK_VERSION) ? server->layout->slru_bank_locks : 0);
	return generation;
}

static void generation_close(struct generation *generation)
{
	if (!generation)
		return;
	segment_close(&generation->segment);
	tranches_close(&generation->tranches);
	free(generation);
}

/* Makes `current` the live generation, and returns the postmaster; or NULL if none is live. */
static const struct remote *follow(struct server *server)
{
	struct generation_id id = read_generation_id(server);
	struct generation *next;

	if (id.proc_global == server->current->id.proc_global &&
	    id.dsm_control == server->current->id.dsm_control)
		return &server->postmaster;
	if (!id.proc_global || !id.dsm_control)
		return NULL;
	next = generation_open(server, id);
	if (!next)
		return NULL;
	generation_close(server->previous);
	server->previous = server->current;
	server->current = next;
	server->crash_restarts++;
	return &server->postmaster;
}

/* The first tranche that has not been handed out, or 0. Until 18 it precedes the main array. */
static uint32_t tranche_limit(const struct server *server)
{
	uint64_t array = server->current->partitions.main_array.start;
	uint32_t limit;

	if (server->variables.tranches.shared)
		return tranches_shared_limit(&server->variables.tranches, &server->postmaster);
	if (!array ||
	    !remote_read(&server->postmaster, array - sizeof(limit), &limit, sizeof(limit)))
		return 0;
	return limit;
}

void server_refresh(struct server *server)
{
	const struct remote *postmaster = follow(server);

	if (!postmaster)
		return;
	segment_refresh(&server->current->segment, postmaster);
	tranches_learn(&server->current->tranches, postmaster, 0, 0, tranche_limit(server));
}

struct server *server_open(const struct cluster *cluster, struct error *error)
{
	struct server *server = calloc(1, sizeof(*server));
	struct procfs_status status = {};
	struct statics statics;

	if (!server)
		goto no_memory;
	server->cluster = cluster;
	server->layout = layout_of(cluster->major);
	procfs_status(cluster->pid, &status);
	server->postmaster = (struct remote){ cluster->pid, server_symbol(server, "PostmasterPid"),
					      status.inner_pid };
	statics_find(cluster->image, &statics);
	find_variables(server, &statics);

	checks_init(server);
	server->current = generation_open(server, read_generation_id(server));
	if (!server->current)
		goto no_memory;
	checks_probe_facts(server, &statics);
	checks_record(server, CHECK_WAIT_EVENT_NAMES, wait_events_open(server));
	statuses_open(server);
	server_refresh(server);
	return server;

no_memory:
	free(server);
	error_set(error, "out of memory");
	return NULL;
}

void server_close(struct server *server)
{
	if (!server)
		return;
	generation_close(server->current);
	generation_close(server->previous);
	wait_events_close(server);
	free(server);
}

uint64_t server_crash_restarts(const struct server *server)
{
	return server->crash_restarts;
}

const struct check_result *server_check(const struct server *server, enum server_check check)
{
	return &server->checks[check];
}

const struct server_facts *server_facts(const struct server *server)
{
	return &server->facts;
}

const char *server_group_update_name(const struct server *server, bool proc_array)
{
	return proc_array ? server->layout->proc_array_group_update : "XactGroupUpdate";
}

/*
 * The earlier generation, if `pid` may have belonged to it. A crash ends every backend, so one that
 * lives belongs to the current generation; about one that has gone there is no telling.
 */
static struct generation *rival_generation(const struct server *server, pid_t pid)
{
	struct remote process = remote_sibling(&server->postmaster, pid);

	return server->previous && !remote_is_alive(&process) ? server->previous : NULL;
}

void server_name_lwlock(struct server *server, pid_t pid, uint64_t address, uint16_t tranche,
			struct lwlock_name *name)
{
	const struct remote *postmaster = follow(server);
	const struct generation *rival = rival_generation(server, pid);
	struct generation *current = server->current;
	const char *text;

	if (tranche == CONTENT_LOCK_TRANCHE && server->facts.own_content_locks) {
		*name = (struct lwlock_name){ "BufferContent", -1 };
		return;
	}
	if (postmaster && !tranches_name(&current->tranches, tranche))
		tranches_learn(&current->tranches, postmaster, pid, tranche, tranche + 1);
	text = tranches_name(&current->tranches, tranche);
	name->partition = partitions_find(&current->partitions, address, tranche);
	if (rival) {
		const char *old = tranches_name(&rival->tranches, tranche);
		uint32_t limit = tranche_limit(server);

		/* Numbers are handed out afresh after a crash, perhaps in another order. */
		if (!text && limit && tranche >= limit)
			text = old;
		else if (!text || !old || strcmp(text, old) != 0)
			text = NULL;
		if (name->partition < 0)
			name->partition = partitions_find(&rival->partitions, address, tranche);
	}
	if (text)
		snprintf(name->name, sizeof(name->name), "%s", text);
	else
		snprintf(name->name, sizeof(name->name), "tranche %u", tranche);
}

bool server_name_address(struct server *server, pid_t pid, uint64_t address,
			 char name[SERVER_NAME_SIZE])
{
	const struct remote *postmaster = follow(server);
	struct remote process = remote_sibling(&server->postmaster, pid);
	struct generation *rival = rival_generation(server, pid);
	struct segment *segment = &server->current->segment;
	bool in_current = span_holds(segment->span, address, 1);

	if (in_current)
		segment_name(segment, postmaster, address, name, SERVER_NAME_SIZE);
	if (rival && span_holds(rival->segment.span, address, 1)) {
		char old[SERVER_NAME_SIZE];

		segment_name(&rival->segment, NULL, address, old, sizeof(old));
		if (!in_current || address >= segment->used_end)
			memcpy(name, old, sizeof(old));
		else if (strcmp(name, old) != 0)
			segment_name_by_offset(segment, address, name, SERVER_NAME_SIZE);
		return true;
	}
	if (in_current)
		return true;
	if (!dynamic_holds(&server->dynamic, &process, address))
		return false;
	/* Segments come and go with queries, so a number or an offset would identify nothing. */
	snprintf(name, SERVER_NAME_SIZE, "dynamic shared memory");
	return true;
}
