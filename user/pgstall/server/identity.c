// SPDX-License-Identifier: MIT
/* Says whom a process works for, from its row of pg_stat_activity. */
#include <stdio.h>
#include <string.h>

#include "binary/program.h"
#include "pgstall/server/state.h"

static int entry_witness(const struct server *server, const struct remote *process,
			 uint64_t pointer)
{
	const struct region *array =
		segment_region(&server->current->segment, "Backend Status Array");
	const struct variables *variables = &server->variables;
	uint64_t address = remote_pointer(process, pointer);
	uint32_t type, database, size = server->layout->entry_size;
	struct pg_backend_entry entry;
	int32_t pid;

	if (!address || !remote_read(process, variables->own_pid, &pid, sizeof(pid)) ||
	    !remote_read(process, variables->backend_type, &type, sizeof(type)) ||
	    !remote_read(process, variables->database, &database, sizeof(database)))
		return -1;
	/* The query id is next to last, so only the size of an entry can vouch for its place. */
	if (array &&
	    ((array->span.end - array->span.start) % size || (address - array->span.start) % size))
		return 0;
	return remote_read(process, address, &entry, sizeof(entry)) && entry.pid == pid &&
	       entry.type == type && entry.database == database;
}

/* In 13 it is static, and the first pointer that pgstat_report_appname reads. */
static uint64_t find_static_entry(const struct image *image)
{
	struct program *program = program_open(image);
	struct symbol function = {};
	uint64_t found = 0;
	struct insn insn;

	image_export(image, "pgstat_report_appname", &function);
	for (uint64_t at = function.address;
	     program && !found && at - function.address < function.size &&
	     program_insn(program, at, &insn);
	     at += insn.size) {
		if (insn.op == OP_MOVE && insn.from.kind == OPERAND_MEMORY && insn.from.in_image &&
		    insn.from.size == sizeof(found))
			found = insn.from.number;
	}
	program_close(program);
	return found;
}

const char *identity_open(struct server *server)
{
	uint64_t pointer =
		server_symbol(server, "MyBEEntry")
			?: server_relocate(server, find_static_entry(server->cluster->image));
	struct server_facts *facts = &server->facts;

	if (!pointer)
		return "MyBEEntry was not found in the executable";
	if (!checks_ask_children(server, entry_witness, pointer))
		return "MyBEEntry does not point at an entry of the expected shape";
	facts->backend_entry_pointer = pointer;
	facts->entry_query_id_offset = server->layout->entry_query_id;
	facts->entry_database_offset = offsetof(struct pg_backend_entry, database);
	facts->entry_user_offset = offsetof(struct pg_backend_entry, user);
	facts->entry_backend_type_offset = offsetof(struct pg_backend_entry, type);
	return NULL;
}

const char *server_backend_type_name(const struct server *server, uint32_t type)
{
	const char *const *name = server->layout->backend_types;

	if (!server_fits(server, CHECK_VERSION))
		return NULL;
	for (; *name && type; type--)
		name++;
	return *name;
}

bool server_read_identity(const struct server *server, pid_t pid, struct backend_identity *out)
{
	struct remote process = remote_sibling(&server->postmaster, pid);
	uint64_t address = remote_pointer(&process, server->facts.backend_entry_pointer);
	uint64_t worker = remote_pointer(&process, server->variables.worker_entry);
	uint32_t query_id = server->facts.entry_query_id_offset;
	struct pg_backend_entry entry;

	*out = (struct backend_identity){};
	if (!remote_read(&process, address, &entry, sizeof(entry)))
		return false;
	out->database = entry.database;
	out->user = entry.user;
	if (query_id)
		out->query_id = remote_pointer(&process, address + query_id);
	snprintf(out->backend_type, sizeof(out->backend_type), "%s",
		 server_backend_type_name(server, entry.type) ?: "");
	if (worker && !strcmp(out->backend_type, "background worker"))
		remote_string(&process, worker + PG_WORKER_TYPE_OFFSET, out->backend_type,
			      sizeof(out->backend_type));
	return true;
}

uint64_t server_start_time(const struct server *server)
{
	return remote_pointer(&server->postmaster, server->variables.start_time);
}
