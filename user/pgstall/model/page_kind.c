// SPDX-License-Identifier: MIT
/* Names the kinds of page. */
#include "pgstall/model/page_kind.h"

const char *const page_kind_names[PAGE_KIND_COUNT] = {
	[PAGE_HEAP] = "heap",
	[PAGE_BTREE_LEAF] = "btree leaf",
	[PAGE_BTREE_RIGHTMOST] = "btree rightmost leaf",
	[PAGE_BTREE_INTERNAL] = "btree internal",
	[PAGE_BTREE_META] = "btree meta",
	[PAGE_GIN] = "gin",
	[PAGE_GIST] = "gist",
	[PAGE_HASH] = "hash",
	[PAGE_BRIN] = "brin",
	[PAGE_SPGIST] = "spgist",
	[PAGE_SEQUENCE] = "sequence",
	[PAGE_FREE_SPACE_MAP] = "free space map",
	[PAGE_VISIBILITY_MAP] = "visibility map",
	[PAGE_BTREE_ONLY] = "btree only leaf",
};
