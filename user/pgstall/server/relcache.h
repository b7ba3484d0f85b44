/* SPDX-License-Identifier: MIT */
/* Finds a relation's name without a login, in the cache of a backend that has used it. */
#ifndef SERVER_RELCACHE_H
#define SERVER_RELCACHE_H

#include "pgstall/server/server.h"

#define RELATION_NAME_SIZE 64

/* The name has no schema. `database` is 0 for a shared catalog. False if `pid` does not know it. */
bool relcache_name(const struct server *server, pid_t pid, uint32_t database, uint32_t oid,
		   char name[RELATION_NAME_SIZE]);

/* Likewise for the relation of a page. If its file has been rewritten, this reads the whole cache.
 */
bool relcache_name_of_page(const struct server *server, pid_t pid, const struct page *page,
			   char name[RELATION_NAME_SIZE]);

#endif
