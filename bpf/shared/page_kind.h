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

#endif
