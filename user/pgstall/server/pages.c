// SPDX-License-Identifier: MIT
/* Reads the few bytes of a buffer that say what its page is, and none of its rows. */
#include "pgstall/server/pages.h"

#include <string.h>

#include "pgstall/server/state.h"

#define SMALLEST_BLOCK 1024
#define LARGEST_BLOCK 32768

/* BM_VALID. Without it, a buffer that is being filled still has the bytes of its last page. */
#define PG_BUFFER_VALID (1U << 24)

bool server_buffer_blocks(const struct server *server, struct buffer_blocks *blocks)
{
	const struct region *region = segment_region(&server->current->segment, "Buffer Blocks");
	uint32_t count;

	*blocks = (struct buffer_blocks){ server_symbol(server, "BufferBlocks"), LARGEST_BLOCK };
	if (!region || !blocks->pointer ||
	    !remote_read(&server->postmaster, server->facts.buffer_count_pointer, &count,
			 sizeof(count)))
		return false;
	/* The allocation has a little room for alignment. */
	while ((uint64_t)blocks->size * count > region->span.end - region->span.start)
		blocks->size /= 2;
	return blocks->size >= SMALLEST_BLOCK;
}

enum page_kind server_page_kind(const struct server *server, uint64_t address,
				const struct page *page)
{
	const struct remote *postmaster = &server->postmaster;
	uint64_t descriptor = page->relfilenode ? descriptor_around(server, address) : 0, block;
	struct pg_buffer_descriptor before, after;
	struct buffer_blocks blocks;
	struct page_shape shape;
	struct page_tail tail;

	if (!descriptor || !server_buffer_blocks(server, &blocks) ||
	    !remote_read(postmaster, descriptor, &before, sizeof(before)) ||
	    memcmp(&before, page, sizeof(*page)) != 0)
		return PAGE_UNKNOWN;
	block = remote_pointer(postmaster, blocks.pointer) + (uint64_t)before.id * blocks.size;
	if (!remote_read(postmaster, block + PG_PAGE_SHAPE_OFFSET, &shape, sizeof(shape)) ||
	    !remote_read(postmaster, block + blocks.size - sizeof(tail), &tail, sizeof(tail)) ||
	    !remote_read(postmaster, descriptor, &after, sizeof(after)) ||
	    memcmp(&after, page, sizeof(*page)) != 0 || !(before.state & PG_BUFFER_VALID))
		return PAGE_UNKNOWN;
	return page_kind_of(page->fork, page->block, blocks.size, &shape, &tail);
}
