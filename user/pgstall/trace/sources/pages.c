// SPDX-License-Identifier: MIT
/* Says what each page that was waited for is: as the probes saw it, or else as it is now. */
#include "pgstall/server/pages.h"

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/model/labels.h"
#include "pgstall/server/relcache.h"
#include "pgstall/trace/drain.h"
#include "pgstall/trace/waits.h"

/* Each takes a few system calls. A page that is left out is read if it is waited for again. */
#define PAGE_READS_PER_POLL 64

/*
 * Finding a name can take thousands of system calls. So a snapshot seeks a few, for the relations
 * that were waited for most, and each answer stands for a while, even if it is that there is none.
 */
#define NAME_READS_PER_SNAPSHOT 3
#define NAME_READS_PER_PERIOD 30
#define NAMES_KEPT_NS (60 * NS_PER_S)

struct page_names {
	struct snapshot known; /* names and nothing else; an empty one was sought in vain */
	uint64_t since_ns;
	size_t reads;
};

struct seen_page {
	UT_hash_handle hh;
	struct page page;
	enum page_kind kind;
};

static bool pages_probe(struct trace *trace, void *state)
{
	struct buffer_blocks blocks;

	/* Without the buffers' descriptors there are no pages, and the report says so already. */
	if (!server_facts(trace->server)->buffer_descriptor_size)
		return false;
	if (!server_buffer_blocks(trace->server, &blocks)) {
		conditions_lack(&trace->conditions, "kinds of page", "BufferBlocks was not found");
		return false;
	}
	trace->probes.bpf->rodata->buffer_blocks_pointer = blocks.pointer;
	trace->probes.bpf->rodata->buffer_block_size = blocks.size;
	return true;
}

static bool take_page(void *context, const void *key, const void *value)
{
	struct seen_page **pages = context, *seen = xcalloc(1, sizeof(*seen));
	uint32_t kind = *(const uint32_t *)value;

	seen->page = page_of(key);
	seen->kind = kind < PAGE_KIND_COUNT ? kind : PAGE_UNKNOWN;
	HASH_ADD(hh, *pages, page, sizeof(seen->page), seen);
	return true;
}

static void row_page_read(const struct trace *trace, struct lock_row *row, size_t *reads)
{
	if (row->key.page.relfilenode && !row->page_kind && (*reads)++ < PAGE_READS_PER_POLL)
		row->page_kind = server_page_kind(trace->server, row->key.address, &row->key.page);
}

static bool has_pages(const struct epoch *epoch)
{
	const struct wait_link *link;

	for_each_row(link, epoch->waits)
		if (link->row->key.page.relfilenode)
			return true;
	return false;
}

static void pages_collect(struct trace *trace, void *state, const struct epoch *epoch)
{
	struct seen_page *pages = NULL, *seen;
	const struct wait_link *link;
	size_t reads = 0;

	if (!has_pages(epoch))
		return;
	map_drain(trace->probes.bpf->maps.page_kinds, take_page, &pages);
	for_each_row(link, epoch->waits) {
		struct lock_row *row = link->row;

		HASH_FIND(hh, pages, &row->key.page, sizeof(row->key.page), seen);
		if (seen && row->key.page.relfilenode)
			row->page_kind = page_kind_merge(row->page_kind, seen->kind);
		row_page_read(trace, row, &reads);
	}
	rows_free(pages, free);
}

/* A process that has waited for the page or held it has opened its relation. */
static pid_t witness_of(const struct snapshot *snapshot, const struct lock_row *row)
{
	for (size_t i = 0; row->waits.open && i < snapshot->open_wait_count; i++)
		if (snapshot->open_waits[i].key.address == row->key.address)
			return snapshot->open_waits[i].pid;
	for (size_t i = 0; i < row->holder_count; i++)
		if (row->holders[i].pid)
			return row->holders[i].pid;
	return 0;
}

/* Returns false once no row is left that could be named. */
static bool name_read(const struct trace *trace, struct page_names *names,
		      const struct snapshot *snapshot)
{
	const struct lock_row *row, *worst = NULL;
	char name[RELATION_NAME_SIZE] = "";
	struct name_key key;

	for_each_row(row, snapshot->locks)
		if (row->key.page.relfilenode &&
		    (!worst || row->waits.wait_ns + row->waits.open_ns >
				       worst->waits.wait_ns + worst->waits.open_ns) &&
		    !snapshot_name(&names->known, name_key_of_cached_page(&row->key.page)) &&
		    witness_of(snapshot, row))
			worst = row;
	if (!worst)
		return false;
	key = name_key_of_cached_page(&worst->key.page);
	relcache_name_of_page(trace->server, witness_of(snapshot, worst), &worst->key.page, name);
	snapshot_set_name(&names->known, &key, name);
	return true;
}

static void pages_name(const struct trace *trace, struct page_names *names,
		       struct snapshot *snapshot)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	const struct lock_row *row;

	if (now - names->since_ns > NAMES_KEPT_NS) {
		snapshot_clear(&names->known);
		names->since_ns = now;
		names->reads = 0;
	}
	for (int i = 0; i < NAME_READS_PER_SNAPSHOT && names->reads < NAME_READS_PER_PERIOD &&
			name_read(trace, names, snapshot);
	     i++)
		names->reads++;
	for_each_row(row, snapshot->locks) {
		struct name_key key = name_key_of_cached_page(&row->key.page);
		const char *name = key.id ? snapshot_name(&names->known, key) : NULL;

		if (name && name[0])
			snapshot_set_name(snapshot, &key, name);
	}
}

/* A wait that is still open has been in no epoch. */
static void pages_finish(struct trace *trace, void *state, bool last, struct snapshot *snapshot)
{
	struct lock_row *row;
	size_t reads = 0;

	for_each_row(row, snapshot->locks)
		if (row->waits.open)
			row_page_read(trace, row, &reads);
	pages_name(trace, state, snapshot);
}

static void pages_stop(struct trace *trace, void *state)
{
	struct page_names *names = state;

	snapshot_clear(&names->known);
}

const struct source pages_source = {
	.name = "pages",
	.size = sizeof(struct page_names),
	.probe = pages_probe,
	.collect = pages_collect,
	.finish = pages_finish,
	.stop = pages_stop,
};
