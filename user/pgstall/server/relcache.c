// SPDX-License-Identifier: MIT
/*
 * Looks a relation up in a backend's RelationIdCache. No symbol leads to that table, but its memory
 * context is a child of TopMemoryContext, and is identified by the name that ends the table itself.
 */
#include "pgstall/server/relcache.h"

#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "pgstall/server/heavy_layout.h"
#include "pgstall/server/state.h"

#define MOST_CONTEXTS 256
#define MOST_CHAIN 32
#define MOST_TABLE_WORDS 16 /* in an HTAB */

/* A HASHELEMENT with its RelIdCacheEnt. */
struct cache_element {
	struct pg_hash_element element;
	uint32_t oid;
	uint64_t relation;
};

/* The address of the HTAB that ends at its name, or 0. */
static uint64_t table_before(const struct server *server, const struct remote *process,
			     uint64_t name)
{
	uint64_t words[MOST_TABLE_WORDS], start = name - sizeof(words);

	if (!remote_read(process, start, words, sizeof(words)))
		return 0;
	/* From the end, because the context's own pointer to the name may lie just before. */
	for (size_t i = ARRAY_SIZE(words); i--;)
		if (words[i] == name)
			return start + i * sizeof(words[0]) - server->facts.table_name_offset;
	return 0;
}

static uint64_t table_find(const struct server *server, const struct remote *process)
{
	static const char wanted[] = "Relcache by OID";
	uint64_t address = remote_pointer(process, server_symbol(server, "TopMemoryContext"));
	struct pg_memory_context context;
	char name[sizeof(wanted)];

	if (!remote_read(process, address, &context, sizeof(context)))
		return 0;
	address = context.first_child;
	for (int i = 0;
	     i < MOST_CONTEXTS && remote_read(process, address, &context, sizeof(context));
	     i++, address = context.next_child)
		if (context.identifier &&
		    remote_read(process, context.identifier, name, sizeof(name)) &&
		    !memcmp(name, wanted, sizeof(name)))
			return table_before(server, process, context.identifier);
	return 0;
}

/* PostgreSQL hashes an oid with the last step of Bob Jenkins's lookup3, which stirs three words. */
static uint32_t oid_hash(uint32_t oid)
{
	static const int rotations[] = { 14, 11, 25, 16, 4, 14, 24 };
	const uint32_t seed = 0x9e3779b9 + sizeof(oid) + 3923095;
	uint32_t words[] = { seed + oid, seed, seed };

	for (size_t i = 0; i < ARRAY_SIZE(rotations); i++) {
		uint32_t from = words[(i + 1) % 3], *to = &words[(i + 2) % 3];

		*to = (*to ^ from) - (from << rotations[i] | from >> (32 - rotations[i]));
	}
	return words[2];
}

/* The first element in the bucket of an oid, or 0. */
static uint64_t bucket_read(const struct remote *process, uint64_t address, uint32_t oid)
{
	struct pg_hash_header header;
	struct pg_hash_table table;
	uint64_t segment;
	uint32_t bucket;

	if (!remote_read(process, address, &table, sizeof(table)) ||
	    !remote_read(process, table.header, &header, sizeof(header)))
		return 0;
	bucket = oid_hash(oid) & header.high_mask;
	if (bucket > header.max_bucket)
		bucket &= header.low_mask;
	segment = remote_pointer(process, table.directory + bucket / PG_HASH_SEGMENT_BUCKETS *
								    sizeof(uint64_t));
	return remote_pointer(process,
			      segment + bucket % PG_HASH_SEGMENT_BUCKETS * sizeof(uint64_t));
}

bool relcache_name(const struct server *server, pid_t pid, uint32_t database, uint32_t oid,
		   char name[RELATION_NAME_SIZE])
{
	struct remote process = remote_sibling(&server->postmaster, pid);
	struct cache_element entry = { 0 };
	struct pg_relation relation;
	struct pg_class_row row;

	if (!server_fits(server, CHECK_HASH_TABLE))
		return false;
	entry.element.next = bucket_read(&process, table_find(server, &process), oid);
	for (int i = 0; entry.oid != oid; i++)
		if (i == MOST_CHAIN ||
		    !remote_read(&process, entry.element.next, &entry, sizeof(entry)))
			return false;
	if (!remote_read(&process, entry.relation, &relation, sizeof(relation)) ||
	    relation.oid != oid || relation.lock_database != database ||
	    !remote_read(&process, relation.class_row, &row, sizeof(row)) || !row.name[0] ||
	    (row.oid && row.oid != oid))
		return false;
	text_clean(name, RELATION_NAME_SIZE, row.name, sizeof(row.name));
	return true;
}
