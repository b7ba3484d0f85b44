// SPDX-License-Identifier: MIT
/* The things that LWLocks protect: pages in buffers, and heavyweight locks. */
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "pgstall/server/state.h"

static uint32_t tranche_called(const struct server *server, const char *name)
{
	for (uint32_t id = 1; id < server->variables.tranches.first_user && id <= UINT16_MAX; id++)
		if (!strcmp(tranches_name(&server->current->tranches, id) ?: "", name))
			return id;
	return 0;
}

static void read_lock_types(struct server *server)
{
	const struct remote *postmaster = &server->postmaster;
	struct symbol names = {};

	image_symbol(server->cluster->image, "LockTagTypeNames", &names);
	for (size_t i = 0; i < MIN(names.size / sizeof(uint64_t), MAX_LOCK_TYPES); i++) {
		uint64_t slot = server_relocate(server, names.address) + i * sizeof(uint64_t);

		remote_string(postmaster, remote_pointer(postmaster, slot), server->lock_types[i],
			      sizeof(server->lock_types[i]));
	}
}

/* The tranche of a buffer's content lock, or 0 unless the descriptor has its own number. */
static uint16_t content_tranche(const struct server *server, uint64_t descriptors, int32_t id)
{
	uint64_t address = descriptors + (uint64_t)id * PG_BUFFER_DESCRIPTOR_SIZE;
	struct pg_buffer_descriptor descriptor;
	uint16_t tranche;

	if (!remote_read(&server->postmaster, address, &descriptor, sizeof(descriptor)) ||
	    descriptor.id != id ||
	    !remote_read(&server->postmaster, address + server->layout->content_lock, &tranche,
			 sizeof(tranche)))
		return 0;
	return server->layout->own_content_locks ? CONTENT_LOCK_TRANCHE : tranche;
}

const char *objects_open(struct server *server)
{
	uint64_t pointer = server_symbol(server, "BufferDescriptors");
	uint64_t descriptors = remote_pointer(&server->postmaster, pointer);
	uint64_t count_pointer = server_symbol(server, "NBuffers");
	struct server_facts *facts = &server->facts;
	uint16_t tranche;
	int32_t count;

	read_lock_types(server);
	facts->lock_manager_tranche = tranche_called(server, "LockManager");
	facts->buffer_content_tranche = tranche_called(server, "BufferContent");
	facts->own_content_locks =
		server->layout->own_content_locks && server_fits(server, CHECK_VERSION);
	if (facts->own_content_locks)
		facts->buffer_content_tranche = CONTENT_LOCK_TRANCHE;

	if (!descriptors || !remote_read(&server->postmaster, count_pointer, &count, sizeof(count)))
		return "BufferDescriptors or NBuffers was not found";
	tranche = content_tranche(server, descriptors, 0);
	if (count < 2 || !tranche || content_tranche(server, descriptors, count - 1) != tranche ||
	    (facts->buffer_content_tranche && facts->buffer_content_tranche != tranche))
		return "the descriptors do not have their numbers and locks in the expected places";
	facts->buffer_content_tranche = tranche;
	facts->buffer_descriptors_pointer = pointer;
	facts->buffer_count_pointer = count_pointer;
	facts->buffer_descriptor_size = PG_BUFFER_DESCRIPTOR_SIZE;
	facts->content_lock_offset = server->layout->content_lock;
	facts->buffer_state_offset = offsetof(struct pg_buffer_descriptor, state);
	return NULL;
}

uint64_t descriptor_around(const struct server *server, uint64_t address)
{
	const struct remote *postmaster = &server->postmaster;
	uint64_t first = remote_pointer(postmaster, server->facts.buffer_descriptors_pointer);
	uint64_t index = (address - first) / PG_BUFFER_DESCRIPTOR_SIZE;
	uint32_t count;

	if (!first || address < first ||
	    !remote_read(postmaster, server->facts.buffer_count_pointer, &count, sizeof(count)))
		return 0;
	return index < count ? first + index * PG_BUFFER_DESCRIPTOR_SIZE : 0;
}

bool server_read_page(const struct server *server, uint64_t address, struct page *page)
{
	uint64_t descriptor = descriptor_around(server, address);
	struct page read;

	if (!descriptor || !remote_read(&server->postmaster, descriptor, &read, sizeof(read)) ||
	    !read.relfilenode || read.fork > PG_LAST_FORK)
		return false;
	*page = read;
	return true;
}

void server_describe_lock_tag(const struct server *server, const uint8_t raw[16],
			      struct lock_tag *tag)
{
	struct pg_lock_tag theirs;

	memcpy(&theirs, raw, sizeof(theirs));
	*tag = (struct lock_tag){ .fields = { theirs.fields[0], theirs.fields[1], theirs.fields[2],
					      theirs.last_field } };
	if (theirs.type < MAX_LOCK_TYPES && server->lock_types[theirs.type][0])
		memcpy(tag->type, server->lock_types[theirs.type], sizeof(tag->type));
	else
		snprintf(tag->type, sizeof(tag->type), "type %u", theirs.type);
}
