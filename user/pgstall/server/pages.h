/* SPDX-License-Identifier: MIT */
/* Tells what the page in a buffer is. It is for the thread that names things. */
#ifndef SERVER_PAGES_H
#define SERVER_PAGES_H

#include "pgstall/model/page_kind.h"
#include "pgstall/server/server.h"

struct buffer_blocks {
	uint64_t pointer; /* &BufferBlocks */
	uint32_t size;	  /* BLCKSZ */
};

/* False if they cannot be found. */
bool server_buffer_blocks(const struct server *server, struct buffer_blocks *blocks);

/* `address` is in the buffer's descriptor. PAGE_UNKNOWN if the buffer now has another page. */
enum page_kind server_page_kind(const struct server *server, uint64_t address,
				const struct page *page);

#endif
