/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Tells what a page is from its own bytes, which are laid out alike in PostgreSQL 13 to 19. */
#ifndef BPF_SHARED_PAGE_KIND_H
#define BPF_SHARED_PAGE_KIND_H

#include <linux/types.h>

enum page_kind {
	PAGE_UNKNOWN, /* not read, not yet initialised, or of an extension's access method */
	PAGE_HEAP,
	PAGE_BTREE_LEAF,
	PAGE_BTREE_RIGHTMOST, /* the leaf with the highest keys, in an index of several leaves */
	PAGE_BTREE_ONLY,      /* the root, while it is the only leaf */
	PAGE_BTREE_INTERNAL,  /* the root above the leaves, or a page between them */
	PAGE_BTREE_META,
	PAGE_GIN,
	PAGE_GIST,
	PAGE_HASH,
	PAGE_BRIN,
	PAGE_SPGIST,
	PAGE_SEQUENCE,
	PAGE_FREE_SPACE_MAP,
	PAGE_VISIBILITY_MAP,
	PAGE_KIND_COUNT,
};

#define PG_FREE_SPACE_FORK 1
#define PG_VISIBILITY_FORK 2

/* Two words of PageHeaderData: pd_special and pd_pagesize_version. */
#define PG_PAGE_SHAPE_OFFSET 16

struct page_shape {
	__u16 special, size_and_version;
};

/* A page's last 16 bytes, as BTPageOpaqueData. The other indexes end in an id of their own. */
struct page_tail {
	__u32 previous, next, level;
	__u16 flags, id;
};

#define PG_SEQUENCE_MAGIC 0x1717
#define PG_LAST_BTREE_ID 0xff7f /* a B-tree has the number of a vacuum there */
#define PG_HASH_ID 0xff80
#define PG_GIST_ID 0xff81
#define PG_SPGIST_ID 0xff82
#define PG_FIRST_BRIN_ID 0xf091
#define PG_LAST_BRIN_ID 0xf093
#define PG_LAST_GIN_ID 0xff /* GIN has its flags there */

#define PG_BTREE_LEAF 1
#define PG_BTREE_ROOT 2
#define PG_BTREE_META 8
#define MOST_BTREE_LEVELS 32

static inline enum page_kind btree_page_kind(const struct page_tail *tail)
{
	if (tail->flags & PG_BTREE_META)
		return PAGE_BTREE_META;
	if (!(tail->flags & PG_BTREE_LEAF))
		return tail->level && tail->level < MOST_BTREE_LEVELS ? PAGE_BTREE_INTERNAL
								      : PAGE_UNKNOWN;
	if (tail->flags & PG_BTREE_ROOT)
		return PAGE_BTREE_ONLY;
	return tail->next ? PAGE_BTREE_LEAF : PAGE_BTREE_RIGHTMOST;
}

/* `size` is the server's BLCKSZ. */
static inline enum page_kind page_kind_of(__u32 fork, __u32 block, __u32 size,
					  const struct page_shape *shape,
					  const struct page_tail *tail)
{
	__u32 special = size - shape->special;

	if (fork == PG_FREE_SPACE_FORK)
		return PAGE_FREE_SPACE_MAP;
	if (fork == PG_VISIBILITY_FORK)
		return PAGE_VISIBILITY_MAP;
	if ((shape->size_and_version & 0xff00) != size)
		return PAGE_UNKNOWN;
	if (!special)
		return PAGE_HEAP;
	if (special == sizeof(*tail)) {
		if (tail->id <= PG_LAST_BTREE_ID)
			return btree_page_kind(tail);
		if (tail->id == PG_HASH_ID)
			return PAGE_HASH;
		return tail->id == PG_GIST_ID ? PAGE_GIST : PAGE_UNKNOWN;
	}
	if (special != sizeof(*tail) / 2)
		return PAGE_UNKNOWN;
	/* A GIN page can have the same number as its right link, but not in block 0. */
	if (!block && tail->level == PG_SEQUENCE_MAGIC)
		return PAGE_SEQUENCE;
	if (tail->id >= PG_FIRST_BRIN_ID && tail->id <= PG_LAST_BRIN_ID)
		return PAGE_BRIN;
	if (tail->id == PG_SPGIST_ID)
		return PAGE_SPGIST;
	return tail->id <= PG_LAST_GIN_ID ? PAGE_GIN : PAGE_UNKNOWN;
}

#endif
