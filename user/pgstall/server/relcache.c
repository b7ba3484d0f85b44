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
#define MOST_SEGMENTS_SEARCHED 8
#define MOST_ENTRIES_SEARCHED 2048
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

struct relcache {
	struct remote process;
	struct pg_hash_header header;
	uint64_t directory;
};

static bool relcache_open(struct relcache *cache, const struct server *server, pid_t pid)
{
	struct pg_hash_table table;

	cache->process = remote_sibling(&server->postmaster, pid);
	if (!server_fits(server, CHECK_HASH_TABLE) ||
	    !remote_read(&cache->process, table_find(server, &cache->process), &table,
			 sizeof(table)))
		return false;
	cache->directory = table.directory;
	return remote_read(&cache->process, table.header, &cache->header, sizeof(cache->header));
}

static uint64_t segment_of(const struct relcache *cache, uint32_t number)
{
	return remote_pointer(&cache->process, cache->directory + number * sizeof(uint64_t));
}

static bool relation_find(const struct relcache *cache, uint32_t oid, struct pg_relation *relation)
{
	uint32_t bucket = oid_hash(oid) & cache->header.high_mask;
	struct cache_element entry = { .oid = ~oid };

	if (bucket > cache->header.max_bucket)
		bucket &= cache->header.low_mask;
	entry.element.next = remote_pointer(
		&cache->process, segment_of(cache, bucket / PG_HASH_SEGMENT_BUCKETS) +
					 bucket % PG_HASH_SEGMENT_BUCKETS * sizeof(uint64_t));
	for (int i = 0; entry.oid != oid; i++)
		if (i == MOST_CHAIN ||
		    !remote_read(&cache->process, entry.element.next, &entry, sizeof(entry)))
			return false;
	return remote_read(&cache->process, entry.relation, relation, sizeof(*relation)) &&
	       relation->oid == oid;
}

/* The few catalogs whose rows a backend makes up for itself have no oid in them. */
static bool relation_name(const struct relcache *cache, const struct pg_relation *relation,
			  char name[RELATION_NAME_SIZE])
{
	struct pg_class_row row;

	if (!remote_read(&cache->process, relation->class_row, &row, sizeof(row)) || !row.name[0] ||
	    (row.oid && row.oid != relation->oid))
		return false;
	text_clean(name, RELATION_NAME_SIZE, row.name, sizeof(row.name));
	return true;
}

bool relcache_name(const struct server *server, pid_t pid, uint32_t database, uint32_t oid,
		   char name[RELATION_NAME_SIZE])
{
	struct pg_relation relation;
	struct relcache cache;

	return relcache_open(&cache, server, pid) && relation_find(&cache, oid, &relation) &&
	       relation.lock_database == database && relation_name(&cache, &relation, name);
}

static bool has_page(const struct pg_relation *relation, const struct page *page)
{
	return relation->relfilenode == page->relfilenode && relation->database == page->database &&
	       relation->tablespace == page->tablespace;
}

static bool relation_search(const struct relcache *cache, const struct page *page,
			    struct pg_relation *relation)
{
	size_t reads = 0;

	for (uint32_t i = 0; i < MIN(cache->header.segments, MOST_SEGMENTS_SEARCHED); i++) {
		uint64_t buckets[PG_HASH_SEGMENT_BUCKETS];
		struct cache_element entry;

		if (!remote_read(&cache->process, segment_of(cache, i), buckets, sizeof(buckets)))
			return false;
		for (size_t bucket = 0; bucket < ARRAY_SIZE(buckets); bucket++) {
			for (uint64_t at = buckets[bucket]; at; at = entry.element.next) {
				if (reads++ == MOST_ENTRIES_SEARCHED ||
				    !remote_read(&cache->process, at, &entry, sizeof(entry)))
					return false;
				if (remote_read(&cache->process, entry.relation, relation,
						sizeof(*relation)) &&
				    has_page(relation, page))
					return true;
			}
		}
	}
	return false;
}

bool relcache_name_of_page(const struct server *server, pid_t pid, const struct page *page,
			   char name[RELATION_NAME_SIZE])
{
	struct pg_relation relation;
	struct relcache cache;

	/* A relation's first file is numbered like the relation. */
	return relcache_open(&cache, server, pid) &&
	       ((relation_find(&cache, page->relfilenode, &relation) &&
		 has_page(&relation, page)) ||
		relation_search(&cache, page, &relation)) &&
	       relation_name(&cache, &relation, name);
}
