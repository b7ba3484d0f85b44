// SPDX-License-Identifier: MIT
/* Says what each page that was waited for is: as the probes saw it, or else as it is now. */
#include "pgstall/server/pages.h"

#include "base/alloc.h"
#include "pgstall/trace/drain.h"
#include "pgstall/trace/waits.h"

/* Each takes a few system calls. A page that is left out is read if it is waited for again. */
#define PAGE_READS_PER_POLL 64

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

/* A wait that is still open has been in no epoch. */
static void pages_finish(struct trace *trace, void *state, bool last, struct snapshot *snapshot)
{
	struct lock_row *row;
	size_t reads = 0;

	for_each_row(row, snapshot->locks)
		if (row->waits.open)
			row_page_read(trace, row, &reads);
}

const struct source pages_source = {
	.name = "pages",
	.probe = pages_probe,
	.collect = pages_collect,
	.finish = pages_finish,
};
