/* SPDX-License-Identifier: MIT */
/* What a page in a buffer is. */
#ifndef MODEL_PAGE_KIND_H
#define MODEL_PAGE_KIND_H

#include "bpf/shared/page_kind.h"
#include "pgstall/model/who.h"

/* "btree leaf". That of PAGE_UNKNOWN is NULL. */
extern const char *const page_kind_names[PAGE_KIND_COUNT];

/* The kind to keep of a page that was seen twice. A split does not undo that it was rightmost. */
static inline enum page_kind page_kind_merge(enum page_kind earlier, enum page_kind later)
{
	bool split = earlier == PAGE_BTREE_RIGHTMOST && later == PAGE_BTREE_LEAF;

	return !later || split ? earlier : later;
}

/* FirstNormalObjectId */
#define FIRST_USER_OID 16384

/* A catalog that VACUUM FULL or REINDEX has given a new file is known only if it is shared. */
static inline bool page_is_catalog(const struct page *page)
{
	return page->relfilenode && (page->relfilenode < FIRST_USER_OID || !page->database);
}

#endif
