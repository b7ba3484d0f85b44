// SPDX-License-Identifier: MIT
/* Reads what is private to one process of the server. */
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/util.h"
#include "pgstall/server/mapped_file.h"
#include "pgstall/server/state.h"

bool server_read_progress(const struct server *server, pid_t pid, struct backend_progress *out)
{
	struct remote process = remote_sibling(&server->postmaster, pid);
	struct pg_buffer_usage usage;
	uint32_t next;

	if (!remote_read(&process, server->variables.next_transaction, &next, sizeof(next)) ||
	    !remote_read(&process, server->variables.buffer_usage, &usage, sizeof(usage)))
		return false;
	out->transactions = next;
	out->buffers = usage.shared_hit + usage.shared_read + usage.local_hit + usage.local_read;
	return true;
}

bool server_is_auxiliary(const struct server *server, pid_t pid)
{
	struct remote process = remote_sibling(&server->postmaster, pid);
	const struct variables *variables = &server->variables;
	uint32_t database, mode, type;

	if (pid == server->postmaster.pid)
		return true;
	/* In this order, because a starting backend sets its database before it changes mode. */
	if (!remote_read(&process, variables->processing_mode, &mode, sizeof(mode)) ||
	    !remote_read(&process, variables->database, &database, sizeof(database)) || database)
		return false;
	if (mode == PG_NORMAL_PROCESSING)
		return true;

	/* It is either still on its way to a database or, like the logger, never changes mode. */
	return server_fits(server, CHECK_VERSION) &&
	       remote_read(&process, variables->backend_type, &type, sizeof(type)) && type < 32 &&
	       !(server->layout->database_types >> type & 1);
}

static bool read_from_executable(const struct cluster *cluster, uint64_t address, char *text,
				 size_t size)
{
	const uint8_t *bytes;
	size_t available;

	if (!image_is_constant(cluster->image, address - cluster->bias))
		return false;
	bytes = image_bytes(cluster->image, address - cluster->bias, &available);
	if (!bytes || !bytes[0])
		return false;
	text_clean(text, size, (const char *)bytes, available);
	return true;
}

bool server_read_constant(struct server *server, pid_t pid, uint64_t address, char *text,
			  size_t size)
{
	struct constant *slot = &server->constants[address % (CONSTANT_SLOTS - 1)];
	struct remote process = remote_sibling(&server->postmaster, pid);
	char inherited[sizeof(slot->text)];

	if (read_from_executable(server->cluster, address, text, size))
		return true;
	if (remote_string(&process, address, text, size) ||
	    remote_string(&server->postmaster, address, text, size)) {
		/* A library that only some backends load may be elsewhere in each of them. */
		*slot = (struct constant){ .address = address, .pid = pid };
		text_clean(slot->text, sizeof(slot->text), text, size);
		if (remote_string(&server->postmaster, address, inherited,
				  MIN(size, sizeof(inherited))) &&
		    !strcmp(inherited, slot->text))
			slot->pid = server->postmaster.pid;
		return true;
	}
	if (!address || slot->address != address ||
	    (slot->pid != pid && slot->pid != server->postmaster.pid))
		return false;
	text_clean(text, size, slot->text, sizeof(slot->text));
	return true;
}

int server_each_library(const struct server *server, pid_t pid,
			void (*visit)(const struct library *library, void *context), void *context)
{
	uint64_t executable = server->cluster->bias + image_base(server->cluster->image);
	struct remote process = remote_sibling(&server->postmaster, pid);
	struct procfs_mapping mapping;
	struct procfs_maps maps;
	struct library library = { 0 };

	if (!procfs_maps_open(pid, &maps))
		return -1;
	if (!remote_is_alive(&process)) {
		procfs_maps_close(&maps);
		return -1;
	}
	while (procfs_maps_next(&maps, &mapping)) {
		if (!mapping.executable || !mapping.inode || !mapping.file_start ||
		    mapping.file_start == executable || mapping.file_start == library.start)
			continue;
		library.start = mapping.file_start;
		library.fd = mapping_open(pid, mapping.start, mapping.end);
		if (library.fd < 0)
			continue;
		text_clean(library.path, sizeof(library.path), mapping.path, PATH_MAX);
		visit(&library, context);
		close(library.fd);
	}
	procfs_maps_close(&maps);
	return 0;
}
